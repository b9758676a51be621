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
    profile: Profile,
    executable: PathBuf,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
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
        cargo.args(["--tests", "--bench", "*", "--examples"]);
    }
    let messages = output_of(cargo.args(targets))?;

    if Path::new(BUNDLE).exists() {
        fs::remove_dir_all(BUNDLE)?;
    }
    fs::create_dir(BUNDLE)?;
    let programs = Path::new(BUNDLE).join("programs");
    for Artifact { target, profile, executable } in messages.lines().filter_map(|line| serde_json::from_str(line).ok())
    {
        // The unit tests of the library and of the examples go with the other tests.
        let [kind] = &target.kind;
        let folder = programs.join(if profile.test && kind != "bench" { "test" } else { kind });
        fs::create_dir_all(&folder)?;
        output_of(Command::new("strip").arg("-o").arg(folder.join(target.name)).arg(executable))?;
    }
    // Every program holds its own copy of the PTX, which a long window stores once.
    let archive = programs.with_extension("tar.xz");
    let compress = "--use-compress-program=xz --lzma2=preset=1,dict=64MiB";
    output_of(Command::new("tar").args([compress, "-cf"]).arg(&archive).arg("-C").arg(&programs).arg("."))?;
    fs::remove_dir_all(programs)?;
    output_of(Command::new("cp").args(["-r", "tests/golden", "xtask/run", BUNDLE]))?;
    let bytes = fs::metadata(archive)?.len();
    ensure!(bytes < MAX_BYTES, "the programs take {bytes} bytes, and the limit is {MAX_BYTES}");
    println!("{BUNDLE}/ holds {} MiB of programs: copy it to the GPU machine and start {BUNDLE}/run", bytes >> 20);
    Ok(())
}
