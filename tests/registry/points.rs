use gradiance::operator::Described;
use gradiance::points::*;

use crate::support::{Array, Gen, Operator, Problem};

fn clouds(random: &mut Gen) -> Problem {
    let images = random.size(3);
    let height = random.length(30);
    let width = random.length(45);
    let (slots, per_image) = (random.size(36), random.length(200));
    let count = images * per_image;
    let largest = random.pick(&[0.3, 1.0, 3.0]);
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
    let shape = [random.size(7), random.length(500)];
    let points = random.length(50);
    Problem::default()
        .input("idx", random.indices(&shape, -1..points as i32 + 1))
        .input("dists", random.uniform(&shape, 0.0, 1.0))
        .input("radius", random.uniform(&[points], 0.5, 1.5))
}

const fn compositor<O: Described>() -> Operator {
    Operator { lists_first: true, ..Operator::of::<O>(layers) }
}

const SLOTS: &[(&str, &str)] = &[("indices", "idx"), ("depth", "zbuf"), ("dist_sq", "dists")];

operators! {
    rasterize_points = Operator { names: SLOTS, ..Operator::of::<RasterizePoints>(clouds) };
    disc_alphas = Operator { names: SLOTS, ..Operator::of::<DiscAlphas>(discs) };
    weighted_sum = compositor::<WeightedSum<f32>>();
    norm_weighted_sum = Operator {
        // The alpha of a pixel's only slot cancels: its gradient is a feature less itself, which is 0 only if finite.
        spreads: &[("in.features", "din.alphas"), ("dout.image", "din.alphas")],
        ..compositor::<NormWeightedSum<f32>>()
    };
    alpha_composite = compositor::<AlphaComposite<f32>>();
}
