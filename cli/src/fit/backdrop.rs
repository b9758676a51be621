//! Finding a plain backdrop, as a studio has.
//!
//! Nothing fixes the depth of one, so a model that had to make it opaque would wrap the cameras in fog.

use gradiance::Vec3;
use gradiance::camera::Pinhole;
use gradiance_io::Photograph;

/// The share of the pictures' borders that a backdrop takes at least. An overcast sky takes about half, and has a far scene
/// below it.
const MIN_SHARE: f32 = 0.67;
/// By how many 255ths its pixels may differ from its colour.
const TOLERANCE: u8 = 8;
/// Pixels of each picture that are enough to tell.
const SAMPLED: usize = 500;

/// Whether a pixel of this `color` passes for the backdrop, if there is one.
pub fn shows_backdrop(backdrop: Option<Vec3>, color: Vec3) -> bool {
    backdrop.is_some_and(|backdrop| backdrop.abs_diff_eq(color, f32::from(TOLERANCE) / 255.0))
}

/// Its colour, if the pictures are opaque and have one.
pub fn backdrop(views: &[Photograph]) -> Option<Vec3> {
    if views.iter().any(|view| view.alpha.is_some()) {
        return None;
    }
    let mut rng = fastrand::Rng::with_seed(0);
    let mut colors = Vec::new();
    for view in views {
        let Pinhole { width, height, .. } = view.camera.pinhole();
        let pixels = (0..SAMPLED).map(|sample| {
            let last = sample % 2;
            if sample % 4 < 2 {
                last * (height - 1) * width + rng.usize(..width)
            } else {
                rng.usize(..height) * width + last * (width - 1)
            }
        });
        let shown = pixels.filter(|&pixel| view.mask.as_ref().is_none_or(|mask| mask[pixel] != 0));
        colors.extend(shown.map(|pixel| view.colors[pixel]));
    }
    let near = |usual: [u8; 3]| {
        colors.iter().filter(move |color| (0..3).all(|lane| color[lane].abs_diff(usual[lane]) <= TOLERANCE))
    };
    // A colour that is so common is nearly sure to be among a few dozen.
    let usual = *colors.iter().step_by(colors.len() / 32 + 1).max_by_key(|&&color| near(color).count())?;
    let count = near(usual).count() as f32;
    let sum: Vec3 = near(usual).map(|color| Vec3::from(color.map(f32::from))).sum();
    (count >= MIN_SHARE * colors.len() as f32).then(|| sum / count / 255.0)
}
