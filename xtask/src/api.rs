//! Holds the compatibility promise: a listing of the public API, which may only grow.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::output_of;

const LISTING: &str = "docs/api.txt";

pub fn list(check: bool) -> Result<()> {
    let mut cargo = Command::new("cargo");
    cargo.env("RUSTC_BOOTSTRAP", "gradiance").args("rustdoc --quiet -p gradiance --lib --features nalgebra".split(' '));
    output_of(cargo.args(["--", "-Zunstable-options", "--output-format=json"]))?;
    let api = public_api::Builder::from_rustdoc_json("target/doc/gradiance.json").omit_blanket_impls(true).build()?;
    // Marker traits that stable programs cannot name are no part of the promise.
    let nameable =
        |item: &String| !["Freeze", "UnsafeUnpin", "StructuralPartialEq"].iter().any(|marker| item.contains(marker));
    let current: BTreeSet<_> = api.items().map(ToString::to_string).filter(nameable).collect();

    let listed: BTreeSet<_> = fs::read_to_string(LISTING).unwrap_or_default().lines().map(String::from).collect();
    let lost: Vec<_> = listed.difference(&current).map(String::as_str).collect();
    ensure!(lost.is_empty(), "these were removed or changed, which breaks programs:\n{}", lost.join("\n"));
    if current != listed {
        ensure!(!check, "{LISTING} lacks new items: run `cargo xtask api`");
        fs::write(LISTING, current.into_iter().map(|item| item + "\n").collect::<String>())?;
    }
    Ok(())
}
