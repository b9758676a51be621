//! Rasterising and antialiasing the torus scenes.

use gradiance::raster::*;
use gradiance::{Grad, Result, Vec2, Vec4};

use crate::Bench;
use crate::inputs::bytes;
use crate::torus::{Torus, WORKLOADS, covered_normal};

pub fn run(bench: &Bench) -> Result<()> {
    for workload in WORKLOADS {
        if bench.wants(workload, &["rasterize"]) {
            rasterize(bench, workload, &Torus::new(bench, workload)?)?;
        }
    }
    Ok(())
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
