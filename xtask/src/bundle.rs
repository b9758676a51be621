//! Gathers stripped CUDA binaries, their data and a run script into one folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::output_of;

const BUNDLE: &str = "bundle";
const MAX_BYTES: u64 = 50 << 20;

/// The part of cargo's JSON messages that names a built program.
#[derive(Deserialize)]
struct Artifact {
    target: Target,
    executable: PathBuf,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: [String; 1],
}

pub fn build(targets: &[String]) -> Result<()> {
    let mut cargo = Command::new("cargo");
    cargo.args(
        "build --release -p gradiance --features gpu-tests,cust --message-format json-render-diagnostics".split(' '),
    );
    if targets.is_empty() {
        cargo.args(["--test", "*", "--bench", "*", "--examples"]);
    }
    let messages = output_of(cargo.args(targets))?;

    if Path::new(BUNDLE).exists() {
        fs::remove_dir_all(BUNDLE)?;
    }
    fs::create_dir(BUNDLE)?;
    let mut bytes = 0;
    for Artifact { target, executable } in messages.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        let folder = Path::new(BUNDLE).join(&target.kind[0]);
        fs::create_dir_all(&folder)?;
        let stripped = folder.join(target.name);
        output_of(Command::new("strip").arg("-o").arg(&stripped).arg(executable))?;
        // Every program holds its own copy of the PTX, which compresses tenfold.
        output_of(Command::new("gzip").arg("-1").arg(&stripped))?;
        bytes += fs::metadata(stripped.with_extension("gz"))?.len();
    }
    output_of(Command::new("cp").args(["-r", "tests/golden", "xtask/run", BUNDLE]))?;
    ensure!(bytes < MAX_BYTES, "the programs take {bytes} bytes, and the limit is {MAX_BYTES}");
    println!("{BUNDLE}/ holds {} MiB of programs: copy it to the GPU machine and start {BUNDLE}/run", bytes >> 20);
    Ok(())
}
