//! Checks that nothing we depend on restricts our users.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::output_of;

const PERMISSIVE: [&str; 12] = [
    "MIT",
    "MIT-0",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "0BSD",
    "ISC",
    "Zlib",
    "Unlicense",
    "Unicode-3.0",
    "CC0-1.0",
    "BSL-1.0",
];

pub fn check() -> Result<()> {
    for manifest in ["Cargo.toml", "adapters/candle/Cargo.toml"] {
        let mut cargo = Command::new("cargo");
        cargo.args("tree --workspace --all-features --prefix none --format {p}|{l}| --manifest-path".split(' '));
        for line in output_of(cargo.arg(manifest))?.lines().filter(|line| !line.is_empty()) {
            let license = line.split('|').nth(1).unwrap_or_default();
            let offers_one = |choices: &str| choices.split([' ', '/', '(', ')']).any(|name| PERMISSIVE.contains(&name));
            ensure!(license.split(" AND ").all(offers_one), "not permissive: {line}");
        }
    }
    Ok(())
}
