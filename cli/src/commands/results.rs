//! A run's folder: guarding an earlier run's results, and writing this one's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gradiance_io::{Picture, write_atomically};
use serde_json::{Value, json};

use super::common::{picture_name, say, tell};
use super::curve::plot;
use crate::fit::{Checkpoint, HOLD_OUT, Sample, Trainer, is_hidden, judge};

pub const CHECKPOINT: &str = "checkpoint.safetensors";
const REPORT: &str = "report.json";
const CURVE: &str = "curve.svg";
const HELD_OUT: &str = "held_out";

fn written<T: Trainer>() -> impl Iterator<Item = &'static str> {
    [CHECKPOINT].into_iter().chain(T::FILES.iter().copied()).chain([REPORT, CURVE, HELD_OUT])
}

/// What a kill leaves of a checkpoint that was being written.
fn partial_checkpoint(folder: &Path) -> PathBuf {
    folder.join(CHECKPOINT).with_added_extension("partial")
}

/// Makes the folder, and refuses one that takes no files before the training is spent on it.
pub fn prepare(folder: &Path) -> Result<()> {
    let probe = partial_checkpoint(folder);
    let prepared =
        fs::create_dir_all(folder).and_then(|()| fs::write(&probe, "")).and_then(|()| fs::remove_file(&probe));
    prepared.with_context(|| format!("cannot write in {}", folder.display()))
}

/// Refuses a run that would write over one of its own inputs.
pub fn check_spared<T: Trainer>(folder: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    let replaced = Vec::from_iter(written::<T>().flat_map(|file| folder.join(file).canonicalize()));
    for input in inputs {
        let is_replaced = input.as_ref().canonicalize().is_ok_and(|place| replaced.contains(&place));
        ensure!(!is_replaced, "the results would replace the input {}: give another --out", input.as_ref().display());
    }
    Ok(())
}

/// Refuses a folder that holds anything that a run writes.
pub fn check_unused<T: Trainer>(folder: &Path) -> Result<()> {
    if let Some(file) = written::<T>().find(|file| folder.join(file).exists()) {
        let path = folder.join(file);
        let advice = match (file == CHECKPOINT).then(|| Checkpoint::kind_in(&path)) {
            Some(Ok(kind)) if kind != T::KIND => format!("it is an unfinished run of `gradiance {kind}`. Give"),
            Some(_) => "give --resume to go on with that run,".into(),
            None => "give".into(),
        };
        bail!("{} exists: {advice} --overwrite to replace it, or another --out", path.display());
    }
    Ok(())
}

/// What is known of a run that has taken all its steps.
pub struct Finished<'a> {
    pub folder: &'a Path,
    pub settings: &'a Value,
    pub device: &'a str,
    pub curve: &'a [Sample],
    pub seconds: f64,
    /// What the device held for tensors when training ended, which is about its peak.
    pub reserved_bytes: usize,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Removes the pictures that an earlier run's report lists, and no others.
fn remove_old_pictures(folder: &Path) {
    let report: Option<Value> =
        fs::read(folder.join(REPORT)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let views = report.iter().filter_map(|report| report["held_out"].as_array()).flatten();
    for name in views.filter_map(|view| Path::new(view["picture"].as_str()?).file_name()) {
        _ = fs::remove_file(folder.join(HELD_OUT).join(name));
    }
}

impl Finished<'_> {
    /// Writes the model, judges it, and prints the last lines.
    pub fn publish<T: Trainer>(self, trainer: &mut T) -> Result<()> {
        let Self { folder, settings, device, curve, seconds, reserved_bytes } = self;
        trainer.save(folder)?.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
        remove_old_pictures(folder);
        fs::create_dir_all(folder.join(HELD_OUT)).with_context(|| format!("cannot write in {}", folder.display()))?;

        let capture = trainer.capture();
        let background = capture.background();
        let mut train_psnrs = Vec::new();
        for (view, photograph) in capture.training.iter().enumerate().filter(|(_, view)| !is_hidden(view)) {
            train_psnrs
                .push(judge(trainer.render_training_view(view, background)?.view(), photograph, background)?.psnr);
        }
        let mut psnrs = Vec::new();
        let mut ssims = Vec::new();
        let mut views = Vec::new();
        for (index, photograph) in capture.held_out.iter().enumerate().filter(|(_, view)| !is_hidden(view)) {
            let judged = judge(trainer.render(&photograph.camera, background)?.view(), photograph, background)?;
            let picture = Path::new(HELD_OUT).join(picture_name(index * HOLD_OUT, &photograph.name));
            Picture::side_by_side(&judged.pictures).save(&folder.join(&picture))?;
            views
                .push(json!({ "name": photograph.name, "picture": picture, "psnr": judged.psnr, "ssim": judged.ssim }));
            psnrs.push(judged.psnr);
            ssims.push(judged.ssim);
        }

        let [train_psnr, psnr, ssim] = [train_psnrs, psnrs, ssims].map(|values| mean(&values));
        let mut report = json!({
            "kind": T::KIND, "settings": settings, "device": device, T::PARTS: trainer.size(),
            "train_psnr": train_psnr, "psnr": psnr, "ssim": ssim, "seconds": seconds,
            "reserved_bytes": reserved_bytes, "held_out": views, "curve": curve,
        });
        let scores = trainer.scores()?;
        scores.iter().for_each(|&(name, score)| report[name] = score.into());
        let svg = plot(curve, T::PARTS)?;
        write_atomically(&folder.join(CURVE), |file| file.write_all(svg.as_bytes()))?;
        write_atomically(&folder.join(REPORT), |file| writeln!(file, "{report:#}"))?;
        // It was only for finishing, and is about three times the model's size.
        _ = fs::remove_file(folder.join(CHECKPOINT));

        say(format_args!("{}: {}", T::PARTS, trainer.size()));
        say(format_args!("memory_mib: {}", reserved_bytes.div_ceil(1 << 20)));
        say(format_args!("model: {}", folder.join(T::FILES[0]).display()));
        say(format_args!("train_psnr: {train_psnr:.2}\npsnr: {psnr:.2}\nssim: {ssim:.4}"));
        scores.iter().for_each(|(name, score)| say(format_args!("{name}: {}", (1e4 * score).round() / 1e4)));
        say(format_args!("seconds: {seconds:.2}"));
        Ok(())
    }
}
