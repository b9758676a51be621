//! Comparing a render with its photograph.

use anyhow::{Result, ensure};
use gradiance::splats::{Padding, Ssim, SsimInputs};
use gradiance::{Vec3, View};
use gradiance_io::{Photograph, Picture};

use super::capture::check_photograph;

/// How near a render is to its photograph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Judgement {
    /// In decibels, over the pixels that no mask hides.
    pub psnr: f64,
    /// With [`Padding::Valid`]. Masked pixels count as equal.
    pub ssim: f64,
    /// The photograph, and the render clamped to `[0, 1]`.
    pub pictures: [Picture; 2],
}

/// Judges a render `[1, height, width]` that was drawn in front of `background`.
///
/// # Errors
/// If the sizes differ.
pub fn judge(render: View<'_, Vec3>, photograph: &Photograph, background: Vec3) -> Result<Judgement> {
    check_photograph(photograph)?;
    let target = photograph.over(background);
    let shown = Picture::download(render)?.map(|color| color.clamp(Vec3::ZERO, Vec3::ONE));
    ensure!((shown.width, shown.height) == (target.width, target.height), "{} has another size", photograph.name);
    let mut compared = shown.clone();
    let mut kept = target.pixels.len();
    for (index, _) in photograph.mask.iter().flatten().enumerate().filter(|(_, mask)| **mask == 0) {
        compared.pixels[index] = target.pixels[index];
        kept -= 1;
    }
    let psnr = compared.psnr(&target) + 10.0 * (kept.max(1) as f64 / target.pixels.len() as f64).log10();

    let image = compared.upload(render.device())?.into_scalars()?;
    let photo = target.upload(render.device())?.into_scalars()?;
    let ssim = Ssim::new(SsimInputs { image: image.view(), target: photo.view() });
    let ssim = ssim.padding(Padding::Valid).with_map(false).forward()?.mean.item()?;
    Ok(Judgement { psnr, ssim: ssim.into(), pictures: [target, shown] })
}
