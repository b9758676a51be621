//! `gradiance inspect`.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gradiance::Device;
use gradiance_io::{Asset, Distortion, Mesh, Photograph, Picture, PointCloud, Scene, Splats};
use rayon::prelude::*;

use super::common::{ending, warn};
use crate::field::{FieldTrainer, RadianceField};
use crate::fit::{Checkpoint, HOLD_OUT, Trainer, frames_by_name};

#[derive(clap::Args)]
pub struct Args {
    /// A scene's folder or JSON file; an .obj, .glb or .ply file; a field or a checkpoint; or a picture.
    path: PathBuf,
}

/// A `name: value` line for each pair.
macro_rules! lines {
    ($($name:ident: $value:expr),* $(,)?) => {
        [$(format!("{}: {}\n", stringify!($name), $value)),*].concat()
    };
}

pub fn run(Args { path }: Args) -> Result<()> {
    let describe = match ending(&path).filter(|_| path.is_file()).as_deref() {
        None | Some("json" | "bin" | "txt") => scene,
        Some("obj") => mesh,
        Some("glb" | "gltf") => asset,
        Some("safetensors") => checkpoint,
        Some("ply") if Splats::are_in(&path)? => splats,
        Some("ply") => points,
        Some(_) => picture,
    };
    match stdout().write_all(describe(&path)?.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot print"),
    }
}

fn splats(path: &Path) -> Result<String> {
    let splats = Splats::open(path)?;
    warn(&splats.warnings);
    Ok(lines!(kind: "splats", gaussians: splats.means.len(), degree: splats.degree))
}

fn points(path: &Path) -> Result<String> {
    let cloud = PointCloud::open(path)?;
    warn(&cloud.warnings);
    Ok(lines!(kind: "points", points: cloud.positions.len()))
}

fn picture(path: &Path) -> Result<String> {
    let picture = Picture::open(path)?;
    Ok(lines!(kind: "picture", width: picture.width, height: picture.height))
}

fn checkpoint(path: &Path) -> Result<String> {
    let checkpoint = Checkpoint::open(path)?;
    if checkpoint.kind() != FieldTrainer::KIND {
        return Ok(lines!(kind: "checkpoint", trainer: checkpoint.kind().escape_debug(), step: checkpoint.step()));
    }
    let field = RadianceField::from_checkpoint(&checkpoint, &Device::cpu())
        .with_context(|| format!("cannot read a field from {}", path.display()))?;
    let (centre, distance) = field.viewpoint();
    let [occupied, cells] = field.cells()?;
    Ok(lines!(
        kind: "field",
        step: checkpoint.step(),
        parameters: field.parameters(),
        cells: cells,
        occupied_cells: occupied,
        center: format_args!("{} {} {}", centre.x, centre.y, centre.z),
        distance: distance,
    ))
}

fn asset(path: &Path) -> Result<String> {
    let asset = Asset::open(path)?;
    warn(&asset.warnings);
    let maps = asset.materials.iter().flat_map(|maps| [&maps.base_color, &maps.finish, &maps.normal_map]);
    Ok(lines!(
        kind: "asset",
        triangles: asset.triangles.len(),
        vertices: asset.positions.len(),
        materials: asset.materials.len(),
        textures: maps.filter(|map| map.pixels.len() > 1).count(),
    ))
}

fn mesh(path: &Path) -> Result<String> {
    let mesh = Mesh::open(path)?;
    warn(&mesh.warnings);
    let textures: BTreeSet<_> = mesh.materials.iter().filter_map(|material| material.texture.as_deref()).collect();
    let unreadable: Vec<_> = textures.iter().filter_map(|texture| Some(Picture::open(texture).err()?.into())).collect();
    warn(&unreadable);
    Ok(lines!(
        kind: "mesh",
        triangles: mesh.triangles.len(),
        vertices: mesh.positions.len(),
        colored_vertices: mesh.colors.iter().flatten().count(),
        materials: mesh.materials.len(),
        textures: textures.len() - unreadable.len(),
    ))
}

fn scene(path: &Path) -> Result<String> {
    let scene = Scene::open(path)?;
    warn(&scene.warnings);
    let frames = frames_by_name(&scene);
    // Every picture is decoded, as a trainer would, but none is kept.
    let decoded: Vec<_> =
        frames.par_iter().map(|frame| Photograph::load(frame, None).map(|view| view.alpha.is_some())).collect();
    let transparent = decoded.into_iter().collect::<Result<Vec<bool>, _>>()?.into_iter().filter(|&is| is).count();
    let first = frames[0].pinhole_camera(None)?.pinhole();
    Ok(lines!(
        kind: "scene",
        source: scene.source.display(),
        views: frames.len(),
        held_out: frames.len().div_ceil(HOLD_OUT),
        width: first.width,
        height: first.height,
        focal: first.focal.x,
        distorted: frames.iter().filter(|frame| frame.distortion != Distortion::None).count(),
        masked: frames.iter().filter(|frame| frame.mask.is_some()).count(),
        transparent: transparent,
        points: scene.points.positions.len(),
    ))
}
