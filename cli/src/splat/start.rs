//! Points to start from, for a capture that has too few.
//!
//! Each lies on the ray through a random pixel, at the depth where the nearest other cameras best agree with its colour.

use fastrand::Rng;
use gradiance::camera::Pinhole;
use gradiance::{Vec2, Vec3};
use gradiance_io::Photograph;
use rayon::prelude::*;
use rstar::RTree;
use rstar::primitives::GeomWithData;

use crate::fit::{Capture, Placement, Projector, shows_backdrop};

/// Fewer sparse points than this are added to.
const ENOUGH: usize = 100;
const PIXELS_PER_POINT: usize = 4;
const POINTS: [usize; 2] = [500, 50_000];
/// The depths that are tried, in the scene's units, and how many.
const DEPTHS: ([f32; 2], usize) = ([0.25, 4.0], 64);
const NEIGHBOURS: usize = 6;
/// The most that one view's disagreement counts, since the point may be hidden there. So does a view that lacks it.
const MAX_DISAGREEMENT: f32 = 0.25;

/// Positions in the scene's own coordinates, and their colours: at most `cap`.
pub(super) fn points(
    capture: &Capture,
    placement: &Placement,
    backdrop: Option<Vec3>,
    cap: usize,
    seed: u64,
) -> Vec<(Vec3, Vec3)> {
    let mut rng = Rng::with_seed(seed);
    let mut points: Vec<_> =
        capture.points.positions.iter().copied().zip(capture.points.colors.iter().copied()).collect();
    if points.len() < ENOUGH {
        let views = &capture.training;
        let wanted = (views[0].colors.len() / PIXELS_PER_POINT).clamp(POINTS[0], POINTS[1]);
        let rngs: Vec<Rng> = views.iter().map(|_| rng.fork()).collect();
        let share = |view: usize| wanted * (view + 1) / views.len() - wanted * view / views.len();
        let eye = |view: usize| placement.place(views[view].camera.position()).to_array();
        let eyes = RTree::bulk_load((0..views.len()).map(|view| GeomWithData::new(eye(view), view)).collect());
        let guess = |(own, rng): (usize, Rng)| {
            let nearest = eyes.nearest_neighbor_iter(eye(own)).filter(|other| other.data != own).take(NEIGHBOURS);
            guessed(&views[own], nearest.map(|other| &views[other.data]), share(own), placement.unit, backdrop, rng)
        };
        points.par_extend(rngs.into_par_iter().enumerate().flat_map_iter(guess));
    }
    if points.is_empty() && backdrop.is_some() {
        return self::points(capture, placement, None, cap, seed);
    }
    if points.len() > cap {
        rng.shuffle(&mut points);
        points.truncate(cap);
    }
    points
}

fn guessed<'a>(
    own: &Photograph,
    others: impl Iterator<Item = &'a Photograph>,
    count: usize,
    unit: f32,
    backdrop: Option<Vec3>,
    mut rng: Rng,
) -> Vec<(Vec3, Vec3)> {
    let Photograph { camera, alpha, mask, .. } = own;
    let others: Vec<_> = others.map(|view| (view, Projector::new(&view.camera))).collect();

    let Pinhole { width, height, principal, .. } = camera.pinhole();
    let color_of = |pixel: usize| own.pixel_over(Vec3::ZERO, pixel % width, pixel / width);
    let shows_subject = |&pixel: &usize| {
        [alpha, mask].into_iter().flatten().all(|plane| plane[pixel] > 127)
            && !shows_backdrop(backdrop, color_of(pixel))
    };
    let pixels = std::iter::repeat_with(|| rng.usize(..width * height)).take(20 * count).filter(shows_subject);
    let pixels: Vec<usize> = pixels.take(count).collect();
    let ([near, far], tries) = DEPTHS;
    let point = |pixel: usize| {
        let color = color_of(pixel);
        let through = Vec2::new((pixel % width) as f32, (pixel / width) as f32) + 0.5;
        let ray = unit * camera.direction(through) / camera.direction(principal).length();
        let disagreement = |point: Vec3| {
            let in_view = |(view, projector): &(&Photograph, Projector)| {
                let seen =
                    projector.project(point).map(|(column, row, _)| view.pixel_over(Vec3::splat(-1.0), column, row));
                seen.map_or(MAX_DISAGREEMENT, |seen| seen.distance(color).min(MAX_DISAGREEMENT))
            };
            others.iter().map(in_view).sum::<f32>()
        };
        let jitter = rng.f32();
        let candidates = (0..tries).map(|index| {
            let depth = near * (far / near).powf((index as f32 + jitter) / tries as f32);
            let point = camera.position() + depth * ray;
            // Where all depths agree, as on a blank wall, the usual one wins.
            (disagreement(point) + 0.05 * depth.ln().abs(), point)
        });
        Some((candidates.min_by(|a, b| a.0.total_cmp(&b.0))?.1, color))
    };
    pixels.into_iter().filter_map(point).collect()
}
