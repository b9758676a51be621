//! Devices, printing and progress bars.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::RangedU64ValueParser;
use gradiance::Device;
use gradiance_io::Warning;
use indicatif::{ProgressBar, ProgressStyle};

/// In bytes. File systems allow 255 for a whole name.
const MAX_STEM: usize = 200;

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
        say(format_args!("device: {}", device.name()));
        Ok(device)
    }
}

/// A parser for a whole number from 1 to `most`.
pub fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

/// Prints a line. Unlike `println!`, it lets a run go on when the pipe is closed or the log's disk is full.
pub fn say(line: impl Display) {
    _ = writeln!(stdout(), "{line}");
}

/// The same on the standard error.
pub fn tell(line: impl Display) {
    _ = writeln!(stderr(), "{line}");
}

pub fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(tell);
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
    let stem = last.file_stem().unwrap_or_default().to_string_lossy();
    format!("{number:03}_{}.png", &stem[..stem.floor_char_boundary(MAX_STEM)])
}
