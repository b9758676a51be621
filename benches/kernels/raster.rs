//! Rasterising and antialiasing the torus scenes.

use gradiance::raster::*;
use gradiance::{Grad, Result, Vec2, Vec4};

use crate::Bench;
use crate::inputs::bytes;
use crate::torus::{Torus, WORKLOADS, covered_normal};

pub fn run(bench: &Bench) -> Result<()> {
    for workload in WORKLOADS {
        if bench.wants(workload, &["rasterize", "antialias"]) {
            let torus = Torus::new(bench, workload)?;
            rasterize(bench, workload, &torus)?;
            antialias(bench, workload, &torus)?;
        }
    }
    for workload in ["torus10k", "torus1m"] {
        if bench.wants(workload, &["antialias_topology"]) {
            let torus = Torus::new(bench, workload)?;
            bench.row(workload, "antialias_topology", "fwd", 2 * bytes(torus.indices.view()), || topology(&torus))?;
        }
    }
    Ok(())
}

fn topology(torus: &Torus) -> Result<Topology> {
    Topology::new(torus.indices.view(), torus.positions.shape().count())
}

fn antialias(bench: &Bench, workload: &str, torus: &Torus) -> Result<()> {
    let shape = [&torus.shape[..], &[torus.channels]].concat();
    let (color, d_image) = (bench.uniform::<f32>(&shape, 0.0, 1.0)?, bench.normal::<f32>(&shape)?);
    let (seen, topology) = (torus.rasterize().forward()?, topology(torus)?);
    let (color, triangle, depth) = (color.view(), seen.triangle.view(), seen.depth.view());
    let (position, indices) = (torus.clip.view(), torus.indices.view());
    let op = Antialias::new(AntialiasInputs { color, triangle, depth, position, indices }).topology(&topology);
    let moved = 2 * bytes(color) + bytes(triangle) + bytes(depth) + bytes(position) + 2 * bytes(indices);
    bench.row(workload, "antialias", "fwd", moved, || op.forward_saving())?;

    let silhouettes = op.forward_saving()?.1;
    bench.row(workload, "antialias", "bwd", moved + bytes(color) + bytes(position), || {
        let (mut d_color, mut d_position) = (bench.fresh(&shape)?, bench.fresh(position.shape())?);
        let grads = AntialiasGrads::default().color(Grad::set(&mut d_color)).position(Grad::set(&mut d_position));
        op.saved(&silhouettes).backward(d_image.view(), grads)
    })
}

fn rasterize(bench: &Bench, workload: &str, torus: &Torus) -> Result<()> {
    let (op, clip) = (torus.rasterize(), torus.clip.view());
    let (mesh, pixels) = (bytes(clip) + bytes(torus.indices.view()), torus.shape.iter().product::<usize>());
    bench.row(workload, "rasterize", "fwd", mesh + 32 * pixels, || op.forward())?;

    let triangle = op.forward()?.triangle;
    let d_bary = covered_normal::<Vec2>(bench, triangle.view(), &[])?;
    let d_bary_da = covered_normal::<Vec4>(bench, triangle.view(), &[])?;
    bench.row(workload, "rasterize", "bwd", mesh + bytes(clip) + 28 * pixels, || {
        let mut d_clip = bench.fresh(clip.shape())?;
        op.saved_triangle(triangle.view()).backward(
            RasterizeUpstream::default().bary(d_bary.view()).bary_da(d_bary_da.view()),
            RasterizeGrads::default().position(Grad::set(&mut d_clip)),
        )
    })
}
