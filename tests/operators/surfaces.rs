//! Surfaces from distances, against what is known of their shapes.

use std::collections::HashSet;
use std::f32::consts::PI;
use std::sync::Arc;

use gradiance::autodiff::{Parameter, Var};
use gradiance::mesh::*;
use gradiance::{Device, Result, Triangle, Vec3};

use crate::support::{assert_refused, devices};

fn ring(point: Vec3) -> f32 {
    (point.truncate().length() - 0.6).hypot(point.z) - 0.3
}

fn march(device: &Device, grid: &TetrahedralGrid, distances: &[f32]) -> Result<MarchingTetrahedraOutputs> {
    let nodes = grid.positions.len();
    let tetrahedra = &Tetrahedra::new(device, &grid.tetrahedra, nodes)?;
    let positions = device.upload(&grid.positions, [nodes])?;
    let distances = device.upload(distances, [nodes])?;
    let inputs = MarchingTetrahedraInputs { positions: positions.view(), distances: distances.view(), tetrahedra };
    MarchingTetrahedra::new(inputs).forward()
}

#[test]
fn the_grid_fills_its_cube_with_right_handed_tetrahedra() -> Result<()> {
    let grid = TetrahedralGrid::new([3, 4, 5])?;
    assert_eq!([grid.positions[1], grid.positions[59]], [Vec3::new(-1.0, -1.0, -0.5), Vec3::ONE]);
    for corners in &grid.tetrahedra {
        let [a, b, c, d] = corners.map(|node| grid.positions[node as usize]);
        let volume = (b - a).cross(c - a).dot(d - a) / 6.0;
        approx::assert_relative_eq!(volume, 8.0 / 144.0, max_relative = 1e-5);
    }
    // Along the axes, across the faces and through the cells.
    let edges = (40 + 45 + 48) + (30 + 32 + 36) + 24;
    assert_eq!(Tetrahedra::new(&Device::cpu(), &grid.tetrahedra, 60)?.edges().shape()[..], [edges, 2]);
    Ok(())
}

#[test]
fn a_ring_is_closed_faces_outwards_and_has_one_hole() -> Result<()> {
    let grid = TetrahedralGrid::new([22, 20, 18])?;
    let distances = Vec::from_iter(grid.positions.iter().copied().map(ring));
    for device in devices() {
        let surface = march(device, &grid, &distances)?;
        let vertices = surface.vertices.to_vec()?;
        let triangles = surface.triangles.to_vec()?;
        let sides: HashSet<_> = triangles.iter().flat_map(|&Triangle([a, b, c])| [(a, b), (b, c), (c, a)]).collect();
        assert!(sides.len() == 3 * triangles.len() && sides.iter().all(|&(a, b)| sides.contains(&(b, a))));
        assert_eq!(vertices.len() + triangles.len(), sides.len() / 2);
        let corners = triangles.iter().map(|triangle| triangle.0.map(|index| vertices[index as usize]));
        let volume: f32 = corners.map(|[a, b, c]| a.cross(b).dot(c) / 6.0).sum();
        approx::assert_relative_eq!(volume, 2.0 * PI * PI * 0.6 * 0.09, max_relative = 0.03);
    }
    Ok(())
}

#[test]
fn the_size_of_the_distances_does_not_matter() -> Result<()> {
    let grid = TetrahedralGrid::new([2; 3])?;
    for device in devices() {
        for size in [1e-42, 1.0, f32::MAX] {
            let distances = Vec::from_iter(grid.positions.iter().map(|point| size * point.x));
            let vertices = march(device, &grid, &distances)?.vertices.to_vec()?;
            assert!(vertices.len() == 9 && vertices.iter().all(|vertex| vertex.x == 0.0), "{size}: {vertices:?}");
        }
    }
    Ok(())
}

#[test]
fn the_surface_and_its_penalty_are_on_the_tape() -> Result<()> {
    let grid = TetrahedralGrid::new([2; 3])?;
    for device in devices() {
        let tetrahedra = Arc::new(Tetrahedra::new(device, &grid.tetrahedra, 8)?);
        let positions = Var::from(device.upload(&grid.positions, [8])?);
        let distances = Parameter::new(device.upload(&Vec::from_iter(grid.positions.iter().map(|p| p.x)), [8])?);
        let surface = MarchingTetrahedra::of(&positions, &distances, &tetrahedra).run()?;
        let few = SignChangeLoss::of(&distances, &surface.edges).run()?.item()?;
        let all = SignChangeLoss::of(&distances, tetrahedra.edges().to_tensor()?).run()?.item()?;
        approx::assert_relative_eq!(few, 2.0 * 1.0_f32.exp().ln_1p(), max_relative = 1e-6);
        approx::assert_relative_eq!(few, all, max_relative = 1e-6);

        // Raising all distances moves each of the nine vertices as far against x.
        let gradients = surface.vertices.with_upstream(device.full(Vec3::X, [9])?)?.backward()?;
        approx::assert_relative_eq!(gradients.get(&distances)?.to_vec()?.iter().sum::<f32>(), -9.0);
    }
    Ok(())
}

#[test]
fn grids_past_the_limits_are_refused() {
    assert_refused(TetrahedralGrid::new([2, 1, 2]), &["`nodes`", "at least 2"]);
    assert_refused(TetrahedralGrid::new([usize::MAX; 3]), &["tetrahedra", "limit"]);
    assert_refused(Tetrahedra::new(&Device::cpu(), &[], 1 << 31), &["nodes", "limit"]);
}
