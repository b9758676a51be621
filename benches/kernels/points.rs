//! Spheres of points: each step alone, and the whole chain.
//!
//! The compositors' rows store `[C, P]` features, `[N, K, H, W]` slots and `[N, C, H, W]` images, as PyTorch3D does,
//! and pass permuted views. Those of a `_last` workload, and the chains, keep channels and slots last.

use gradiance::points::*;
use gradiance::{Element, Grad, Result, Tensor, Vec3, View, ViewMut};

use crate::Bench;
use crate::inputs::{bytes, normal3};

/// How a tensor lies in memory: the permutations from the compositors' axes to the stored ones, and back.
#[derive(Clone, Copy)]
struct Order {
    stored: &'static [usize],
    shown: &'static [usize],
}

impl Order {
    /// Those of the features, and of the slots and images.
    const LISTS_FIRST: [Self; 2] =
        [Self { stored: &[1, 0], shown: &[1, 0] }, Self { stored: &[0, 3, 1, 2], shown: &[0, 2, 3, 1] }];
    const LISTS_LAST: [Self; 2] =
        [Self { stored: &[0, 1], shown: &[0, 1] }, Self { stored: &[0, 1, 2, 3], shown: &[0, 1, 2, 3] }];

    fn store<T: Element>(self, view: View<'_, T>) -> Result<Tensor<T>> {
        view.permute(self.stored)?.to_tensor()
    }

    fn fresh(self, bench: &Bench, like: View<'_, f32>) -> Result<Tensor<f32>> {
        bench.fresh(like.permute(self.stored)?.shape())
    }
}

struct Compositor {
    name: &'static str,
    forward_into: fn(CompositeInputs<'_, f32>, ViewMut<'_, f32>) -> Result<()>,
    backward: fn(CompositeInputs<'_, f32>, View<'_, f32>, CompositeGrads<'_, f32>) -> Result<()>,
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
        let points = self.points.view();
        let radius = self.radius.view();
        let offsets = self.offsets.view();
        RasterizePoints::new(RasterizePointsInputs { points, radius, offsets, height: self.side, width: self.side })
            .points_per_pixel(self.slots)
    }

    fn fade<'a>(&'a self, slots: &'a RasterizePointsOutputs) -> DiscAlphas<'a> {
        DiscAlphas::new(DiscAlphasInputs {
            indices: slots.indices.view(),
            dist_sq: slots.dist_sq.view(),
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

    fn time_steps(&self, bench: &Bench, workload: &str, slots: &RasterizePointsOutputs) -> Result<()> {
        self.time_forward(bench, workload)?;
        let shape = slots.indices.shape();
        let list_bytes = bytes(slots.indices.view());
        let d_depth = bench.normal::<f32>(&shape)?;
        let d_dist_sq = bench.normal::<f32>(&shape)?;
        bench.row(workload, "rasterize_points", "bwd", 2 * bytes(self.points.view()) + 3 * list_bytes, || {
            let mut d_points = bench.fresh(self.points.shape())?;
            let upstream = RasterizePointsUpstream::default().depth(d_depth.view()).dist_sq(d_dist_sq.view());
            let grads = RasterizePointsGrads::default().points(Grad::set(&mut d_points));
            self.rasterizer().saved_indices(slots.indices.view()).backward(upstream, grads)
        })?;
        let moved = bytes(self.radius.view()) + 3 * list_bytes;
        bench.row(workload, "disc_alphas", "fwd", moved, || self.fade(slots).forward())?;
        bench.row(workload, "disc_alphas", "bwd", moved, || {
            let mut d_dist_sq = bench.fresh(shape)?;
            self.fade(slots).backward(d_depth.view(), DiscAlphasGrads::default().dist_sq(Grad::set(&mut d_dist_sq)))
        })
    }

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
                let inputs = CompositeInputs { features, alphas: alphas.view(), indices: slots.indices.view() };
                let mut image = bench.fresh(d_image.shape())?;
                (compositor.forward_into)(inputs, image.view_mut())?;

                let mut d_features = bench.fresh(features.shape())?;
                let mut d_points = bench.fresh(self.points.shape())?;
                let mut d_alphas = bench.fresh(alphas.shape())?;
                let mut d_dist_sq = bench.fresh(alphas.shape())?;
                let grads =
                    CompositeGrads::default().features(Grad::set(&mut d_features)).alphas(Grad::set(&mut d_alphas));
                (compositor.backward)(inputs, d_image, grads)?;
                self.fade(&slots)
                    .backward(d_alphas.view(), DiscAlphasGrads::default().dist_sq(Grad::set(&mut d_dist_sq)))?;
                let upstream = RasterizePointsUpstream::default().dist_sq(d_dist_sq.view());
                let grads = RasterizePointsGrads::default().points(Grad::set(&mut d_points));
                self.rasterizer().saved_indices(slots.indices.view()).backward(upstream, grads)
            })
        })
    }
}

