//! A mesh with its charts packed into a square texture.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use gradiance::{Triangle, Vec2};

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

    /// But for its positions and its size, which are those of the parameters `positions` and `base_color`.
    pub fn keep(&self, checkpoint: &mut Checkpoint) {
        checkpoint.put_list("atlas.triangles", &self.solid.triangles);
        checkpoint.put_list("atlas.uvs", &self.uvs);
        checkpoint.put_list("atlas.corners", &self.corners);
        checkpoint.put_list("atlas.sources", &self.sources);
    }

    pub fn restore(checkpoint: &Checkpoint) -> Result<Self> {
        let solid = Solid { positions: checkpoint.list("positions")?, triangles: checkpoint.list("atlas.triangles")? };
        let uvs: Vec<Vec2> = checkpoint.list("atlas.uvs")?;
        let corners: Vec<Triangle> = checkpoint.array("atlas.corners", &[solid.triangles.len()])?;
        let sources: Vec<i32> = checkpoint.array("atlas.sources", &[uvs.len()])?;
        let is_in_range = sources.iter().all(|&source| (source as usize) < solid.positions.len())
            && corners.iter().flat_map(|triangle| triangle.0).all(|corner| (corner as usize) < uvs.len());
        ensure!(is_in_range, "its atlas has an index out of range");
        let [_, size, width] = checkpoint.sizes("base_color")?;
        ensure!(size == width && size > 1, "`base_color` is {width} × {size}, expected a square");
        Ok(Self { solid, uvs, corners, sources, size })
    }
}
