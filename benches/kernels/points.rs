//! Spheres of points: each step alone, and the whole chain.
//!
//! The compositors' rows have dense `[C, P]` features and `[N, K, H, W]` slots. Those of a `_last` workload, and the
//! chains, keep channels and slots last instead, and pass permuted views.

use gradiance::points::*;
use gradiance::{Grad, Result, Tensor, Vec3, View, ViewMut};

use crate::Bench;
use crate::inputs::{bytes, normal3};

const LISTS_SECOND: [usize; 4] = [0, 3, 1, 2];
const LISTS_LAST: [usize; 4] = [0, 2, 3, 1];

struct Compositor {
    name: &'static str,
    forward_into: fn(CompositeInputs<'_>, ViewMut<'_, f32>) -> Result<()>,
    backward: fn(CompositeInputs<'_>, View<'_, f32>, CompositeGrads<'_>) -> Result<()>,
}

macro_rules! compositors {
    ($($name:literal: $operator:ident),*) => {
        [$(Compositor {
            name: $name,
            forward_into: |inputs, image| $operator::new(inputs).forward_into(image),
            backward: |inputs, upstream, grads| $operator::new(inputs).backward(upstream, grads),
        }),*]
    };
}

const COMPOSITORS: [Compositor; 3] =
    compositors!["weighted_sum": WeightedSum, "norm_weighted_sum": NormWeightedSum, "alpha_composite": AlphaComposite];

fn chain_name(compositor: &Compositor) -> String {
    format!("rasterize_points+{}", compositor.name)
}

struct Scene {
    points: Tensor<Vec3>,
    radius: Tensor<f32>,
    offsets: Tensor<i32>,
    side: usize,
    slots: usize,
}

impl Scene {
    fn spheres(bench: &Bench, images: usize, count: usize, side: usize, slots: usize, radius: f32) -> Result<Self> {
        let points = bench.generate(&[images * count], |rng, _| {
            let unit = normal3(rng).normalize();
            (2.5 * unit.truncate() / (3.0 + unit.z)).extend(3.0 + unit.z)
        })?;
        let offsets = bench.generate(&[images + 1], |_, image| (image * count) as i32)?;
        Ok(Self { radius: bench.device.full(radius, points.shape())?, points, offsets, side, slots })
    }

    fn rasterizer(&self) -> RasterizePoints<'_> {
        let (points, radius, offsets) = (self.points.view(), self.radius.view(), self.offsets.view());
        RasterizePoints::new(RasterizePointsInputs { points, radius, offsets, height: self.side, width: self.side })
            .points_per_pixel(self.slots)
    }

    fn fade<'a>(&'a self, slots: &'a PointSlots) -> DiscAlphas<'a> {
        DiscAlphas::new(DiscAlphasInputs {
            idx: slots.idx.view(),
            dists: slots.dists.view(),
            radius: self.radius.view(),
        })
    }

    fn bytes(&self) -> usize {
        bytes(self.points.view()) + bytes(self.radius.view()) + bytes(self.offsets.view())
    }

    fn time_forward(&self, bench: &Bench, workload: &str) -> Result<()> {
        let slots = (self.offsets.shape()[0] - 1) * self.side * self.side * self.slots;
        bench.row(workload, "rasterize_points", "fwd", self.bytes() + 12 * slots, || self.rasterizer().forward())
    }

