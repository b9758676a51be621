//! The command and the trainers, on the CPU and on tiny scenes.

mod field;
#[cfg(any(feature = "emulator", feature = "gpu-tests"))]
mod gpu;
mod mesh;
mod promises;
mod stopping;

use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use gradiance::camera::{Camera, Convention};
use gradiance::operator::{Allocation, Allocator, ScalarType};
use gradiance::{Device, Mat4, Vec3};
use gradiance_cli::fit::{Capture, Placement, Trainer, judge, train};
use gradiance_cli::splat::{SplatOptions, SplatTrainer};
use gradiance_io::Picture;
use safetensors::SafeTensors;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

const SIZE: usize = 24;

fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gradiance"));
    command.current_dir(folder).args(arguments.split(' '));
    command
}

#[track_caller]
fn succeeds(folder: &Path, arguments: &str) -> String {
    let output = command(folder, arguments).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn fails(folder: &Path, arguments: &str, cause: &str) {
    let output = command(folder, arguments).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains(cause), "{arguments}: `{message}` lacks `{cause}`");
}

fn figure(output: &str, name: &str) -> f64 {
    output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap().parse().unwrap()
}

/// Views of the built-in scene, on a backdrop, in a world that is 50 times as large and far from the origin.
fn write_scene(folder: &Path, backdrop: Vec3) -> Result<()> {
    std::fs::create_dir(folder)?;
    let capture = Capture::built_in(SIZE, true)?;
    let mut frames = Vec::new();
    for view in capture.training.iter().step_by(2).rev() {
        let mut pose = view.camera.pose(Convention::OpenGl);
        pose.w_axis = (50.0 * view.camera.position() + 1000.0 * Vec3::X).extend(1.0);
        view.over(backdrop).save(&folder.join(format!("{}.png", view.name)))?;
        frames.push(json!({ "file_path": view.name, "transform_matrix": pose.transpose().to_cols_array_2d() }));
    }
    Ok(std::fs::write(folder.join("transforms.json"), json!({ "camera_angle_x": 0.7, "frames": frames }).to_string())?)
}

/// Rewrites a checkpoint's file, after a change to its header and to the bytes of its arrays.
fn edit_checkpoint(path: &Path, header: impl FnOnce(&mut Value), array: impl Fn(&str, &mut [u8])) -> Result<()> {
    let bytes = std::fs::read(path)?;
    let mut metadata = SafeTensors::read_metadata(&bytes)?.1.metadata().clone().unwrap();
    let mut values = serde_json::from_str(&metadata["gradiance"])?;
    header(&mut values);
    metadata.insert("gradiance".into(), values.to_string());
    let tensors = SafeTensors::deserialize(&bytes)?.tensors();
    let mut copies = Vec::from_iter(tensors.iter().map(|(_, tensor)| tensor.data().to_vec()));
    let edited = tensors.iter().zip(&mut copies).map(|((name, tensor), copy)| {
        array(name, copy);
        (name, TensorView::new(tensor.dtype(), tensor.shape().into(), copy).unwrap())
    });
    Ok(std::fs::write(path, safetensors::serialize(edited, Some(metadata))?)?)
}

