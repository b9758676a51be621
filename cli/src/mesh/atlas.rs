//! A mesh with its charts packed into a square texture.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use gradiance::{Triangle, Vec2, Vec3};

use super::charts::{Chart, charts};
use super::pieces::{Solid, corners};
use crate::fit::Checkpoint;

/// The texels on each side of a chart that are no other's.
const GUTTER: f32 = 2.0;

pub struct Atlas {
    pub solid: Solid,
    /// Of the vertices that are split along the seams.
    pub uvs: Vec<Vec2>,
    /// The solid's triangles, over those.
    pub corners: Vec<Triangle>,
    /// The solid's vertex for each of those.
    pub sources: Vec<i32>,
    /// The texture's side.
    pub size: usize,
}

/// The lowest corner of a chart, and its width and height.
fn bounds(chart: &Chart, solid: &Solid) -> [Vec2; 2] {
    let vertices = chart.triangles.iter().flat_map(|&row| corners(&solid.triangles[row]));
    let points = vertices.map(|vertex| chart.project(solid.positions[vertex]));
    let low = points.clone().fold(Vec2::MAX, Vec2::min);
    [low, points.fold(Vec2::MIN, Vec2::max) - low]
}

/// Where each box starts if all fit, with `scale` texels to a unit. Each goes as high as the ones before it let it.
fn pack(extents: &[Vec2], scale: f32, size: usize) -> Option<Vec<Vec2>> {
    let mut skyline = vec![0; size];
    let place = |&extent: &Vec2| {
        let [width, height] = (scale * extent + 2.0 * GUTTER).ceil().to_array().map(|texels| texels as usize);
        let steps = (0..=size.checked_sub(width)?).filter(|&left| left == 0 || skyline[left] != skyline[left - 1]);
        let (top, left) =
            steps.map(|left| (skyline[left..left + width].iter().copied().fold(0, usize::max), left)).min()?;
        skyline[left..left + width].fill(top + height);
        (top + height <= size).then_some(Vec2::new(left as f32, top as f32) + GUTTER)
    };
    extents.iter().map(place).collect()
}

impl Atlas {
    /// For a mesh in the unit ball whose edges are about `cell` long. The texture is enlarged if gutters would fill
    /// half of it.
    pub fn new(solid: Solid, cell: f32, mut size: usize) -> Self {
        let mut boxed = Vec::new();
        for mut chart in charts(&solid, cell) {
            let [_, extent] = bounds(&chart, &solid);
            if extent.y > extent.x {
                chart.turn();
            }
            boxed.push((bounds(&chart, &solid), chart));
        }
        boxed.sort_by(|([_, first], _), ([_, second], _)| second.y.total_cmp(&first.y));
        let extents = Vec::from_iter(boxed.iter().map(|([_, extent], _)| *extent));
        while size * size < 2 * boxed.len() * (2 * GUTTER as usize + 1).pow(2) {
            size *= 2;
        }
        let mut scale =
            size as f32 / extents.iter().map(|extent| extent.element_product()).sum::<f32>().sqrt().max(cell);
        let starts = loop {
            match pack(&extents, scale, size) {
                Some(starts) => break starts,
                None => scale *= 0.98,
            }
        };

        let mut atlas = Self { corners: solid.triangles.clone(), solid, uvs: Vec::new(), sources: Vec::new(), size };
        for (([low, _], chart), start) in boxed.iter().zip(starts) {
            let mut copies = HashMap::new();
            for &row in &chart.triangles {
                for corner in &mut atlas.corners[row].0 {
                    *corner = *copies.entry(*corner).or_insert_with(|| {
                        let point = chart.project(atlas.solid.positions[*corner as usize]);
                        atlas.uvs.push((start + scale * (point - *low)) / size as f32);
                        atlas.sources.push(*corner);
                        atlas.sources.len() as i32 - 1
                    });
                }
            }
        }
        atlas
    }

    pub fn keep(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put_array("atlas.positions", &self.solid.positions);
        checkpoint.put_array("atlas.triangles", &self.solid.triangles);
        checkpoint.put_array("atlas.uvs", &self.uvs);
        checkpoint.put_array("atlas.corners", &self.corners);
        checkpoint.put_array("atlas.sources", &self.sources);
        checkpoint.put_value("atlas", &[self.solid.positions.len(), self.corners.len(), self.uvs.len(), self.size])
    }

    pub fn restore(checkpoint: &Checkpoint) -> Result<Self> {
        let [vertices, triangles, split, size]: [usize; 4] = checkpoint.value("atlas")?;
        let sources: Vec<i32> = checkpoint.array("atlas.sources", split)?;
        ensure!(
            sources.iter().all(|&source| (source as usize) < vertices),
            "`atlas.sources` has an index out of range"
        );
        let positions = checkpoint.array::<Vec3>("atlas.positions", vertices)?;
        Ok(Self {
            solid: Solid { positions, triangles: checkpoint.array("atlas.triangles", triangles)? },
            uvs: checkpoint.array("atlas.uvs", split)?,
            corners: checkpoint.array("atlas.corners", triangles)?,
            sources,
            size,
        })
    }
}