    fn time_steps(&self, bench: &Bench, workload: &str, slots: &PointSlots) -> Result<()> {
        self.time_forward(bench, workload)?;
        let (shape, list_bytes) = (slots.idx.shape(), bytes(slots.idx.view()));
        let (d_zbuf, d_dists) = (bench.normal::<f32>(&shape)?, bench.normal::<f32>(&shape)?);
        bench.row(workload, "rasterize_points", "bwd", 2 * bytes(self.points.view()) + 3 * list_bytes, || {
            let mut d_points = bench.fresh(self.points.shape())?;
            let upstream = RasterizePointsUpstream::default().zbuf(d_zbuf.view()).dists(d_dists.view());
            let grads = RasterizePointsGrads::default().points(Grad::set(&mut d_points));
            self.rasterizer().backward(slots.idx.view(), upstream, grads)
        })?;
        let moved = bytes(self.radius.view()) + 3 * list_bytes;
        bench.row(workload, "disc_alphas", "fwd", moved, || self.fade(slots).forward())?;
        bench.row(workload, "disc_alphas", "bwd", moved, || {
            let mut d_dists = bench.fresh(shape)?;
            self.fade(slots).backward(d_zbuf.view(), DiscAlphasGrads::default().dists(Grad::set(&mut d_dists)))
        })
    }

    /// `features` and `d_image` have their channels last.
    fn time_chains(
        &self,
        bench: &Bench,
        workload: &str,
        features: View<'_, f32>,
        d_image: View<'_, f32>,
    ) -> Result<()> {
        let moved = 2 * self.bytes() + bytes(self.points.view()) + 3 * bytes(features) + 2 * bytes(d_image);
        COMPOSITORS.iter().try_for_each(|compositor| {
            bench.row(workload, &chain_name(compositor), "fwd+bwd", moved, || {
                let slots = self.rasterizer().forward()?;
                let alphas = self.fade(&slots).forward()?;
                let inputs = lists_second(features, alphas.view(), slots.idx.view())?;
                let mut image = bench.fresh(d_image.shape())?;
                (compositor.forward_into)(inputs, image.view_mut().permute(LISTS_SECOND)?)?;

                let (mut d_features, mut d_points) =
                    (bench.fresh(features.shape())?, bench.fresh(self.points.shape())?);
                let (mut d_alphas, mut d_dists) = (bench.fresh(alphas.shape())?, bench.fresh(alphas.shape())?);
                (compositor.backward)(
                    inputs,
                    d_image.permute(LISTS_SECOND)?,
                    grads_second(&mut d_features, &mut d_alphas)?,
                )?;
                self.fade(&slots)
                    .backward(d_alphas.view(), DiscAlphasGrads::default().dists(Grad::set(&mut d_dists)))?;
                let upstream = RasterizePointsUpstream::default().dists(d_dists.view());
                let grads = RasterizePointsGrads::default().points(Grad::set(&mut d_points));
                self.rasterizer().backward(slots.idx.view(), upstream, grads)
            })
        })
    }
}

fn lists_second<'a>(features: View<'a, f32>, alphas: View<'a, f32>, idx: View<'a, i32>) -> Result<CompositeInputs<'a>> {
    let features = features.permute([1, 0])?;
    Ok(CompositeInputs { features, alphas: alphas.permute(LISTS_SECOND)?, indices: idx.permute(LISTS_SECOND)? })
}

fn grads_second<'a>(features: &'a mut Tensor<f32>, alphas: &'a mut Tensor<f32>) -> Result<CompositeGrads<'a>> {
    let (features, alphas) = (features.view_mut().permute([1, 0])?, alphas.view_mut().permute(LISTS_SECOND)?);
    Ok(CompositeGrads::default().features(Grad::set(features)).alphas(Grad::set(alphas)))
}