fn run_to(trainer: &mut impl Trainer, stop: u64) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    _ = train(trainer, |_, progress| {
        warnings.extend(progress.warnings);
        Ok(if progress.step == stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(warnings)
}

fn psnr_of_view(trainer: &SplatTrainer<'_>, capture: &Capture, view: usize) -> Result<f64> {
    Ok(judge(trainer.render_training_view(view, Vec3::ONE)?.view(), &capture.training[view], Vec3::ONE)?.psnr)
}

#[test]
fn a_scene_is_trained_judged_and_drawn_in_its_own_coordinates() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    write_scene(&folder.join("scene"), Vec3::ONE)?;
    let untrained = succeeds(folder, "splat scene --device cpu --steps 0 --out out");
    fails(folder, "splat scene --device cpu --out out", "--overwrite");
    let output = succeeds(folder, "splat scene --device cpu --steps 200 --out out --overwrite");
    let names: Vec<_> = output.lines().filter_map(|line| line.split(':').next()).collect();
    assert!(names.ends_with(&["train_psnr", "psnr", "ssim", "seconds"]), "{output}");
    assert!(figure(&output, "psnr") > figure(&untrained, "psnr") + 5.0, "{untrained}{output}");

    // Splats that had to paint the backdrop would hide the subject from new views.
    assert!(output.contains("backdrop: 1.00 1.00 1.00") && figure(&output, "psnr") > 18.0, "{output}");

    let report: Value = serde_json::from_slice(&std::fs::read(folder.join("out/report.json"))?)?;
    let held_out: Vec<_> = report["held_out"].as_array().unwrap().iter().map(|view| &view["name"]).collect();
    assert_eq!(held_out, ["00", "16", "32"]);
    assert!(std::fs::read_to_string(folder.join("out/curve.svg"))?.contains("polyline"));

    // The file, through the scene's own cameras, shows what the trainer saw.
    succeeds(folder, "render out/splats.ply --scene scene --white --device cpu --out out");
    let drawn = Picture::open(&folder.join("out/views/008_16.png"))?;
    let beside = Picture::side_by_side(&[Picture::open(&folder.join("scene/16.png"))?, drawn]);
    assert!(beside.psnr(&Picture::open(&folder.join("out/held_out/008_16.png"))?) > 50.0);

    succeeds(folder, "render out/splats.ply --device cpu --size 32 --frames 3 --out out");
    let mut decoder = gif::Decoder::new(std::fs::File::open(folder.join("out/orbit.gif"))?)?;
    let first = decoder.read_next_frame()?.unwrap().buffer.to_vec();
    assert_ne!(decoder.read_next_frame()?.unwrap().buffer, first);
    fails(folder, "render out/splats.ply --out out", "--overwrite");
    assert_eq!(figure(&succeeds(folder, "inspect out/splats.ply"), "gaussians"), figure(&output, "gaussians"));
    Ok(())
}

#[test]
fn inspect_counts_and_fails_on_what_a_trainer_would_refuse() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    write_scene(&folder.join("scene"), Vec3::ZERO)?;
    std::fs::remove_file(folder.join("scene/02.png"))?;
    let output = succeeds(folder, "inspect scene");
    assert_eq!(figure(&output, "views"), 23.0);
    assert!((figure(&output, "focal") - 12.0 / 0.35_f64.tan()).abs() < 1e-3);
    assert!(String::from_utf8(command(folder, "inspect scene").output()?.stderr)?.starts_with("warning: "));

    let picture = std::fs::read(folder.join("scene/04.png"))?;
    std::fs::write(folder.join("scene/04.png"), &picture[..picture.len() / 2])?;
    fails(folder, "inspect scene", "04.png");
    fails(folder, "splat scene --device cpu", "04.png");
    std::fs::remove_file(folder.join("scene/transforms.json"))?;
    fails(folder, "inspect scene", "colmap");

    std::fs::write(folder.join("quad.obj"), "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3 4\n")?;
    assert_eq!(figure(&succeeds(folder, "inspect quad.obj"), "triangles"), 2.0);
    Ok(())
}

