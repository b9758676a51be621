//! Finding a plain backdrop, as a studio has.
//!
//! Nothing fixes the depth of one, so a field that had to make it opaque would wrap the cameras in fog.

use gradiance::Vec3;
use gradiance_io::Photograph;

/// The share of all pixels that a backdrop takes at least, and by how many 255ths they may differ from its colour.
const MIN_SHARE: f32 = 0.3;
const TOLERANCE: u8 = 8;
/// Pixels of each picture that are enough to tell.
const SAMPLED: usize = 2000;

/// Its colour, if the pictures are opaque and have one.
pub fn backdrop(views: &[Photograph]) -> Option<Vec3> {
    if views.iter().any(|view| view.alpha.is_some()) {
        return None;
    }
    let mut rng = fastrand::Rng::with_seed(0);
    let mut colors = Vec::new();
    for view in views {
        let pixels = (0..SAMPLED).map(|_| rng.usize(..view.colors.len()));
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
