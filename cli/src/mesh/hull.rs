//! The visual hull: what lies within the subject's outline in every picture.

use anyhow::{Result, bail, ensure};
use gradiance::Vec3;
use gradiance::camera::Camera;
use gradiance_io::Ball;
use rayon::prelude::*;

use super::silhouette::Silhouette;
use super::studio::placed_camera;
use crate::fit::{Capture, Placement, Projector};

/// With this many views, the one that cuts deepest is ignored, since masks have flaws.
const VIEWS_TO_SPARE_ONE: usize = 24;
/// The search for the hull's box takes this many points along each side, in each of its rounds.
const SEARCH_SIDE: usize = 40;
const SEARCH_ROUNDS: usize = 4;

pub struct Hull {
    views: Vec<(Camera, Silhouette)>,
}

impl Hull {
    pub fn of(capture: &Capture) -> Result<Self> {
        let photographs = capture.training.iter().chain(&capture.held_out);
        if let Some(plain) = photographs.clone().find(|view| view.alpha.is_none() && view.mask.is_none()) {
            bail!(
                "a mesh needs masks that part the subject from its background, and `{}` has none: give pictures with a \
                 transparent background, or masks that are white on the subject and black elsewhere, as masks/NAME.png \
                 in a COLMAP capture or as each frame's `mask_path` in transforms.json",
                plain.name
            );
        }
        let views: Vec<_> =
            capture.training.par_iter().filter_map(|view| Some((view.camera, Silhouette::of(view)?))).collect();
        ensure!(!views.is_empty(), "no picture shows the subject: they are all transparent or masked");
        Ok(Self { views })
    }

    /// About the signed distance to the hull of each point, in the units of `ball`, and at most `cap`.
    pub fn distances(&self, ball: &Ball, points: &[Vec3], cap: f32) -> Result<Vec<f32>> {
        let mut views = Vec::new();
        for (camera, silhouette) in &self.views {
            views.push((
                Projector::new(&placed_camera(ball, camera)?),
                camera.pinhole().focal.abs().max_element(),
                silhouette,
            ));
        }
        let rank = usize::from(views.len() >= VIEWS_TO_SPARE_ONE);
        let distance = |&point: &Vec3| {
            let mut largest = [f32::MIN; 2];
            let mut witnesses = 0;
            for (projector, focal, silhouette) in &views {
                let Some((pixel, depth)) = projector.locate(point) else { continue };
                let Some(pixels) = silhouette.distance(pixel) else { continue };
                let distance = pixels * depth / focal;
                largest = [largest[0].max(distance), largest[1].max(largest[0].min(distance))];
                witnesses += 1;
                if largest[rank] >= cap {
                    break;
                }
            }
            // What few cameras see is not what they were aimed at.
            if 4 * witnesses < views.len() { cap } else { largest[rank].min(cap) }
        };
        Ok(points.par_iter().map(distance).collect())
    }

    /// A box around the hull, with a margin: its ball, and half its sides within that.
    pub fn bounds(&self, placement: &Placement) -> Result<(Ball, Vec3)> {
        let centre = placement.centre.to_array().map(f64::from);
        let mut ball = Ball { center: centre, radius: f64::from(placement.unit * (placement.radius + 1.5)) };
        let mut half = Vec3::ONE;
        for _ in 0..SEARCH_ROUNDS {
            let step = 2.0 * half / SEARCH_SIDE as f32;
            let place = |index: usize| {
                [index / SEARCH_SIDE / SEARCH_SIDE, index / SEARCH_SIDE, index]
                    .map(|steps| (steps % SEARCH_SIDE) as f32)
            };
            let points =
                Vec::from_iter((0..SEARCH_SIDE.pow(3)).map(|index| (Vec3::from(place(index)) + 0.5) * step - half));
            // Any cell that the hull reaches has its centre this near.
            let reach = 0.55 * step.length();
            let distances = self.distances(&ball, &points, reach)?;
            let near =
                points.iter().zip(distances).filter(|&(_, distance)| distance < reach).map(|(&point, _)| [point; 2]);
            let Some([low, high]) = near.reduce(|[low, high], [point, _]| [low.min(point), high.max(point)]) else {
                bail!("no place lies within the subject's outline in all pictures: the poses do not fit the masks");
            };
            half = 0.5 * (high - low + step);
            // As coarse as the cameras, so that a checkpoint keeps it exactly.
            let rounded = |length: f64| f64::from(length as f32);
            let radius = rounded(ball.radius * f64::from(half.length()));
            ball = Ball { center: ball.restore(low.midpoint(high)).map(rounded), radius };
            half = half.normalize();
        }
        Ok((ball, half))
    }
}
