//! Kernel throughput through the public API; docs/performance.md gives the method.
//!
//! Arguments select the rows whose `family/workload/op/pass` contains any of them. `$BENCH_CSV` names a file for the
//! results, and `--deterministic` times that mode. With `--cpu`, or without the `cuda` feature, the workloads run
//! scaled down on the CPU.

mod harness;
mod inputs;
mod park;
mod torus;

mod arithmetic;
mod cubemap;
mod densify;
mod encoding;
mod fields;
mod fill;
mod mesh;
mod networks;
mod optim;
mod overhead;
mod points;
mod raster;
mod sampling;
mod scalar;
mod scalar_fields;
mod shading;
mod splats;
mod splats_cpu;
mod ssim;
mod surfaces;
mod volume;

use harness::Bench;

type Family = (&'static str, fn(&Bench) -> gradiance::Result<()>);

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    ("arithmetic", arithmetic::run),
    ("cubemap", cubemap::run),
    ("encoding", encoding::run),
    ("fields", fields::run),
    ("fields", surfaces::run),
    ("fields", networks::run),
    ("mesh", mesh::run),
    ("optim", optim::run),
    ("overhead", overhead::run),
    ("raster", raster::run),
    ("points", points::run),
    ("sampling", sampling::run),
    ("sampling", fill::run),
    ("scalar", scalar::run),
    ("scalar", scalar_fields::run),
    ("shading", shading::run),
    ("splats", splats::run),
    ("splats", splats_cpu::run),
    ("splats", ssim::run),
    ("splats", densify::run),
    ("volume", volume::run),
];

fn main() -> anyhow::Result<()> {
    let (flags, filters): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    let has = |flag: &str| flags.iter().any(|given| given == flag);
    let mut bench = Bench::new(cfg!(feature = "cuda") && !has("--cpu"), filters)?;
    bench.device.set_deterministic(has("--deterministic"));
    for &(family, run) in FAMILIES {
        bench.family = family;
        run(&bench)?;
        bench.device.release_unused_memory()?;
    }
    bench.finish()
}