#[test]
fn no_name_in_a_scene_leads_outside_the_folder_of_results() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let long = format!("{}.png", "é".repeat(125));
    let absolute = folder.join("c.png").display().to_string();
    let pictures = ["a.png", "b.png", "c.png", &long];
    let capture = Capture::built_in(8, true)?;
    let mut frames = Vec::new();
    for ((view, picture), name) in
        capture.training.iter().zip(pictures).zip(["../a.png", "..\\b", &absolute, &format!("../{long}")])
    {
        view.over(Vec3::ZERO).save(&folder.join("new.png"))?;
        std::fs::rename(folder.join("new.png"), folder.join(picture))?;
        let pose = view.camera.pose(Convention::OpenGl).transpose().to_cols_array_2d();
        frames.push(json!({ "file_path": name, "transform_matrix": pose }));
    }
    std::fs::create_dir(folder.join("scene"))?;
    std::fs::write(
        folder.join("scene/transforms.json"),
        json!({ "camera_angle_x": 0.7, "frames": frames }).to_string(),
    )?;
    succeeds(folder, "splat scene --device cpu --steps 0 --out out");
    succeeds(folder, "render out/splats.ply --scene scene --device cpu --out out");
    let entries = |inner: &str| std::fs::read_dir(folder.join(inner)).unwrap().count();
    assert_eq!([".", "scene", "out", "out/held_out", "out/views"].map(entries), [6, 1, 5, 1, 4]);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_and_too_little_memory_are_errors_that_spoil_nothing() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let run = "splat --device cpu --size 8 --steps 2 --checkpoint-every 0 --overwrite --out .";
    succeeds(folder, run);
    let model = std::fs::read(folder.join("splats.ply"))?;
    let cases = [
        ("-f 4", format!("{run} >/dev/full"), "splats.ply: cannot write it"),
        ("-v 8000000", "splat --device cpu --size 16384".into(), "not enough memory"),
        ("-v 8000000", "render splats.ply --device cpu --size 16384".into(), "not enough memory"),
    ];
    for (limit, arguments, cause) in cases {
        let script = format!("trap '' XFSZ; ulimit {limit}; exec \"$0\" {arguments}");
        let mut shell = Command::new("sh");
        shell.current_dir(folder).env("RAYON_NUM_THREADS", "2").args(["-c", &script, env!("CARGO_BIN_EXE_gradiance")]);
        let output = shell.output()?;
        assert!(
            output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    assert!(std::fs::read(folder.join("splats.ply"))? == model && !folder.join("splats.ply.partial").exists());
    Ok(())
}

#[test]
fn a_capture_whose_lists_disagree_is_refused() -> Result<()> {
    let mut capture = Capture::built_in(4, false)?;
    capture.training[2].mask = Some(vec![255; 3]);
    let refusal = SplatTrainer::new(&Device::cpu(), &capture, SplatOptions::default(), 1, 0).err().unwrap();
    assert!(refusal.to_string().contains("`03`"), "{refusal}");
    Ok(())
}

#[test]
fn a_picture_that_is_all_masked_is_named_and_not_judged() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    write_scene(&folder.join("scene"), Vec3::ONE)?;
    Picture::from_fn(SIZE, SIZE, |_, _| Vec3::ZERO).save(&folder.join("black.png"))?;
    let file = folder.join("scene/transforms.json");
    let mut scene: Value = serde_json::from_slice(&std::fs::read(&file)?)?;
    // By name, these are the first that is held out and the first that is trained on.
    for frame in scene["frames"].as_array_mut().unwrap().iter_mut().rev().take(2) {
        frame["mask_path"] = "../black.png".into();
    }
    std::fs::write(file, scene.to_string())?;
    let output = command(folder, "splat scene --device cpu --steps 2").output()?;
    assert!(String::from_utf8(output.stderr)?.contains("all masked (2)"));
    let output = String::from_utf8(output.stdout)?;
    assert!(figure(&output, "psnr").is_finite() && figure(&output, "train_psnr").is_finite(), "{output}");
    Ok(())
}

#[test]
fn refining_turns_a_wrong_pose_towards_the_right_one() -> Result<()> {
    let mut capture = Capture::built_in(SIZE, false)?;
    capture.training = capture.training.into_iter().step_by(4).collect();
    let camera = capture.training[0].camera;
    let turned = camera.pose(Convention::OpenCv) * Mat4::from_rotation_y(0.03);
    capture.training[0].camera = Camera::from_pose(turned, Convention::OpenCv, camera.pinhole())?;
    let mut options = SplatOptions::default();
    options.refine_poses = true;
    let mut trainer = SplatTrainer::new(&Device::cpu(), &capture, options, 300, 0)?;
    run_to(&mut trainer, 300)?;
    let truth = Picture::download(trainer.render(&camera, Vec3::ONE)?.view())?;
    let given = Picture::download(trainer.render(&capture.training[0].camera, Vec3::ONE)?.view())?;
    let refined = Picture::download(trainer.render_training_view(0, Vec3::ONE)?.view())?;
    assert!(refined.psnr(&truth) > given.psnr(&truth) + 0.5, "{} and {}", refined.psnr(&truth), given.psnr(&truth));
    Ok(())
}

