//! The radiance field: a density and a colour at each node of a grid.

use anyhow::Result;
use gradiance::autodiff::{Parameter, Var};
use gradiance::camera::Camera;
use gradiance::volume::{Aabb, RenderRays, ResampleGrid, UpdateOccupancy};
use gradiance::{Device, Vec3};
use gradiance_io::Picture;

/// An untrained field is a haze, which stops about 1% of the light in each unit of `thickness`.
const BIAS: f32 = -4.6;
const CULL: f32 = 1e-4;
/// The alpha below which a node's surroundings are no longer sampled.
const EMPTY: f32 = 1e-3;
/// Units of `thickness` along the box's longest side. It is the same in every grid, so densities carry over.
const SIDE_THICKNESS: f32 = 64.0;

pub struct Field {
    pub density: Parameter<f32>,
    pub color: Parameter<Vec3>,
    occupancy: Var<u8>,
    size: [usize; 3],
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
        Ok(Self {
            density: Parameter::new(device.zeros(size)?),
            color: Parameter::new(device.zeros(size)?),
            occupancy: device.full(1, size)?.into(),
            size,
            bounds,
        })
    }

    /// Steps of half a cell along the longest side.
    fn steps(&self) -> f32 {
        2.0 * self.size.iter().map(|&nodes| nodes - 1).max().unwrap_or(1) as f32
    }

    /// Moves to a grid with this many nodes along the longest side.
    pub fn refine(&mut self, nodes: usize) -> Result<()> {
        let one_channel = self.density.detach().reshape([&self.size[..], &[1]].concat());
        self.size = grid_size(self.bounds, nodes);
        let density = ResampleGrid::of(one_channel, self.size).run()?.into_tensor()?;
        self.density = Parameter::new(density.into_shape(self.size)?);
        self.color = Parameter::new(ResampleGrid::of(self.color.detach(), self.size).run()?.into_tensor()?);
        self.update_occupancy()
    }

    pub fn update_occupancy(&mut self) -> Result<()> {
        let update = UpdateOccupancy::of(self.density.detach(), EMPTY);
        self.occupancy = update.bias(BIAS).thickness(SIDE_THICKNESS / self.steps()).run()?;
        Ok(())
    }

    /// The colour of each ray.
    pub fn render(&self, origins: Var<Vec3>, directions: Var<Vec3>, background: Vec3) -> Result<Var<Vec3>> {
        let spacing = (self.bounds.max - self.bounds.min).max_element() / self.steps();
        let rays = RenderRays::of(origins, directions, &self.density, &self.color, self.bounds, spacing)
            .occupancy(&self.occupancy)
            .bias(BIAS)
            .thickness(SIDE_THICKNESS / self.steps())
            .cull(CULL)
            .background(background);
        Ok(rays.run()?.color)
    }

    /// What a camera sees, over white.
    pub fn picture(&self, camera: &Camera) -> Result<Picture> {
        let rays = camera.rays(&self.density.device()?)?;
        let pinhole = camera.pinhole();
        let rgb = self.render(rays.origins.into(), rays.directions.into(), Vec3::ONE)?;
        Ok(Picture::of(&rgb.reshape([pinhole.height, pinhole.width]))?)
    }
}
