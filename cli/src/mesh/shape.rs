//! The first stage: a surface of any topology, from signed distances on a grid of tetrahedra.

use std::sync::Arc;

use anyhow::{Result, ensure};
use gradiance::arithmetic::{Loss, Penalty};
use gradiance::autodiff::{Adam, Objective, Parameter, Var, Vars};
use gradiance::mesh::{MarchingTetrahedra, MarchingTetrahedraOutputs, SignChangeLoss, Tetrahedra, TetrahedralGrid};
use gradiance::volume::ResampleGrid;
use gradiance::{Device, Triangle, Vec3};
use gradiance_io::Ball;

use super::hull::Hull;
use super::paint::Paint;
use super::recipe::{Recipe, group, light_group};
use super::studio::{Geometry, Light, Studio, Surface, Visibility, upload};
use super::views::Batch;
use crate::fit::{Checkpoint, Parameters};

/// The hull's distances end here, in cells.
const FURTHEST: f32 = 8.0;
/// The distance of the grid's outermost nodes, in cells. No step gets them inside, so the surface stays closed.
const WALL: f32 = 1e4;
/// How far a node may move along each axis, in cells. No tetrahedron turns over within it.
const MAX_OFFSET: f32 = 0.14;
/// The shape waits for this share of the stage, since paint and light that are wrong would mislead it.
const WARM_UP: f32 = 0.15;
// The weights of the regularisers.
const SIGN_CHANGES: f32 = 1e-4;
const SMOOTH_NORMALS: f32 = 0.15;
const SMOOTH_COLOR: f32 = 0.03;
const SMOOTH_FINISH: f32 = 0.03;

pub struct Shape {
    /// The side of a cell.
    pub cell: f32,
    nodes: Var<Vec3>,
    tetrahedra: Arc<Tetrahedra>,
    /// `[X, Y, Z, 1]`, in cells.
    hull: Var<f32>,
    /// What is added to it, at every fourth node, every second and every one. Only the nodes beside the surface get a
    /// gradient, and the coarse grids take those around them along.
    changes: [Parameter<f32>; 3],
    offsets: Parameter<Vec3>,
    pub paint: Paint,
}

/// A box of cubic cells around the origin.
struct Lattice {
    cells: [usize; 3],
    cell: f32,
    grid: TetrahedralGrid,
    nodes: Vec<Vec3>,
}

impl Lattice {
    fn new(cells: [usize; 3], cell: f32) -> Result<Self> {
        let grid = TetrahedralGrid::new(cells.map(|count| count + 1))?;
        let reach = 0.5 * cell * Vec3::from(cells.map(|count| count as f32));
        Ok(Self { cells, cell, nodes: grid.positions.iter().map(|&node| reach * node).collect(), grid })
    }
}

/// The mean penalty on the change in `values` along a side of each triangle.
fn roughness(values: &Var<Vec3>, triangles: &Var<Triangle>, penalty: Penalty, weight: f32) -> Result<Objective> {
    let [from, to] = [0, 1].map(|corner| values.gather(triangles.scalars().index(1, corner)));
    Ok(Loss::of(from, to).penalty(penalty).loss(weight)?)
}

impl Shape {
    /// Starts as the hull, in a box of these `half` sides within `ball`.
    pub fn new(device: &Device, hull: &Hull, ball: &Ball, half: Vec3, recipe: &Recipe) -> Result<Self> {
        let cell = 2.0 * half.max_element() / recipe.cells as f32;
        // With a cell to spare on each side.
        let cells = half.to_array().map(|half| ((2.0 * half / cell).round() as usize + 2).next_multiple_of(4));
        let lattice = Lattice::new(cells, cell)?;
        let mut distances = hull.distances(ball, &lattice.nodes, FURTHEST * cell)?;
        // A subject with no inside, such as a sheet, would fall between the nodes.
        let swelling = if distances.iter().all(|&distance| distance > -cell) { 0.5 } else { 0.0 };
        for (distance, node) in distances.iter_mut().zip(&lattice.grid.positions) {
            *distance =
                if node.abs().max_element() == 1.0 { WALL } else { (*distance / cell - swelling).max(-FURTHEST) };
        }
        ensure!(
            distances.iter().any(|&distance| distance <= 0.0),
            "no node of the grid lies within the subject's outline in all pictures: the poses do not fit the masks, or the \
             subject is too thin for a grid of {} cells",
            recipe.cells
        );
        Self::on(device, lattice, &distances, recipe.seed)
    }

    /// As it was before its first step.
    pub fn restore(device: &Device, checkpoint: &Checkpoint, cell: f32) -> Result<Self> {
        let [x, y, z] = checkpoint.sizes("hull")?;
        let distances = checkpoint.array("hull", &[x, y, z, 1])?;
        ensure!(!distances.is_empty(), "`hull` is empty");
        Self::on(device, Lattice::new([x - 1, y - 1, z - 1], cell)?, &distances, 0)
    }