#[test]
fn what_a_mask_hides_is_neither_learnt_nor_judged() -> Result<()> {
    let device = Device::cpu();
    device.set_deterministic(true);
    let mut scores = Vec::new();
    for hidden in [[255, 0, 255], [0, 255, 0]] {
        let mut capture = Capture::built_in(SIZE, false)?;
        capture.points.positions =
            (0..125).map(|i| Vec3::from([i % 5, i / 5 % 5, i / 25].map(|n| 0.3 * n as f32 - 0.6))).collect();
        capture.points.colors = vec![Vec3::splat(0.5); 125];
        for view in &mut capture.training {
            view.colors[..SIZE * SIZE / 2].fill(hidden);
            view.mask = Some([vec![0; SIZE * SIZE / 2], vec![255; SIZE * SIZE / 2]].concat());
        }
        let mut trainer = SplatTrainer::new(&device, &capture, SplatOptions::default(), 250, 0)?;
        let before = psnr_of_view(&trainer, &capture, 0)?;
        run_to(&mut trainer, 250)?;
        scores.push(psnr_of_view(&trainer, &capture, 0)?);
        assert!(scores[0] > before + 1.0, "{before} and {scores:?}");
    }
    assert_eq!(scores[0], scores[1]);
    Ok(())
}

#[test]
fn the_scale_is_the_depth_of_the_points_or_of_what_the_cameras_face() -> Result<()> {
    let mut capture = Capture::built_in(4, false)?;
    assert!((Placement::of(&capture).unit - 3.35).abs() < 0.05);
    // Parallel cameras, 2 apart.
    capture.training.truncate(2);
    for (view, x) in capture.training.iter_mut().zip([-1.0, 1.0]) {
        view.camera =
            Camera::from_pose(Mat4::from_translation(x * Vec3::X), Convention::OpenCv, view.camera.pinhole())?;
    }
    assert_eq!(Placement::of(&capture).unit, 3.0);
    capture.points.positions = vec![40.0 * Vec3::Z, 50.0 * Vec3::Z, 9000.0 * Vec3::Z, -Vec3::Z];
    assert_eq!(Placement::of(&capture).unit, 50.0);
    Ok(())
}

/// Refuses tensors of more than so many bytes.
struct Scarce(AtomicUsize);

// SAFETY: each allocation is a zeroed vector of its own, aligned to 16 bytes, which its owner keeps.
unsafe impl Allocator for Scarce {
    fn allocate(&self, bytes: usize, scalars: Option<ScalarType>) -> Option<Allocation> {
        (scalars.is_none() || bytes <= self.0.load(Ordering::Relaxed)).then(|| {
            let mut memory = vec![0_u128; bytes.div_ceil(16)];
            Allocation::new(memory.as_mut_ptr().cast(), Box::new(memory))
        })
    }
}

#[test]
fn running_out_of_memory_ends_the_growth_and_not_the_run() -> Result<()> {
    let capture = Capture::built_in(16, false)?;
    let scarce = Arc::new(Scarce(usize::MAX.into()));
    let device = Device::cpu().with_allocator(scarce.clone());
    let mut trainer = SplatTrainer::new(&device, &capture, SplatOptions::default(), 320, 0)?;
    let count = trainer.size();
    // The coefficients are the largest tensor.
    scarce.0.store(count * 48 * 4, Ordering::Relaxed);
    let warnings = run_to(&mut trainer, 320)?;
    assert!(warnings.len() == 1 && warnings[0].contains("memory"), "{warnings:?}");
    assert_eq!((trainer.steps_taken(), trainer.size()), (320, count));
    Ok(())
}
