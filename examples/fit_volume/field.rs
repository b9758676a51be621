//! The radiance field: a density and a colour at each node of a grid.

use anyhow::Result;
use gradiance::camera::Camera;
use gradiance::volume::*;
use gradiance::{Device, Tensor, Vec3, View};

use crate::common::picture::Picture;

/// An untrained field is a haze, which stops about 1% of the light in each unit of `thickness`.
const BIAS: f32 = -4.6;
const CULL: f32 = 1e-4;
/// The alpha below which a node's surroundings are no longer sampled.
const EMPTY: f32 = 1e-3;
/// Units of `thickness` along the box's longest side. It is the same in every grid, so densities carry over.
const SIDE_THICKNESS: f32 = 64.0;

pub struct Field {
    pub density: Tensor<f32>,
    pub color: Tensor<Vec3>,
    occupancy: Tensor<u8>,
    bounds: Aabb,
}

/// Nodes along each axis, for cells that are near cubes.
fn grid_size(bounds: Aabb, longest: usize) -> [usize; 3] {
    let extent = bounds.max - bounds.min;
    (extent / extent.max_element() * longest as f32).to_array().map(|nodes| (nodes.round() as usize).max(2))
}

impl Field {
    pub fn new(device: &Device, bounds: Aabb, nodes: usize) -> Result<Self> {
        let size = grid_size(bounds, nodes);
        Ok(Self { density: device.zeros(size)?, color: device.zeros(size)?, occupancy: device.full(1, size)?, bounds })
    }

    /// Steps of half a cell along the longest side.
    fn steps(&self) -> f32 {
        2.0 * self.density.shape().iter().map(|&nodes| nodes - 1).max().unwrap_or(1) as f32
    }

    /// Moves to a grid with this many nodes along the longest side.
    pub fn refine(&mut self, nodes: usize) -> Result<()> {
        let size = grid_size(self.bounds, nodes);
        let grid = self.density.view().reshape([&self.density.shape()[..], &[1]].concat())?;
        self.density = ResampleGrid::new(ResampleGridInputs { grid, size }).forward()?.into_shape(size)?;
        self.color = ResampleGrid::new(ResampleGridInputs { grid: self.color.view(), size }).forward()?;
        self.update_occupancy()
    }

    pub fn update_occupancy(&mut self) -> Result<()> {
        let update = UpdateOccupancy::new(UpdateOccupancyInputs { density: self.density.view(), cull: EMPTY });
        self.occupancy = update.bias(BIAS).thickness(SIDE_THICKNESS / self.steps()).forward()?;
        Ok(())
    }

    pub fn renderer<'a>(&'a self, origins: View<'a, Vec3>, directions: View<'a, Vec3>) -> RenderRays<'a> {
        let density = self.density.view();
        let color = self.color.view();
        let bounds = self.bounds;
        let spacing = (bounds.max - bounds.min).max_element() / self.steps();
        let op = RenderRays::new(RenderRaysInputs { origins, directions, density, color, bounds, spacing });
        op.occupancy(self.occupancy.view()).bias(BIAS).thickness(SIDE_THICKNESS / self.steps()).cull(CULL)
    }

    /// What a camera sees, over white.
    pub fn picture(&self, camera: &Camera) -> Result<Picture> {
        let rays = camera.rays(self.density.device())?;
        let pinhole = camera.pinhole();
        let rgb = self.renderer(rays.origins.view(), rays.directions.view()).background(Vec3::ONE).forward()?.color;
        Picture::download(rgb.view().reshape([pinhole.height, pinhole.width])?)
    }
}
