//! Turns a latitude-longitude environment map into the cube maps of split-sum image-based lighting.
//!
//! It writes `specular_LEVEL.hdr` and `diffuse.hdr`, each with the faces +x, −x, +y, −y, +z, −z from top to bottom, and
//! `sheet.png`, which shows the input, each specular level and the diffuse map as tone-mapped panoramas.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use common::tone_mapped;
use gradiance::cubemap::{PrefilterChain, PrefilterChainInputs, PrefilterPlan, TexelArea};
use gradiance_io::{Cube, Picture};

const PANEL_HEIGHT: usize = 256;
const PANELS_ACROSS: usize = 2;

/// Prefilters an environment map into diffuse and specular cube maps.
#[derive(Parser)]
struct Args {
    /// A latitude-longitude picture: .hdr or .exr, or a PNG or JPEG in sRGB.
    file: PathBuf,
    /// The side of the largest cube map: a power of two from 64 to 2048.
    #[arg(long, value_name = "N", default_value_t = 512)]
    size: usize,
    #[command(flatten)]
    common: common::CommonArgs,
}

fn contact_sheet(panels: &[Picture]) -> Picture {
    let width = 2 * PANEL_HEIGHT;
    Picture::from_fn(PANELS_ACROSS * width, panels.len().div_ceil(PANELS_ACROSS) * PANEL_HEIGHT, |x, y| {
        let panel = panels.get(y / PANEL_HEIGHT * PANELS_ACROSS + x / width);
        tone_mapped(panel.map(|panel| panel.pixels[y % PANEL_HEIGHT * width + x % width]).unwrap_or_default())
    })
}

fn run(args: Args) -> Result<()> {
    let panorama = Picture::open_panorama(&args.file)?;
    let device = args.common.start()?;
    let plan = PrefilterPlan::new(&device, args.size, TexelArea::Exact)?;
    let progress = common::progress_bar(plan.roughness().len() + 2);

    let cube = Cube::from_lat_long(&panorama, args.size);
    let radiance = cube.upload(&device)?;
    let maps = PrefilterChain::new(PrefilterChainInputs { radiance: radiance.view(), plan: &plan }).forward()?;
    let mut panels = vec![cube.to_lat_long(PANEL_HEIGHT)];
    progress.inc(1);

    let names = (0..maps.specular.len()).map(|level| format!("specular_{level}.hdr")).chain(["diffuse.hdr".into()]);
    for (name, map) in names.zip(maps.specular.iter().chain([&maps.diffuse])) {
        Picture::download(map.view())?.save(&args.common.out.join(name))?;
        panels.push(Cube::download(map.view())?.to_lat_long(PANEL_HEIGHT));
        progress.inc(1);
    }
    contact_sheet(&panels).save(&args.common.out.join("sheet.png"))?;
    progress.finish();

    for (level, roughness) in plan.roughness().iter().enumerate() {
        println!("specular_{level}.hdr: size {}, roughness {roughness:.3}", args.size >> level);
    }
    println!("wrote these, diffuse.hdr and sheet.png to {}", args.common.out.display());
    Ok(())
}

fn main() -> ExitCode {
    common::report(run(Args::parse()))
}
