//! Holds the compatibility promise: listings of what is public, which may only grow.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use public_api::PublicApi;
use regex_lite::Regex;
use serde_json::Value;

use crate::output_of;

type Listing = BTreeSet<String>;

pub fn list(check: bool, with_adapters: bool) -> Result<()> {
    document(".", &["--workspace", "--all-features"])?;
    let mut main = crate_listing(".", "gradiance")?;
    main.extend(example_flags(".")?);
    keep("docs/api.txt", main, check)?;
    keep("docs/api-io.txt", crate_listing(".", "gradiance_io")?, check)?;
    let mut trainers = crate_listing(".", "gradiance_cli")?;
    // These serve the command, and name the insides of clap and serde.
    trainers.retain(|item| {
        !["clap_builder::", "serde_core::", "::augment_args", "::group_id"].iter().any(|name| item.contains(name))
    });
    keep("docs/api-cli.txt", trainers, check)?;
    if with_adapters {
        document("adapters/candle", &[])?;
        let mut candle = crate_listing("adapters/candle", "gradiance_candle")?;
        candle.extend(example_flags("adapters/candle")?);
        keep("docs/api-candle.txt", candle, check)?;
    }
    Ok(())
}

fn keep(path: &str, current: Listing, check: bool) -> Result<()> {
    let listed: Listing = fs::read_to_string(path).unwrap_or_default().lines().map(String::from).collect();
    let lost: Vec<_> = listed.difference(&current).map(String::as_str).collect();
    ensure!(lost.is_empty(), "these were removed or changed, which breaks programs:\n{}", lost.join("\n"));
    if current != listed {
        ensure!(!check, "{path} lacks new items: run `cargo xtask api --adapters`");
        fs::write(path, current.into_iter().map(|item| item + "\n").collect::<String>())?;
    }
    Ok(())
}

/// Writes rustdoc's JSON. With the `selection` of CI's own `cargo doc`, nothing is compiled for it.
fn document(folder: &str, selection: &[&str]) -> Result<()> {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(folder).args(["doc", "--quiet", "--lib", "--no-deps"]).args(selection);
    cargo.env("RUSTDOC", std::path::absolute("xtask/rustdoc")?);
    output_of(cargo.env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json")).map(drop)
}

fn crate_listing(folder: &str, name: &str) -> Result<Listing> {
    let path = format!("{folder}/target/doc/{name}.json");
    let api = public_api::Builder::from_rustdoc_json(&path).omit_blanket_impls(true).build()?;
    // Marker traits that stable programs cannot name are no part of the promise.
    let nameable =
        |item: &String| !["Freeze", "UnsafeUnpin", "StructuralPartialEq"].iter().any(|marker| item.contains(marker));
    let unstated = unstated_promises(&api, &serde_json::from_str(&fs::read_to_string(&path)?)?)?;
    Ok(api.items().map(ToString::to_string).filter(nameable).chain(unstated).collect())
}

/// What a list of items leaves out: each option's default, and that a type which programs can spell out has no more parts.
fn unstated_promises(api: &PublicApi, rustdoc: &Value) -> Result<Listing> {
    let default = Regex::new(r"Default: `(.*)`\.\s*$")?;
    let item_of = |id: &dyn ToString| &rustdoc["index"][id.to_string()];
    let mut promises = Listing::new();
    for public in api.items() {
        let item = item_of(&public.id().0);
        let signature = public.to_string();
        if let Some(found) = item["docs"].as_str().and_then(|docs| default.captures(docs)) {
            promises.insert(format!("default of {}: {}", signature.split('(').next().unwrap_or_default(), &found[1]));
        }
        let plain = &item["inner"]["struct"]["kind"]["plain"];
        let fields = plain["fields"].as_array().filter(|_| plain["has_stripped_fields"] == false);
        let parts = fields.or(item["inner"]["enum"]["variants"].as_array());
        if let Some(parts) = parts.filter(|_| !signature.contains("non_exhaustive")) {
            let names: Vec<_> = parts.iter().filter_map(|id| item_of(id)["name"].as_str()).collect();
            promises.insert(format!("all parts of {signature}: {}", names.join(", ")));
        }
    }
    Ok(promises)
}

/// Each example's arguments, their defaults and their choices, as its help gives them.
fn example_flags(folder: &str) -> Result<Listing> {
    let mut cargo = Command::new("cargo");
    let built = output_of(cargo.current_dir(folder).args("build --quiet --examples --message-format json".split(' ')))?;
    let argument = Regex::new(r"(?m)^ {2,6}((?:-\w, )?--\S+(?: <\S+>)*|[<\[]\S+)(.*(?:\n {8,}.*)*)")?;
    let detail = Regex::new(r"\[(default|possible values): ([^\]]*)\]")?;
    let mut flags = Listing::new();
    for message in built.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let Some(program) = message["executable"].as_str() else { continue };
        let example = message["target"]["name"].as_str().context("an example has no name")?;
        for found in argument.captures_iter(&output_of(Command::new(program).arg("-h"))?) {
            let flag = format!("example {example} {}", &found[1]);
            for (_, [kind, values]) in detail.captures_iter(&found[2]).map(|detail| detail.extract()) {
                flags.extend(values.split(", ").map(|value| format!("{flag}, {kind}: {value}")));
            }
            flags.insert(flag);
        }
    }
    ensure!(!flags.is_empty(), "no example under {folder} has a flag");
    Ok(flags)
}
