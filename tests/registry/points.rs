use gradiance::points::*;
use gradiance::{Element, Result, Shape, View, ViewMut};

use crate::support::{Array, Gen, Operator, Problem, Run};
use crate::{forward_all, given, wanted};

fn rasterize(run: &Run) -> Result<()> {
    let op = RasterizePoints::new(RasterizePointsInputs {
        points: run.input("points")?,
        radius: run.input("radius")?,
        offsets: run.input("offsets")?,
        height: run.param("height"),
        width: run.param("width"),
    })
    .points_per_pixel(run.param("points_per_pixel"));
    let slots = forward_all!(run, op, RasterizePointsTargets: indices as idx, depth as zbuf, dist_sq as dists);
    let upstream = given!(run, RasterizePointsUpstream: depth as zbuf, dist_sq as dists);
    let op = op.saved_indices(run.uses_targets().then(|| slots.indices.view()));
    op.backward(upstream, wanted!(run, RasterizePointsGrads: points))
}

fn clouds(random: &mut Gen) -> Problem {
    let (images, height, width) = (random.size(3), random.length(30), random.length(45));
    let (slots, per_image) = (random.size(36), random.length(200));
    let (count, largest) = (images * per_image, random.pick(&[0.3, 1.0, 3.0]));
    let mut offsets: Vec<_> = (0..=images).map(|_| random.rng.i32(0..=count as i32)).collect();
    offsets.sort();
    (offsets[0], offsets[images]) = (0, count as i32);
    Problem::default()
        .input("points", random.vectors(&[count], |random| random.near(gradiance::Vec3::Z, 1.2)))
        .input("radius", random.uniform(&[count], -0.01, largest))
        .input("offsets", Array::new(&[images + 1], offsets))
        .param("height", height)
        .param("width", width)
        .param("points_per_pixel", slots)
}

fn layers(random: &mut Gen) -> Problem {
    let [images, slots, height, width] = random.pick(&[[2, 8, 9, 40], [2, 36, 3, 20]]);
    let slots = [random.size(images), random.size(slots), random.size(height), random.length(width)];
    let most_channels = random.pick(&[4, 37]);
    let [channels, points] = [random.size(most_channels), random.length(300)];
    Problem::default()
        .input("features", random.uniform(&[channels, points], -1.0, 2.0))
        .input("alphas", random.uniform(&slots, random.unless_sweeping(0.05, 0.7), 1.1))
        .input("indices", random.indices(&slots, -1 - points as i32 / 2..points as i32 + 1))
}

fn discs(random: &mut Gen) -> Problem {
    let (shape, points) = ([random.size(7), random.length(500)], random.length(50));
    Problem::default()
        .input("idx", random.indices(&shape, -1..points as i32 + 1))
        .input("dists", random.uniform(&shape, 0.0, 1.0))
        .input("radius", random.uniform(&[points], 0.5, 1.5))
}

/// The recorded cases are `[C, P]` and `[N, K or C, H, W]`, and stay so in memory. A spoilt tensor has another rank.
fn lists_last(shape: Shape) -> Vec<usize> {
    match shape.rank() {
        2 => vec![1, 0],
        4 => vec![0, 2, 3, 1],
        rank => (0..rank).collect(),
    }
}

fn shown<T: Element>(view: View<'_, T>) -> Result<View<'_, T>> {
    view.permute(lists_last(view.shape()))
}

fn shown_mut(view: ViewMut<'_, f32>) -> Result<ViewMut<'_, f32>> {
    let axes = lists_last(view.shape());
    view.permute(axes)
}

macro_rules! compositor {
    ($name:literal, $operator:ty) => {{
        fn run(run: &Run) -> Result<()> {
            let (features, alphas) = (shown(run.input("features")?)?, shown(run.input("alphas")?)?);
            let op = <$operator>::new(CompositeInputs { features, alphas, indices: shown(run.input("indices")?)? });
            run.output("image", op.forward()?.view().permute([0, 3, 1, 2])?)?;
            op.forward_into(shown_mut(run.target("image")?)?)?;
            let grad = |name| run.wants_grad(name).then(|| run.rearranged_grad(name, shown_mut)).transpose();
            let grads = CompositeGrads::default().features(grad("features")?).alphas(grad("alphas")?);
            op.backward(shown(run.upstream("image")?)?, grads)
        }
        Operator::new($name, run, layers)
    }};
}

operators! {
    rasterize_points = Operator::new("rasterize_points", rasterize, clouds);
    disc_alphas = Operator::new(
        "disc_alphas",
        both_passes!(DiscAlphas, DiscAlphasInputs { indices as idx, dist_sq as dists, radius },
            DiscAlphasGrads { dist_sq as dists, radius } -> "alphas"),
        discs,
    );
    weighted_sum = compositor!("weighted_sum", WeightedSum<f32>);
    norm_weighted_sum = Operator {
        // The alpha of a pixel's only slot cancels: its gradient is a feature less itself, which is 0 only if finite.
        spreads: &[("in.features", "din.alphas"), ("dout.image", "din.alphas")],
        ..compositor!("norm_weighted_sum", NormWeightedSum<f32>)
    };
    alpha_composite = compositor!("alpha_composite", AlphaComposite<f32>);
}
