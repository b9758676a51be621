//! Runs that are stopped or fail, and go on from their checkpoints.

use std::process::{Command, Stdio};

use anyhow::Result;
use gradiance::Device;
use gradiance_cli::fit::{Capture, Checkpoint, Trainer};
use gradiance_cli::splat::{SplatOptions, SplatTrainer};
use gradiance_io::Splats;

use crate::{command, edit_checkpoint, fails, run_to, succeeds};

#[cfg(unix)]
#[test]
fn ctrl_c_and_sigterm_leave_a_checkpoint_that_resumes_to_the_same_bits() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let run = "splat --device cpu --size 16 --steps 300 --deterministic --out";
    succeeds(folder, &format!("{run} whole"));
    fails(folder, &format!("{run} whole --resume"), "no run to resume");

    let checkpoint = folder.join("parts/checkpoint.safetensors");
    for (signal, number, flags) in [("INT", 2, ""), ("TERM", 15, " --resume")] {
        let earlier = std::fs::read(&checkpoint).ok();
        let mut run = command(folder, &format!("{run} parts --checkpoint-every 0{flags}"));
        let mut child = run.stdout(Stdio::null()).spawn()?;
        while std::fs::read(&checkpoint).ok() == earlier && child.try_wait()?.is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        // Twice, as `timeout` does.
        Command::new("sh").arg("-c").arg(format!("kill -{signal} {0}; kill -{signal} {0}", child.id())).status()?;
        assert_eq!(std::os::unix::process::ExitStatusExt::signal(&child.wait()?), Some(number));
    }

    fails(folder, &format!("{run} parts"), "--resume");
    fails(folder, &format!("{run} parts --resume --seed 1"), "--seed was 0");
    fails(folder, "field --device cpu --out parts", "unfinished run of `gradiance splat`");
    fails(folder, "field --device cpu --out parts --resume", "of `gradiance splat`");
    fails(folder, &format!("{} parts --resume", run.replace("--size 16", "--size 20")), "give --size 16");
    let whole = std::fs::read(&checkpoint)?;
    std::fs::write(&checkpoint, &whole[..whole.len() - 1])?;
    fails(folder, &format!("{run} parts --resume"), "checkpoint.safetensors");
    std::fs::write(&checkpoint, whole)?;
    // What a kill leaves is cleared away, and the steps need not be given again.
    std::fs::write(checkpoint.with_added_extension("partial"), "")?;
    succeeds(folder, &format!("{} parts --resume", run.replace("--steps 300 ", "")));
    assert!(!checkpoint.with_added_extension("partial").exists());
    assert!(Splats::open(&folder.join("parts/splats.ply"))? == Splats::open(&folder.join("whole/splats.ply"))?);
    Ok(())
}

#[test]
fn a_run_that_fails_leaves_its_last_sound_checkpoint() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let run = "splat --device cpu --size 16 --steps 200 --out .";
    std::fs::write(folder.join("held_out"), "a file where a folder must go")?;
    fails(folder, &format!("{run} --overwrite"), "--resume");
    std::fs::remove_file(folder.join("held_out"))?;
    let checkpoint = folder.join("checkpoint.safetensors");
    let finished = std::fs::read(&checkpoint)?;

    // The loss is not read after step 101.
    let spoil = |name: &str, bytes: &mut [u8]| {
        if name == "coeffs" {
            bytes.as_chunks_mut().0.fill(f32::MAX.to_le_bytes());
        }
    };
    edit_checkpoint(&checkpoint, |header| header["step"] = 100.into(), spoil)?;
    let diverging = std::fs::read(&checkpoint)?;
    fails(folder, &format!("{run} --resume --checkpoint-every 0"), "at step 101");
    assert!(std::fs::read(&checkpoint)? == diverging);

    std::fs::write(&checkpoint, finished)?;
    assert!(succeeds(folder, &format!("{run} --resume")).contains("resumed: at step 200"));
    Ok(())
}

#[test]
fn every_option_resumes_to_the_same_bits_while_it_grows_to_its_cap() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("checkpoint");
    let capture = Capture::built_in(16, false)?;
    let device = Device::cpu();
    device.set_deterministic(true);
    for mcmc in [false, true] {
        let mut options = SplatOptions::default();
        options.mcmc = mcmc;
        options.cap = Some(560);
        options.antialias = true;
        options.refine_poses = true;
        let mut whole = SplatTrainer::new(&device, &capture, options, 150, 3)?;
        assert!(whole.size() < 560);
        run_to(&mut whole, 77)?;
        whole.checkpoint()?.save(&path)?;
        run_to(&mut whole, 150)?;
        let mut resumed = SplatTrainer::new(&device, &capture, options, 150, 3)?;
        resumed.resume(&Checkpoint::open(&path)?)?;
        run_to(&mut resumed, 150)?;
        assert!(resumed.splats()? == whole.splats()?, "MCMC: {mcmc}");
        assert_eq!(whole.size(), 560, "MCMC: {mcmc}");
    }
    Ok(())
}
