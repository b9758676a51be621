//! The mesh that a fit starts from: a cube blown up into a sphere, with a square chart for each face in one atlas.

use std::f32::consts::FRAC_PI_4;

use anyhow::Result;
use gradiance::mesh::weld;
use gradiance::{Triangle, Vec2, Vec3};
use gradiance_io::Picture;

/// Charts across and down the atlas.
pub const CHARTS: [usize; 2] = [3, 2];
/// The share of a chart's side that pads each of its edges, so that no lookup reaches a neighbour.
const GUTTER: f32 = 1.0 / 32.0;

pub struct Sphere {
    /// Quads along each edge of the cube.
    pub cells: usize,
    /// The unit direction of each welded vertex.
    pub directions: Vec<Vec3>,
    pub indices: Vec<Triangle>,
    /// For each grid point, face by face and row by row. `v` runs down the atlas.
    pub uvs: Vec<Vec2>,
    pub uv_indices: Vec<Triangle>,
    vertex_of_point: Vec<i32>,
}

/// The direction through a place on a face, from 0 to 1. Equal steps span equal angles.
fn direction(face: usize, place: Vec2) -> Vec3 {
    let axis = face / 2;
    let sign = [1.0, -1.0][face % 2];
    let slope = (2.0 * place - 1.0).map(|x| (FRAC_PI_4 * x).tan());
    (sign * (Vec3::AXES[axis] + slope.x * Vec3::AXES[(axis + 1) % 3]) + slope.y * Vec3::AXES[(axis + 2) % 3])
        .normalize()
}

fn grid_points(cells: usize) -> impl Iterator<Item = [usize; 3]> + Clone {
    let side = cells + 1;
    (0..6 * side * side).map(move |point| [point / (side * side), point / side % side, point % side])
}

fn point_at(cells: usize, [face, row, column]: [usize; 3]) -> usize {
    (face * (cells + 1) + row) * (cells + 1) + column
}

impl Sphere {
    pub fn new(cells: usize) -> Result<Self> {
        let places =
            grid_points(cells).map(|[face, row, column]| (face, Vec2::new(column as f32, row as f32) / cells as f32));
        let points: Vec<Vec3> = places.clone().map(|(face, place)| direction(face, place)).collect();
        let uv = |(face, place): (usize, Vec2)| {
            let chart = Vec2::new((face % CHARTS[0]) as f32, (face / CHARTS[0]) as f32);
            (chart + GUTTER + (1.0 - 2.0 * GUTTER) * place) / Vec2::from(CHARTS.map(|count| count as f32))
        };
        let quad = |[face, row, column]: [usize; 3]| {
            let [a, b, c, d] =
                [(0, 0), (0, 1), (1, 1), (1, 0)].map(|(i, j)| point_at(cells, [face, row + i, column + j]) as i32);
            [Triangle([a, b, c]), Triangle([a, c, d])]
        };
        let uv_indices: Vec<Triangle> = grid_points(cells - 1).flat_map(quad).collect();
        let welded = weld(&points, &uv_indices, 1e-5)?;
        Ok(Self {
            cells,
            directions: welded.positions,
            indices: welded.indices,
            uvs: places.map(uv).collect(),
            uv_indices,
            vertex_of_point: welded.remap,
        })
    }

    /// The sphere with every edge halved, and the two ends of the old edge that each of its vertices is the middle of.
    pub fn subdivided(&self) -> Result<(Self, [Vec<i32>; 2])> {
        let fine = Self::new(2 * self.cells)?;
        let ends = [0, 1].map(|round_up| {
            let mut ends = vec![0; fine.directions.len()];
            for ([face, row, column], &vertex) in grid_points(fine.cells).zip(&fine.vertex_of_point) {
                let coarse = point_at(self.cells, [face, (row + round_up) / 2, (column + round_up) / 2]);
                ends[vertex as usize] = self.vertex_of_point[coarse];
            }
            ends
        });
        Ok((fine, ends))
    }
}

/// An atlas with charts of `side` texels. `color` takes the direction that a texel stands for.
pub fn paint(side: usize, color: impl Fn(Vec3) -> Vec3) -> Picture {
    Picture::from_fn(CHARTS[0] * side, CHARTS[1] * side, |x, y| {
        let in_chart = (Vec2::new((x % side) as f32, (y % side) as f32) + 0.5) / side as f32;
        color(direction(y / side * CHARTS[0] + x / side, (in_chart - GUTTER) / (1.0 - 2.0 * GUTTER)))
    })
}
