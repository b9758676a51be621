//! Rasterising and antialiasing the torus scenes, alone and as the ends of a whole textured rendering.

use gradiance::raster::*;
use gradiance::sampling::*;
use gradiance::{Grad, Result, Vec2, Vec4, View};

use crate::Bench;
use crate::inputs::bytes;
use crate::torus::{Torus, WORKLOADS, covered_normal};

pub fn run(bench: &Bench) -> Result<()> {
    for workload in WORKLOADS {
        if bench
            .wants(workload, &["rasterize", "antialias", "antialias_edges", "chain", "chain_topology", "chain_apart"])
        {
            let torus = Torus::new(bench, workload)?;
            rasterize(bench, workload, &torus)?;
            antialias(bench, workload, &torus)?;
            chain(bench, workload, &torus)?;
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
    let color = bench.uniform::<f32>(&shape, 0.0, 1.0)?;
    let d_image = bench.normal::<f32>(&shape)?;
    let seen = torus.rasterize().forward()?;
    let topology = topology(torus)?;
    let color = color.view();
    let triangle = seen.triangle.view();
    let depth = seen.depth.view();
    let positions = torus.clip.view();
    let indices = torus.indices.view();
    let op = Antialias::new(AntialiasInputs { color, triangle, depth, positions, indices }).topology(&topology);
    let moved = 2 * bytes(color) + bytes(triangle) + bytes(depth) + bytes(positions) + 2 * bytes(indices);
    bench.row(workload, "antialias", "fwd", moved, || op.forward_saving())?;

    let silhouettes = op.forward_saving()?.1;
    bench.row(workload, "antialias", "bwd", moved + bytes(color) + bytes(positions), || {
        let mut d_color = bench.fresh(&shape)?;
        let mut d_positions = bench.fresh(positions.shape())?;
        let grads = AntialiasGrads::default().color(Grad::set(&mut d_color)).positions(Grad::set(&mut d_positions));
        op.saved_silhouettes(&silhouettes).backward(d_image.view(), grads)
    })?;

    let neighbors = TriangleNeighbors::new(indices, topology.vertices())?;
    let op = AntialiasEdges::new(AntialiasInputs { color, triangle, depth, positions, indices }).neighbors(&neighbors);
    bench.row(workload, "antialias_edges", "fwd", moved, || op.forward_saving())?;

    let boundaries = op.forward_saving()?.1;
    bench.row(workload, "antialias_edges", "bwd", moved + bytes(color) + bytes(positions), || {
        let mut d_color = bench.fresh(&shape)?;
        let mut d_positions = bench.fresh(positions.shape())?;
        let grads = AntialiasEdgesGrads::default().color(Grad::set(&mut d_color));
        op.saved_boundaries(&boundaries).backward(d_image.view(), grads.positions(Grad::set(&mut d_positions)))
    })
}

fn rasterize(bench: &Bench, workload: &str, torus: &Torus) -> Result<()> {
    let (op, clip) = (torus.rasterize(), torus.clip.view());
    let mesh = bytes(clip) + bytes(torus.indices.view());
    let pixels = torus.shape.iter().product::<usize>();
    bench.row(workload, "rasterize", "fwd", mesh + 32 * pixels, || op.forward())?;

    let triangle = op.forward()?.triangle;
    let d_bary = covered_normal::<Vec2>(bench, triangle.view(), &[])?;
    let d_bary_da = covered_normal::<Vec4>(bench, triangle.view(), &[])?;
    bench.row(workload, "rasterize", "bwd", mesh + bytes(clip) + 28 * pixels, || {
        let mut d_clip = bench.fresh(clip.shape())?;
        op.saved_triangle(triangle.view()).backward(
            RasterizeUpstream::default().bary(d_bary.view()).bary_da(d_bary_da.view()),
            RasterizeGrads::default().positions(Grad::set(&mut d_clip)),
        )
    })
}

/// Renders the textured torus and, given the gradient of the image, finds those of the positions and the texture.
fn render(
    bench: &Bench,
    torus: &Torus,
    topology: &Topology,
    texture: View<'_, f32>,
    d_image: Option<View<'_, f32>>,
) -> Result<()> {
    let (positions, indices, [_, height, width]) = (torus.clip.view(), torus.indices.view(), torus.shape);
    let (uvs, uv_indices) = (torus.uv.view(), torus.uv_indices.view());
    let mips = TextureMips::new(TextureMipsInputs { texture }).forward()?;
    let draw =
        RenderTextured::new(RenderTexturedInputs { positions, indices, uvs, uv_indices, texture, height, width })
            .levels(Levels::Prebuilt(&mips));
    let seen = draw.forward()?;
    let (color, triangle, depth) = (seen.color.view(), seen.triangle.view(), seen.depth.view());
    let antialias = Antialias::new(AntialiasInputs { color, triangle, depth, positions, indices }).topology(topology);
    let (_image, silhouettes) = antialias.forward_saving()?;
    let Some(d_image) = d_image else { return Ok(()) };

    let (mut d_color, mut d_positions) = (bench.fresh(color.shape())?, bench.fresh(positions.shape())?);
    let grads = AntialiasGrads::default().color(Grad::set(&mut d_color)).positions(Grad::set(&mut d_positions));
    antialias.saved_silhouettes(&silhouettes).backward(d_image, grads)?;
    let mut d_texture = bench.fresh(texture.shape())?;
    draw.saved_triangle(triangle).backward(
        RenderTexturedUpstream::default().color(d_color.view()),
        RenderTexturedGrads::default().texture(Grad::set(&mut d_texture)).positions(Grad::add(&mut d_positions)),
    )
}

/// The same through nvdiffrast's four calls.
fn render_apart(
    bench: &Bench,
    torus: &Torus,
    topology: &Topology,
    texture: View<'_, f32>,
    d_image: Option<View<'_, f32>>,
) -> Result<()> {
    let positions = torus.clip.view();
    let indices = torus.indices.view();
    let pixels = torus.shape;
    let seen = torus.rasterize().forward()?;
    let triangle = seen.triangle.view();
    let depth = seen.depth.view();
    let bary = seen.bary.view();
    let attributes = torus.uv.view();
    let uv_indices = torus.uv_indices.view();
    let interpolate = Interpolate::new(InterpolateInputs { attributes, indices: uv_indices, triangle, bary })
        .bary_da(seen.bary_da.view())
        .derivatives(&[0, 1]);
    let uv = interpolate.forward()?;
    let mips = TextureMips::new(TextureMipsInputs { texture }).forward()?;
    let lookup = Texture::new(TextureInputs { texture, uv: uv.value.view() })
        .uv_da(uv.value_da.view().elements()?)
        .filter(Filter::LinearMipmapLinear)
        .levels(Levels::Prebuilt(&mips));
    let color = lookup.forward()?;
    let antialias =
        Antialias::new(AntialiasInputs { color: color.view(), triangle, depth, positions, indices }).topology(topology);
    let (_image, silhouettes) = antialias.forward_saving()?;
    let Some(d_image) = d_image else { return Ok(()) };

    let mut d_color = bench.fresh(color.shape())?;
    let mut d_positions = bench.fresh(positions.shape())?;
    let grads = AntialiasGrads::default().color(Grad::set(&mut d_color)).positions(Grad::set(&mut d_positions));
    antialias.saved_silhouettes(&silhouettes).backward(d_image, grads)?;
    let mut d_texture = bench.fresh(texture.shape())?;
    let mut d_uv = bench.fresh(pixels)?;
    let mut d_uv_da = bench.fresh(pixels)?;
    let grads = TextureGrads::default().texture(Grad::set(&mut d_texture));
    lookup.backward(d_color.view(), grads.uv(Grad::set(&mut d_uv)).uv_da(Grad::set(&mut d_uv_da)))?;
    let mut d_bary = bench.fresh(pixels)?;
    let mut d_bary_da = bench.fresh(pixels)?;
    interpolate.backward(
        InterpolateUpstream::default().value(d_uv.view()).value_da(d_uv_da.view().scalars()?),
        InterpolateGrads::default().bary(Grad::set(&mut d_bary)).bary_da(Grad::set(&mut d_bary_da)),
    )?;
    torus.rasterize().saved_triangle(triangle).backward(
        RasterizeUpstream::default().bary(d_bary.view()).bary_da(d_bary_da.view()),
        RasterizeGrads::default().positions(Grad::add(&mut d_positions)),
    )
}

fn chain(bench: &Bench, workload: &str, torus: &Torus) -> Result<()> {
    let texture = bench.uniform::<f32>(&[1, torus.texture_size, torus.texture_size, torus.channels], 0.0, 1.0)?;
    let d_image = covered_normal::<f32>(bench, torus.rasterize().forward()?.triangle.view(), &[torus.channels])?;
    let texture = texture.view();
    let d_image = d_image.view();
    let ready = topology(torus)?;
    let with_gradients = bytes(torus.clip.view()) + bytes(texture) + bytes(d_image);
    let forward = with_gradients + 2 * bytes(torus.indices.view()) + bytes(torus.uv.view());
    bench.row(workload, "chain", "fwd", forward, || render(bench, torus, &ready, texture, None))?;
    let both = forward + with_gradients;
    bench.row(workload, "chain", "fwd+bwd", both, || render(bench, torus, &ready, texture, Some(d_image)))?;
    bench.row(workload, "chain_apart", "fwd", forward, || render_apart(bench, torus, &ready, texture, None))?;
    bench
        .row(workload, "chain_apart", "fwd+bwd", both, || render_apart(bench, torus, &ready, texture, Some(d_image)))?;
    bench.row(workload, "chain_topology", "fwd+bwd", both, || {
        render(bench, torus, &topology(torus)?, texture, Some(d_image))
    })
}
