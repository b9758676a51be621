//! `gradiance inspect`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gradiance::Device;
use gradiance_cli::field::RadianceField;
use gradiance_cli::fit::{HOLD_OUT, frames_by_name};
use gradiance_io::{Distortion, Mesh, Photograph, Picture, PointCloud, Scene, Splats};
use rayon::prelude::*;

use super::common::{ending, warn};

#[derive(clap::Args)]
pub struct Args {
    /// A scene's folder or JSON file, an OBJ or PLY file, a field's safetensors file, or a picture.
    path: PathBuf,
}

pub fn run(Args { path }: Args) -> Result<()> {
    match ending(&path).filter(|_| path.is_file()).as_deref() {
        None | Some("json" | "bin" | "txt") => scene(&path)?,
        Some("obj") => mesh(&path)?,
        Some("safetensors") => field(&path)?,
        Some("ply") if Splats::are_in(&path)? => {
            let splats = Splats::open(&path)?;
            warn(&splats.warnings);
            println!("kind: splats\ngaussians: {}\ndegree: {}", splats.means.len(), splats.degree);
        }
        Some("ply") => {
            let cloud = PointCloud::open(&path)?;
            warn(&cloud.warnings);
            println!("kind: points\npoints: {}", cloud.positions.len());
        }
        Some(_) => {
            let picture = Picture::open(&path)?;
            println!("kind: picture\nwidth: {}\nheight: {}", picture.width, picture.height);
        }
    }
    Ok(())
}

fn field(path: &Path) -> Result<()> {
    let field = RadianceField::open(path, &Device::cpu())?;
    let (centre, distance) = field.viewpoint();
    let [occupied, cells] = field.cells()?;
    println!("kind: field\nparameters: {}\ncells: {cells}\noccupied_cells: {occupied}", field.parameters());
    println!("centre: {} {} {}\ndistance: {distance}", centre.x, centre.y, centre.z);
    Ok(())
}

fn mesh(path: &Path) -> Result<()> {
    let mesh = Mesh::open(path)?;
    warn(&mesh.warnings);
    let textures: BTreeSet<_> = mesh.materials.iter().filter_map(|material| material.texture.as_deref()).collect();
    let unreadable: Vec<_> = textures.iter().filter_map(|texture| Some(Picture::open(texture).err()?.into())).collect();
    warn(&unreadable);
    println!("kind: mesh\ntriangles: {}\nvertices: {}", mesh.triangles.len(), mesh.positions.len());
    println!("coloured_vertices: {}", mesh.colors.iter().flatten().count());
    println!("materials: {}\ntextures: {}", mesh.materials.len(), textures.len() - unreadable.len());
    Ok(())
}

fn scene(path: &Path) -> Result<()> {
    let scene = Scene::open(path)?;
    warn(&scene.warnings);
    let frames = frames_by_name(&scene);
    // Every picture is decoded, as a trainer would, but none is kept.
    let decoded: Vec<_> =
        frames.par_iter().map(|frame| Photograph::load(frame, None).map(|view| view.alpha.is_some())).collect();
    let transparent = decoded.into_iter().collect::<Result<Vec<bool>, _>>()?.into_iter().filter(|&is| is).count();
    let first = frames[0].pinhole_camera(None)?.pinhole();
    println!("kind: scene\nsource: {}", scene.source.display());
    println!("views: {}\nheld_out: {}", frames.len(), frames.len().div_ceil(HOLD_OUT));
    println!("width: {}\nheight: {}\nfocal: {}", first.width, first.height, first.focal.x);
    println!("distorted: {}", frames.iter().filter(|frame| frame.distortion != Distortion::None).count());
    println!("masked: {}\ntransparent: {transparent}", frames.iter().filter(|frame| frame.mask.is_some()).count());
    println!("points: {}", scene.points.positions.len());
    Ok(())
}
