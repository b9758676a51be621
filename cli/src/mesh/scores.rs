//! What is measured of an asset besides its pictures' PSNR.

use anyhow::{Context, Result};
use gradiance::mesh::weld;
use gradiance::{Vec3, Vec4};
use gradiance_io::{Asset, Ball, Photograph, Picture, linear_from_srgb};

use super::chamfer::chamfer;
use super::light::{lamps, scaled};
use super::painter::AssetPainter;
use super::pieces::Solid;
use super::silhouette::coverage;
use super::studio::Studio;
use crate::fit::is_hidden;

fn ball_of(asset: &Asset) -> Result<Ball> {
    Ball::around(&asset.positions).context("all of the mesh's vertices are in one place")
}

pub fn pieces_and_holes(asset: &Asset) -> Result<[f64; 2]> {
    let ball = ball_of(asset)?;
    let positions = Vec::from_iter(asset.positions.iter().map(|&point| ball.place(point)));
    let welded = weld(&positions, &asset.triangles, 0.0)?;
    Ok(Solid { positions: welded.positions, triangles: welded.indices }.pieces_and_holes().map(|count| count as f64))
}

/// In radii of the truth.
pub fn distance(asset: &Asset, truth: &Asset) -> Result<f64> {
    Ok(chamfer([asset, truth], &ball_of(truth)?))
}

/// The pixels that both the render and the photograph cover half of, over those that either does.
pub fn iou(painter: &AssetPainter, views: &[Photograph]) -> Result<f64> {
    let mut both = 0;
    let mut either = 0;
    for view in views.iter().filter(|view| !is_hidden(view)) {
        for (pixel, drawn) in painter.draw(&view.camera)?.to_vec()?.into_iter().enumerate() {
            let Some(wanted) = coverage(view, pixel) else { continue };
            both += u64::from(drawn.w.min(wanted) >= 0.5);
            either += u64::from(drawn.w.max(wanted) >= 0.5);
        }
    }
    Ok(both as f64 / either.max(1) as f64)
}

/// The mean PSNR against the truth under another light, in front of white. Pictures fix only the product of light and
/// colour, so each channel of the asset's light is first scaled by least squares.
pub fn relit_psnr(studio: &Studio, asset: &Asset, truth: &Asset, views: &[Photograph]) -> Result<f64> {
    let pictures = |asset: &Asset, factors: Vec3| -> Result<Vec<Vec<Vec4>>> {
        let painter = AssetPainter::in_studio(studio.clone(), asset, &scaled(&lamps(), factors))?;
        views.iter().map(|view| Ok(painter.draw(&view.camera)?.to_vec()?)).collect()
    };
    let wanted = pictures(truth, Vec3::ONE)?;
    let mut products = Vec3::ZERO;
    let mut squares = Vec3::ZERO;
    for (drawn, wanted) in pictures(asset, Vec3::ONE)?.iter().zip(&wanted) {
        // Those that are wholly covered, and not clipped.
        let pairs =
            drawn.iter().zip(wanted).filter(|&(a, b)| a.w.min(b.w) > 0.99 && a.max(*b).truncate().max_element() < 0.99);
        let linear = Vec::from_iter(pairs.map(|(a, b)| [a, b].map(|pixel| linear_from_srgb(pixel.truncate()))));
        products += linear.iter().map(|[drawn, wanted]| drawn * wanted).sum::<Vec3>();
        squares += linear.iter().map(|[drawn, _]| drawn * drawn).sum::<Vec3>();
    }
    let factors = (products / squares).map(|factor| if factor.is_finite() { factor } else { 1.0 });
    let over_white =
        |pixels: &[Vec4]| Picture::from_fn(pixels.len(), 1, |at, _| pixels[at].truncate() + (1.0 - pixels[at].w));
    let psnrs = pictures(asset, factors)?
        .into_iter()
        .zip(&wanted)
        .map(|(drawn, wanted)| over_white(&drawn).psnr(&over_white(wanted)));
    Ok(psnrs.sum::<f64>() / views.len() as f64)
}