/// Inputs and results all lie in the given orders.
fn time_compositors(
    bench: &Bench,
    workload: &str,
    [table, lists]: [Order; 2],
    CompositeInputs { features, alphas, indices }: CompositeInputs<'_, f32>,
    d_image: View<'_, f32>,
) -> Result<()> {
    let stored = (table.store(features)?, lists.store(alphas)?, lists.store(indices)?, lists.store(d_image)?);
    let features = stored.0.view().permute(table.shown)?;
    let alphas = stored.1.view().permute(lists.shown)?;
    let indices = stored.2.view().permute(lists.shown)?;
    let d_image = stored.3.view().permute(lists.shown)?;
    let inputs = CompositeInputs { features, alphas, indices };
    let moved = bytes(features) + 2 * bytes(alphas) + bytes(d_image);
    for compositor in &COMPOSITORS {
        bench.row(workload, compositor.name, "fwd", moved, || {
            (compositor.forward_into)(inputs, lists.fresh(bench, d_image)?.view_mut().permute(lists.shown)?)
        })?;
        bench.row(workload, compositor.name, "bwd", moved + bytes(features) + bytes(alphas), || {
            let mut d_features = table.fresh(bench, features)?;
            let mut d_alphas = lists.fresh(bench, alphas)?;
            let grads = CompositeGrads::default()
                .features(Grad::set(d_features.view_mut().permute(table.shown)?))
                .alphas(Grad::set(d_alphas.view_mut().permute(lists.shown)?));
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
    let steps = ["rasterize_points", "disc_alphas"];
    let blends = COMPOSITORS.map(|compositor| compositor.name);
    let workloads = [
        ("sphere_c3", bench.scaled(8, 2), 200_000, 512, 8, 0.006, 3),
        ("sphere_c32", bench.scaled(8, 2), 200_000, 512, 8, 0.006, 32),
        ("large_c4", bench.scaled(4, 1), 1_000_000, 1024, 16, 0.004, 4),
        ("single_c3", 1, 200_000, 512, 8, 0.006, 3),
        ("single_c32", 1, 200_000, 512, 8, 0.006, 32),
    ];
    for (workload, images, count, side, slots, radius, channels) in workloads {
        let last_workload = format!("{workload}_last");
        if !bench.wants(workload, &[&steps[..], &blends, &chains].concat()) && !bench.wants(&last_workload, &blends) {
            continue;
        }
        let scene = Scene::spheres(bench, images, count, side, slots, radius)?;
        let slots = scene.rasterizer().forward()?;
        // These do not depend on the channels.
        if channels < 32 && bench.wants(workload, &steps) {
            scene.time_steps(bench, workload, &slots)?;
        }
        let alphas = scene.fade(&slots).forward()?;
        let features = bench.uniform(&[images * count, channels], 0.0, 1.0)?;
        let d_image = bench.normal(&[images, side, side, channels])?;
        let inputs =
            CompositeInputs { features: features.view(), alphas: alphas.view(), indices: slots.indices.view() };
        time_compositors(bench, workload, Order::LISTS_FIRST, inputs, d_image.view())?;
        time_compositors(bench, &last_workload, Order::LISTS_LAST, inputs, d_image.view())?;
        scene.time_chains(bench, workload, features.view(), d_image.view())?;
    }
    time_extremes(bench)
}
