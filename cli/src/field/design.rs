//! Where a field lies and how fine it is, both of which follow from the cameras.

use gradiance::Vec3;
use gradiance::camera::Pinhole;
use serde::{Deserialize, Serialize};

use crate::fit::{Capture, Placement, backdrop};

/// The least and the greatest radius that the cameras' field of view gives the subject, over its depth.
const RADIUS: [f32; 2] = [0.25, 0.7];
/// The share of the cameras whose usual depth falls within the subject.
const FACING_SHARE: f32 = 0.8;
/// Nothing is nearer to a camera than this, over the subject's depth.
const NEAR: f32 = 0.1;
/// How far a background reaches, over the subject's depth.
const FAR: f32 = 16.0;
/// The optical depth from a camera to the subject, before training.
const FIRST_HAZE: f32 = 0.1;
const MAX_SCALES: usize = 8;
/// The longest step, in pixels at its distance.
const STEP_PIXELS: f32 = 4.0;
/// The least and the most steps over which their length doubles.
const STEPS_PER_DOUBLING: [f32; 2] = [16.0, 256.0];
const MAX_SIDE: usize = 128;
pub const BASE_RESOLUTION: usize = 16;
const MAX_RESOLUTION: f32 = 16_384.0;
const MAX_LEVELS: usize = 16;
/// From one level of the hash grid to the next, unless that takes too many.
const LEVEL_GROWTH: f32 = 1.43;
/// The least and the greatest `log₂` of a level's rows.
const TABLE_SIZES: [u32; 2] = [12, 19];

/// The lengths of a march's steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stride {
    pub spacing: f32,
    pub growth: f32,
}

/// A field's own coordinates have the subject in `[-1, 1]³`. All but `centre` and `radius` are in those.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub centre: [f32; 3],
    pub radius: f32,
    /// From a usual camera to the subject.
    pub depth: f32,
    /// Nothing is nearer to a camera.
    pub near: f32,
    /// The optical depth over `depth` where the network gives 0.
    pub haze: f32,
    /// The colour behind everything, whatever background is asked for.
    pub backdrop: Option<[f32; 3]>,
    pub stride: Stride,
    /// The occupancy grids, and the cells along a side of each.
    pub scales: usize,
    pub side: usize,
    /// Those of the hash grid.
    pub levels: usize,
    pub level_growth: f32,
    pub log2_table_size: usize,
}

/// The middle of what the cameras look at, and half the width of a cube that holds it.
fn subject(capture: &Capture, depth: f32) -> (Vec3, f32) {
    let cameras = || capture.training.iter().map(|view| view.camera);
    let count = capture.training.len() as f32;
    let faced =
        || cameras().map(|camera| camera.position() + depth * camera.direction(camera.pinhole().principal).normalize());
    let centre = faced().sum::<Vec3>() / count;
    let mut distances: Vec<_> = faced().map(|point| (point - centre).abs().max_element()).collect();
    distances.sort_by(f32::total_cmp);
    let half_view = |pinhole: Pinhole| 0.5 * pinhole.width.max(pinhole.height) as f32 / focal(pinhole);
    let view = cameras().map(|camera| half_view(camera.pinhole())).sum::<f32>() / count;
    (centre, (depth * view.clamp(RADIUS[0], RADIUS[1])).max(distances[(FACING_SHARE * count) as usize]))
}

fn focal(pinhole: Pinhole) -> f32 {
    pinhole.focal.abs().max_element()
}

impl Design {
    /// The capture must have a view to train on.
    pub fn of(capture: &Capture) -> Self {
        let views = &capture.training;
        let unit = Placement::of(capture).unit;
        let (centre, radius) = subject(capture, unit);
        let depth = unit / radius;
        let furthest = views.iter().map(|view| view.camera.position().distance(centre) / radius).fold(0.0, f32::max);
        let backdrop = backdrop(views);
        let has_background = backdrop.is_none() && views.iter().any(|view| view.alpha.is_none());
        let reach = if has_background { (FAR * depth).max(2.0 * furthest) } else { furthest };

        let focal = views.iter().map(|view| focal(view.camera.pinhole())).sum::<f32>() / views.len() as f32;
        let per_doubling = (focal / STEP_PIXELS).clamp(STEPS_PER_DOUBLING[0], STEPS_PER_DOUBLING[1]);
        // The grid spans 4, and has two cells to a pixel at the subject.
        let range = (8.0 * focal / depth).clamp(2.0 * BASE_RESOLUTION as f32, MAX_RESOLUTION) / BASE_RESOLUTION as f32;
        let levels = (range.log(LEVEL_GROWTH).ceil() as usize + 1).clamp(2, MAX_LEVELS);
        let pixels = views.iter().map(|view| view.colors.len()).max().unwrap_or(1);
        Self {
            centre: centre.into(),
            radius,
            depth,
            near: NEAR * depth,
            haze: FIRST_HAZE,
            backdrop: backdrop.map(Vec3::into),
            // Steps first double at 1.4 times the depth, behind most of the subject.
            stride: Stride { spacing: 0.7 * depth / per_doubling, growth: 1.0 / per_doubling },
            scales: (reach.log2().ceil() as usize).min(MAX_SCALES - 1) + 1,
            side: (per_doubling as usize).next_power_of_two().min(MAX_SIDE),
            levels,
            level_growth: range.powf(1.0 / (levels - 1) as f32),
            log2_table_size: (pixels.next_power_of_two().ilog2() + 1).clamp(TABLE_SIZES[0], TABLE_SIZES[1]) as usize,
        }
    }

    /// From the scene's own coordinates.
    pub fn place(&self, point: Vec3) -> Vec3 {
        (point - Vec3::from(self.centre)) / self.radius
    }

    /// Back to them.
    pub fn restore(&self, point: Vec3) -> Vec3 {
        point * self.radius + Vec3::from(self.centre)
    }
}
