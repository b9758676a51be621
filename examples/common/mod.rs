//! What the examples share: arguments, progress, errors and tone mapping.

#![allow(dead_code, reason = "each example uses its own part")]

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use gradiance::{Device, Vec3};
use gradiance_io::srgb_from_linear;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

#[derive(Clone, Copy, ValueEnum)]
enum DeviceChoice {
    Cpu,
    Cuda,
}

#[derive(Args)]
pub struct CommonArgs {
    /// Where to compute [default: cuda if built in and present, else cpu].
    #[arg(long)]
    device: Option<DeviceChoice>,
    /// The folder for the results.
    #[arg(long, value_name = "DIR", default_value = concat!("target/", env!("CARGO_CRATE_NAME")))]
    pub out: PathBuf,
    /// Seeds every random choice.
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Gives the same bits on every run, at some cost in speed.
    #[arg(long)]
    deterministic: bool,
}

impl CommonArgs {
    /// Opens and names the device, and creates the output folder.
    pub fn start(&self) -> Result<Device> {
        let device = match self.device {
            Some(DeviceChoice::Cpu) => Device::cpu(),
            Some(DeviceChoice::Cuda) => Device::cuda(0)?,
            None => Device::best()?,
        };
        device.set_deterministic(self.deterministic);
        std::fs::create_dir_all(&self.out).with_context(|| format!("cannot create {}", self.out.display()))?;
        println!("device: {}", device.name());
        Ok(device)
    }

    pub fn rng(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.seed)
    }
}

/// Turns a failure into one line and a non-zero status.
pub fn report(result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {}", format!("{error:#}").lines().collect::<Vec<_>>().join(" "));
    ExitCode::FAILURE
}

/// Radiance as an sRGB colour, with Reinhard's curve.
pub fn tone_mapped(radiance: Vec3) -> Vec3 {
    srgb_from_linear(radiance / (1.0 + radiance))
}

pub fn warn(warnings: &[gradiance_io::Warning]) {
    warnings.iter().for_each(|warning| eprintln!("{warning}"));
}

pub fn progress_bar(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {elapsed} {msg}").expect("the template is valid");
    ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndLeave)
}

/// Runs a fit under a progress bar, and prints the mean time of its steps, the device's work included.
pub fn timed<R>(device: &Device, steps: usize, fit: impl FnOnce(&ProgressBar) -> Result<R>) -> Result<R> {
    device.synchronize()?;
    let start = Instant::now();
    let result = fit(&progress_bar(steps))?;
    device.synchronize()?;
    if steps > 0 {
        println!("time per step: {:.4} ms", 1e3 * start.elapsed().as_secs_f64() / steps as f64);
    }
    Ok(result)
}

/// A parser for a whole number within a range.
pub fn within(range: std::ops::RangeInclusive<u64>) -> clap::builder::RangedU64ValueParser<usize> {
    clap::builder::RangedU64ValueParser::new().range(range)
}
