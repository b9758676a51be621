//! Marching tetrahedra and its regulariser, on a smooth solid and on noise.

use gradiance::mesh::*;
use gradiance::{Grad, Result, Vec3};

use crate::Bench;
use crate::inputs::bytes;
use crate::optim::solid_distance;

pub fn run(bench: &Bench) -> Result<()> {
    ["tets-solid", "tets-noise"].into_iter().try_for_each(|workload| surface(bench, workload))
}

fn surface(bench: &Bench, workload: &str) -> Result<()> {
    if !bench.wants(workload, &["marching_tetrahedra", "sign_change_loss"]) {
        return Ok(());
    }
    const SIDE: usize = 65;
    let is_noise = workload == "tets-noise";
    let grid = TetrahedralGrid::new([SIDE; 3])?;
    let nodes = [grid.positions.len()];
    let tetrahedra = &Tetrahedra::new(&bench.device, &grid.tetrahedra, nodes[0])?;
    let positions = bench.device.upload(&grid.positions, nodes)?;
    let distances =
        bench.generate(&nodes, |rng, node| if is_noise { rng.f32() - 0.1 } else { solid_distance(SIDE, node) })?;
    let positions = positions.view();
    let distances = distances.view();

    let op = MarchingTetrahedra::new(MarchingTetrahedraInputs { positions, distances, tetrahedra });
    let surface = op.forward()?;
    let upstream = bench.normal::<Vec3>(&surface.vertices.shape())?;
    let per_vertex = bytes(surface.vertices.view()) + bytes(surface.edges.view());
    let moved = size_of_val(&grid.tetrahedra[..]) + bytes(distances) + per_vertex + bytes(surface.triangles.view());
    bench.row(workload, "marching_tetrahedra", "fwd", moved, || op.forward())?;
    bench.row(workload, "marching_tetrahedra", "bwd", per_vertex + bytes(positions) + bytes(distances), || {
        let mut d_positions = bench.fresh(nodes)?;
        let mut d_distances = bench.fresh(nodes)?;
        let grads = MarchingTetrahedraGrads::default().positions(Grad::set(&mut d_positions));
        op.saved_edges(surface.edges.view()).backward(upstream.view(), grads.distances(Grad::set(&mut d_distances)))
    })?;
    if !is_noise {
        return Ok(());
    }

    let op = SignChangeLoss::new(SignChangeLossInputs { distances, edges: tetrahedra.edges() });
    let one = bench.device.full(1.0, [1])?;
    let read = bytes(tetrahedra.edges()) + bytes(distances);
    bench.row(workload, "sign_change_loss", "fwd", read, || op.forward())?;
    bench.row(workload, "sign_change_loss", "bwd", read + bytes(distances), || {
        op.backward(one.view(), SignChangeLossGrads::default().distances(Grad::set(&mut bench.fresh(nodes)?)))
    })
}
