//! Scores and pictures of a fit.

use std::collections::HashMap;

use anyhow::Result;
use gradiance::autodiff::{Var, no_grad};
use gradiance::{Triangle, Vec3, Vec4};
use gradiance_io::{Picture, srgb_from_linear};

use crate::cameras::Cameras;
use crate::model::Model;
use crate::render::Studio;
use crate::truth::Truth;

/// A batch of renderings in sRGB, from top to bottom.
pub fn picture(images: &Var<Vec4>) -> Result<Picture> {
    Ok(Picture::of(&images.xyz())?.map(srgb_from_linear))
}

pub struct Scores {
    /// The pixels that both silhouettes cover at least half of, over those that either does.
    pub iou: f64,
    /// Of whole sRGB pictures.
    pub psnr: f64,
    /// Of the pixels in either silhouette.
    pub foreground_psnr: f64,
}

pub fn score(studio: &Studio, truth: &Truth, model: &Model, cameras: &Cameras, size: usize) -> Result<Scores> {
    let shots = &cameras.shots(0..cameras.count, size);
    let wanted = truth.render(studio, shots)?;
    let got = no_grad(|| model.render(studio, shots))?;
    let covered = |images: &Var<Vec4>| images.to_vec().map(|pixels| pixels.into_iter().map(|pixel| pixel.w >= 0.5));
    let masks: Vec<(bool, bool)> = covered(&wanted)?.zip(covered(&got)?).collect();
    let foreground = |whole: &Picture| {
        let pixels: Vec<Vec3> =
            whole.pixels.iter().zip(&masks).filter(|(_, (a, b))| a | b).map(|(&pixel, _)| pixel).collect();
        Picture { width: pixels.len(), height: 1, pixels }
    };
    let (wanted, got) = (picture(&wanted)?, picture(&got)?);
    let both = masks.iter().filter(|(a, b)| a & b).count();
    let union = foreground(&wanted);
    Ok(Scores {
        iou: both as f64 / union.width.max(1) as f64,
        psnr: got.psnr(&wanted),
        foreground_psnr: foreground(&got).psnr(&union),
    })
}

/// The edges at which the surface turns by more than a right angle. Scores can be good for a mesh with many.
pub fn folded_edges(model: &Model) -> Result<usize> {
    let normals = model.mesh.face_normals()?.to_vec()?;
    let sides = model.sphere.indices.iter().zip(normals);
    let beside: HashMap<_, _> =
        sides.flat_map(|(&Triangle([a, b, c]), normal)| [(a, b), (b, c), (c, a)].map(|edge| (edge, normal))).collect();
    Ok(beside.iter().filter(|&(&(from, to), normal)| from < to && normal.dot(beside[&(to, from)]) < 0.0).count())
}