/// The results are laid out as the inputs are.
fn time_compositors(bench: &Bench, workload: &str, inputs: CompositeInputs<'_>, d_image: View<'_, f32>) -> Result<()> {
    let CompositeInputs { features, alphas, .. } = inputs;
    let (moved, lists_last) = (bytes(features) + 2 * bytes(alphas) + bytes(d_image), !alphas.is_contiguous());
    for compositor in &COMPOSITORS {
        bench.row(workload, compositor.name, "fwd", moved, || {
            let [stored, shown] = if lists_last { [LISTS_LAST, LISTS_SECOND] } else { [[0, 1, 2, 3]; 2] };
            (compositor.forward_into)(inputs, bench.fresh(d_image.permute(stored)?.shape())?.view_mut().permute(shown)?)
        })?;
        bench.row(workload, compositor.name, "bwd", moved + bytes(features) + bytes(alphas), || {
            if lists_last {
                let mut d_features = bench.fresh(features.permute([1, 0])?.shape())?;
                let mut d_alphas = bench.fresh(alphas.permute(LISTS_LAST)?.shape())?;
                return (compositor.backward)(inputs, d_image, grads_second(&mut d_features, &mut d_alphas)?);
            }
            let (mut d_features, mut d_alphas) = (bench.fresh(features.shape())?, bench.fresh(alphas.shape())?);
            let grads = CompositeGrads::default().features(Grad::set(&mut d_features)).alphas(Grad::set(&mut d_alphas));
            (compositor.backward)(inputs, d_image, grads)
        })?;
    }
    Ok(())
}

/// Scenes that would defeat a rasteriser with bins of a fixed size, and the growth with the number of points.
fn time_extremes(bench: &Bench) -> Result<()> {
    let million = 1_000_000;
    for (workload, count, radius) in
        [("single_x10", 2 * million, 0.006), ("one_pixel", million, 0.002), ("vast_discs", 5, 9.0)]
    {
        if bench.wants(workload, &["rasterize_points"]) {
            let mut scene = Scene::spheres(bench, 1, count, 512, 8, radius)?;
            if workload == "one_pixel" {
                scene.points.view_mut().scalars()?.slice(1, ..2)?.fill(1.0 / 512.0)?;
            }
            scene.time_forward(bench, workload)?;
        }
    }
    Ok(())
}

pub fn run(bench: &Bench) -> Result<()> {
    let chains = COMPOSITORS.each_ref().map(chain_name);
    let chains = chains.each_ref().map(String::as_str);
    let (steps, blends) = (["rasterize_points", "disc_alphas"], COMPOSITORS.map(|compositor| compositor.name));
    let workloads = [
        ("sphere_c3", bench.scaled(8, 2), 200_000, 512, 8, 0.006, 3),
        ("sphere_c32", bench.scaled(8, 2), 200_000, 512, 8, 0.006, 32),
        ("large_c4", bench.scaled(4, 1), 1_000_000, 1024, 16, 0.004, 4),
        ("single_c3", 1, 200_000, 512, 8, 0.006, 3),
        ("single_c32", 1, 200_000, 512, 8, 0.006, 32),
    ];
    for (workload, images, count, side, slots, radius, channels) in workloads {
        let permuted_workload = format!("{workload}_last");
        if !bench.wants(workload, &[&steps[..], &blends, &chains].concat()) && !bench.wants(&permuted_workload, &blends)
        {
            continue;
        }
        let scene = Scene::spheres(bench, images, count, side, slots, radius)?;
        let slots = scene.rasterizer().forward()?;
        // These do not depend on the channels.
        if channels < 32 && bench.wants(workload, &steps) {
            scene.time_steps(bench, workload, &slots)?;
        }
        let (alphas, features) = (scene.fade(&slots).forward()?, bench.uniform(&[images * count, channels], 0.0, 1.0)?);
        let d_image = bench.normal(&[images, side, side, channels])?;
        let permuted = lists_second(features.view(), alphas.view(), slots.idx.view())?;
        let d_permuted = d_image.view().permute(LISTS_SECOND)?;

        let dense = (permuted.features.to_tensor()?, permuted.alphas.to_tensor()?, permuted.indices.to_tensor()?);
        let inputs = CompositeInputs { features: dense.0.view(), alphas: dense.1.view(), indices: dense.2.view() };
        time_compositors(bench, workload, inputs, d_permuted.to_tensor()?.view())?;
        time_compositors(bench, &permuted_workload, permuted, d_permuted)?;
        scene.time_chains(bench, workload, features.view(), d_image.view())?;
    }
    time_extremes(bench)
}
