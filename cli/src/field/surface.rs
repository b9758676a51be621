//! A coloured mesh of the subject, fused from what the field shows the training cameras.
//!
//! A level of the density would also give the surfaces that the field makes up where no camera sees. So each node of a
//! lattice takes its mean distance from the rendered surface instead: Curless and Levoy, "A Volumetric Method for
//! Building Complex Models from Range Images", SIGGRAPH 1996.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use gradiance::camera::{Camera, Convention, Pinhole};
use gradiance::mesh::{MarchingTetrahedra, MarchingTetrahedraInputs, Tetrahedra, TetrahedralGrid};
use gradiance::{Device, Triangle, Vec3};
use gradiance_io::{ColoredMesh, Photograph};
use rayon::prelude::*;

use super::design::Design;
use super::trace::Tracer;
use crate::fit::Projector;

const MAX_VIEWS: usize = 48;
/// Distances are cut off at this many cells. What lies further behind a surface is hidden.
const BAND: f32 = 3.0;

/// A training view, with the distances that the field gives its pixels at a smaller size.
struct RangeImage<'a> {
    photograph: &'a Photograph,
    full: Projector,
    small: Projector,
    width: usize,
    distances: Vec<f32>,
}

impl<'a> RangeImage<'a> {
    fn new(tracer: Tracer<'_>, photograph: &'a Photograph, longest: usize) -> Result<Self> {
        let camera = &photograph.camera;
        let pinhole @ Pinhole { width, height, .. } = camera.pinhole();
        let [width, height] = [width, height].map(|side| (side * longest).div_ceil(width.max(height)).min(side));
        let small =
            Camera::from_pose(camera.pose(Convention::OpenCv), Convention::OpenCv, pinhole.resized(width, height))?;
        let distances = tracer.distances(&small)?;
        Ok(Self { photograph, full: Projector::new(camera), small: Projector::new(&small), width, distances })
    }

    /// How far in front of the surface a point of the scene is, in the field's units, if it is in view and not masked.
    fn clearance(&self, point: Vec3, design: &Design) -> Option<f32> {
        let (column, row, _) = self.small.project(point)?;
        if let Some(mask) = &self.photograph.mask {
            let (column, row, _) = self.full.project(point)?;
            (mask[row * self.photograph.camera.pinhole().width + column] != 0).then_some(())?;
        }
        Some(
            self.distances[row * self.width + column]
                - point.distance(self.photograph.camera.position()) / design.radius,
        )
    }
}

/// Nodes that span the subject's cube, with `z` changing fastest.
struct Lattice<'a> {
    design: &'a Design,
    side: usize,
    images: Vec<RangeImage<'a>>,
}

impl Lattice<'_> {
    fn cell_width(&self) -> f32 {
        2.0 / (self.side - 1) as f32
    }

    fn place(&self, node: usize) -> [usize; 3] {
        [node / self.side / self.side, node / self.side % self.side, node % self.side]
    }

    /// In the scene's own coordinates.
    fn position(&self, node: usize) -> Vec3 {
        self.design.restore(Vec3::from(self.place(node).map(|steps| steps as f32)) * self.cell_width() - 1.0)
    }

    /// NaN unless two views see the point, since one alone does not fix a depth.
    fn distance(&self, point: Vec3) -> f32 {
        let band = BAND * self.cell_width();
        let seen =
            self.images.iter().filter_map(|image| image.clearance(point, self.design)).filter(|&gap| gap > -band);
        let (sum, count) = seen.fold((0.0, 0), |(sum, count), gap| (sum + gap.min(band), count + 1));
        if count >= self.images.len().min(2) { sum / count as f32 } else { f32::NAN }
    }

    /// The mean over the photographs, weighed towards those whose surface is nearest.
    fn color(&self, point: Vec3) -> Vec3 {
        let seen = self.images.iter().filter_map(|image| {
            let cells = image.clearance(point, self.design)? / self.cell_width();
            let (column, row, _) = image.full.project(point)?;
            Some(image.photograph.pixel_over(Vec3::splat(0.5), column, row).extend(1.0) / (1.0 + cells.powi(4)))
        });
        let sum: gradiance::Vec4 = seen.sum();
        if sum.w > 0.0 { sum.truncate() / sum.w } else { Vec3::splat(0.5) }
    }

    /// Only the cells that the surface crosses get tetrahedra, since all of them would take gigabytes.
    fn surface(&self) -> Result<(Vec<Vec3>, Vec<Triangle>)> {
        let side = self.side;
        let distances: Vec<f32> =
            (0..side.pow(3)).into_par_iter().map(|node| self.distance(self.position(node))).collect();
        let corner =
            |cell: usize, corner: usize| cell + ((corner >> 2) * side + (corner >> 1 & 1)) * side + (corner & 1);
        let is_crossed = |&cell: &usize| {
            let any = |test: fn(f32) -> bool| (0..8).any(|number| test(distances[corner(cell, number)]));
            self.place(cell).iter().all(|&steps| steps + 1 < side) && any(|gap| gap > 0.0) && any(|gap| gap <= 0.0)
        };
        let cells: Vec<usize> = (0..distances.len()).into_par_iter().filter(is_crossed).collect();

        let pattern = TetrahedralGrid::new([2; 3])?.tetrahedra;
        let mut nodes = Vec::new();
        let mut numbers = HashMap::new();
        let mut tetrahedra = Vec::new();
        for cell in cells {
            let corners: [i32; 8] = std::array::from_fn(|number| {
                *numbers.entry(corner(cell, number)).or_insert_with_key(|&node| {
                    nodes.push(node);
                    nodes.len() as i32 - 1
                })
            });
            tetrahedra.extend(pattern.iter().map(|tetrahedron| tetrahedron.map(|number| corners[number as usize])));
        }
        let cpu = Device::cpu();
        let positions = cpu.upload(&Vec::from_iter(nodes.iter().map(|&node| self.position(node))), [nodes.len()])?;
        let distances = cpu.upload(&Vec::from_iter(nodes.iter().map(|&node| distances[node])), [nodes.len()])?;
        let tetrahedra = &Tetrahedra::new(&cpu, &tetrahedra, nodes.len())?;
        let inputs = MarchingTetrahedraInputs { positions: positions.view(), distances: distances.view(), tetrahedra };
        let surface = MarchingTetrahedra::new(inputs).forward()?;
        Ok((surface.vertices.to_vec()?, surface.triangles.to_vec()?))
    }
}

/// Writes it as PLY, in the scene's own coordinates, and gives the number of triangles.
pub fn save_surface(tracer: Tracer<'_>, views: &[Photograph], path: &Path) -> Result<usize> {
    let side = tracer.design.side * 3 / 2;
    let views = views.iter().step_by(views.len().div_ceil(MAX_VIEWS));
    let images = views.map(|view| RangeImage::new(tracer, view, side)).collect::<Result<_>>()?;
    let lattice = Lattice { design: tracer.design, side, images };
    let (positions, triangles) = lattice.surface()?;
    let colors: Vec<Vec3> = positions.par_iter().map(|&position| lattice.color(position)).collect();
    ColoredMesh { positions: &positions, colors: &colors, triangles: &triangles }.save(path)?;
    Ok(triangles.len())
}
