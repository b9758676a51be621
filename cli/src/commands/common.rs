//! Devices, warnings and progress bars.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::RangedU64ValueParser;
use gradiance::Device;
use gradiance_io::Warning;
use indicatif::{ProgressBar, ProgressStyle};

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Cpu,
    Cuda,
}

#[derive(clap::Args)]
pub struct DeviceArgs {
    /// Where to compute [default: cuda if there is a card, else cpu].
    #[arg(long)]
    device: Option<Kind>,
}

impl DeviceArgs {
    /// And names it.
    pub fn open(&self) -> Result<Device> {
        let device = match self.device {
            Some(Kind::Cpu) => Device::cpu(),
            Some(Kind::Cuda) => Device::cuda(0)?,
            None => Device::best()?,
        };
        println!("device: {}", device.name());
        Ok(device)
    }
}

/// A parser for a whole number from 1 to `most`.
pub fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

pub fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(|warning| eprintln!("{warning}"));
}

pub fn progress_bar(length: u64) -> Result<ProgressBar> {
    Ok(ProgressBar::new(length).with_style(ProgressStyle::with_template("{bar:40} {pos}/{len}, {eta} left {msg}")?))
}

/// What follows the last dot of a file's name, in lower case.
pub fn ending(path: &Path) -> Option<String> {
    path.extension().map(|ending| ending.to_string_lossy().to_lowercase())
}

/// A view's picture file: its number, which makes it unique, and the last part of its name.
pub fn picture_name(number: usize, name: &str) -> String {
    let last = Path::new(name.rsplit(['/', '\\']).next().unwrap_or(name));
    format!("{number:03}_{}.png", last.file_stem().unwrap_or_default().display())
}
