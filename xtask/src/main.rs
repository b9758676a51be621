//! Project tasks, run as `cargo xtask`.

mod api;
mod bundle;
mod layers;
mod licenses;
mod ptx;
mod report;
mod vet;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Regenerates the PTX under host/ptx and reports each kernel's registers.
    Ptx {
        /// Writes nothing, and fails if a committed file is stale.
        #[arg(long)]
        check: bool,
        /// The families to build; all by default.
        families: Vec<String>,
    },
    /// Lists the public API, its defaults and the examples' flags, under docs/.
    Api {
        /// Writes nothing, and fails if the API differs from the listing.
        #[arg(long)]
        check: bool,
        /// Also lists the adapters, which takes building them.
        #[arg(long)]
        adapters: bool,
    },
    /// Fails if files import each other, or a layer uses one above it.
    Layers,
    /// Fails unless every dependency has a permissive licence.
    Licenses,
    /// Rewrites the table in docs/performance.md and its chart from a benchmark's CSV file.
    Report { csv: PathBuf },
    /// Runs clippy on the kernel crate as it is built for the GPU.
    ClippyGpu,
    /// Gathers the CUDA tests, benchmark and examples into bundle/, for a GPU machine without Rust.
    Bundle {
        /// Cargo's target selection, such as `--test golden --bench kernels`; everything by default.
        #[arg(allow_hyphen_values = true)]
        targets: Vec<String>,
    },
}

fn main() -> Result<()> {
    // Cargo sets this when it runs the task, so a copied target folder still serves its own checkout.
    let manifest_dir = std::env::var("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?;
    let started_in = std::env::current_dir()?;
    std::env::set_current_dir(Path::new(&manifest_dir).join(".."))?;
    match Task::parse() {
        Task::Ptx { check, families } => ptx::generate(check, families),
        Task::Api { check, adapters } => api::list(check, adapters),
        Task::Layers => layers::check(),
        Task::Licenses => licenses::check(),
        Task::Report { csv } => report::write(&started_in.join(csv)),
        Task::ClippyGpu => ptx::clippy(),
        Task::Bundle { targets } => bundle::build(&targets),
    }
}

/// Runs a command, passing its diagnostics through, and returns what it printed.
fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8(output.stdout)?)
}