    /// What [`restore`](Self::restore) reads.
    pub fn keep(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put_tensor("hull", self.hull.read()?.view())
    }

    fn on(
        device: &Device,
        Lattice { cells, cell, grid, nodes }: Lattice,
        distances: &[f32],
        seed: u64,
    ) -> Result<Self> {
        let shape = |stride: usize| [cells[0] / stride + 1, cells[1] / stride + 1, cells[2] / stride + 1, 1];
        let [coarse, middle, fine] = [4, 2, 1].map(|stride| device.zeros(shape(stride)).map(Parameter::new));
        Ok(Self {
            cell,
            nodes: upload(device, &nodes)?,
            tetrahedra: Tetrahedra::new(device, &grid.tetrahedra, nodes.len())?.into(),
            hull: device.upload(distances, shape(1))?.into(),
            changes: [coarse?, middle?, fine?],
            offsets: Parameter::new(device.zeros([nodes.len()])?),
            paint: Paint::new(device, cell, seed)?,
        })
    }

    pub fn parameters(&self) -> Parameters<'_> {
        let Self { changes: [coarse, middle, fine], offsets, paint, .. } = self;
        vec![
            ("coarse", coarse),
            ("middle", middle),
            ("fine", fine),
            ("offsets", offsets),
            ("table", &paint.table),
            ("weights", &paint.weights),
        ]
    }

    pub fn optimiser(&self, light: &Parameter<Vec3>, steps: u64) -> gradiance::Result<Adam> {
        let Self { changes: [coarse, middle, fine], offsets, paint, cell, .. } = self;
        // In cells. A longer run needs less haste, and gathers less noise without it.
        let rate = |first: f32| [first, 0.1 * first].map(|rate| rate * (400.0 / steps.max(400) as f32).sqrt());
        Adam::new([
            group(rate(0.15), steps, WARM_UP).with(coarse),
            group(rate(0.04), steps, WARM_UP).with(middle),
            group(rate(0.01), steps, WARM_UP).with(fine),
            group(rate(0.005 * cell), steps, WARM_UP).with(offsets).clamp(-MAX_OFFSET * cell, MAX_OFFSET * cell),
            group([0.01, 0.003], steps, 0.05).with(&paint.table).skip_zero(true),
            group([0.01, 0.003], steps, 0.05).with(&paint.weights),
            light_group(light, rate(0.06), steps),
        ])
    }

    /// `[V]`, in cells.
    fn distances(&self) -> Result<Var<f32>> {
        let mut sum = Var::from(&self.changes[0]);
        for finer in &self.changes[1..] {
            let shape = finer.shape()?;
            sum = ResampleGrid::of(sum, [shape[0], shape[1], shape[2]]).run()? + finer;
        }
        Ok((sum + &self.hull).reshape(self.nodes.shape()?))
    }

    fn march(&self, distances: &Var<f32>) -> Result<Vars<MarchingTetrahedraOutputs>> {
        let surface = MarchingTetrahedra::of(&self.nodes + &self.offsets, distances, &self.tetrahedra).run()?;
        ensure!(
            surface.triangles.shape()?[0] > 0,
            "the surface has vanished: the poses may not fit the masks, or the subject be too thin for the grid"
        );
        Ok(surface)
    }

    pub fn geometry(&self) -> Result<Geometry> {
        let surface = self.march(&self.distances()?)?;
        Ok(Geometry::new(surface.vertices.detach(), surface.triangles)?)
    }

    /// The loss on a batch, the regularisers, and the number of triangles. It waits for the device once, for that number.
    pub fn losses(&self, studio: &Studio, batch: &Batch, light: &Light) -> Result<(Var<f32>, Objective, usize)> {
        let distances = self.distances()?;
        let surface = self.march(&distances)?;
        let geometry = &Geometry::new(surface.vertices, surface.triangles)?;
        let triangles = &geometry.triangles;
        // There is a vertex to every few pixels, so the field is read there, and not at each pixel of each view.
        let [base_color, finish] = self.paint.at(&geometry.positions.detach())?;
        let normals = geometry.smooth_normals()?;
        let regularisers = SignChangeLoss::of(&distances, &surface.edges).loss(SIGN_CHANGES)?
            + roughness(&normals, triangles, Penalty::L2, SMOOTH_NORMALS)?
            + roughness(&base_color, triangles, Penalty::L1, SMOOTH_COLOR)?
            + roughness(&finish, triangles, Penalty::L1, SMOOTH_FINISH)?;

        let visibility = &Visibility::new(geometry, &batch.shots)?;
        let [normal, base_color, finish] =
            [normals, base_color, finish].map(|values| visibility.interpolate(&values, triangles));
        let surface = Surface { normal: normal?, base_color: base_color?, finish: finish? };
        Ok((batch.loss(studio.shade(visibility, surface, light)?)?, regularisers, triangles.shape()?[0]))
    }
}
