//! Blending on one and on two threads of the CPU, beside a plain loop over lists for tiles of 16 by 16 pixels.
//!
//! The plain loop's lists are built outside its time. Ours are built within ours, and the whole renderer projects too.

use std::hint::black_box;
use std::time::Instant;

use gradiance::splats::*;
use gradiance::{Device, Grad, Result, Vec2, Vec3};

use crate::Bench;
use crate::park::Park;

const OP: &str = "rasterize_gaussians";
const COUNT: usize = 50_000;
const TILE: usize = 16;

struct Plain {
    means: Vec<Vec2>,
    conics: Vec<Vec3>,
    opacities: Vec<f32>,
    colors: Vec<Vec3>,
    lists: Vec<Vec<usize>>,
    width: usize,
}

#[derive(Clone, Copy, Default)]
struct Gradient {
    mean: Vec2,
    conic: Vec3,
    opacity: f32,
    color: Vec3,
}

/// A pixel's colour, its last transmittance, and how far down its list it went.
type Pixel = (Vec3, f32, usize);

impl Plain {
    fn new(park: &Park, ellipses: &ProjectGaussiansOutputs, colors: Vec<Vec3>) -> Result<Self> {
        let (means, depths, radii) = (ellipses.means2d.to_vec()?, ellipses.depths.to_vec()?, ellipses.radii.to_vec()?);
        let mut order: Vec<_> = (0..COUNT).filter(|row| radii[2 * row] > 0).collect();
        order.sort_by(|&a, &b| depths[a].total_cmp(&depths[b]));
        let tiles = [park.width, park.height].map(|side| side.div_ceil(TILE));
        let mut lists = vec![Vec::new(); tiles[0] * tiles[1]];
        for row in order {
            let [columns, rows] = [0, 1].map(|axis| {
                let tile = |sign: f32| (means[row][axis] + sign * radii[2 * row + axis] as f32) as usize / TILE;
                tile(-1.0)..tiles[axis].min(tile(1.0) + 1)
            });
            rows.for_each(|y| columns.clone().for_each(|x| lists[y * tiles[0] + x].push(row)));
        }
        Ok(Self {
            means,
            conics: ellipses.conics.to_vec()?,
            opacities: park.opacities.to_vec()?,
            colors,
            lists,
            width: park.width,
        })
    }

    /// A pixel's centre, and its tile's list.
    fn locate(&self, pixel: usize) -> (Vec2, &[usize]) {
        let [x, y] = [pixel % self.width, pixel / self.width];
        (Vec2::new(x as f32, y as f32) + 0.5, &self.lists[y / TILE * self.width.div_ceil(TILE) + x / TILE])
    }

    fn alpha(&self, row: usize, Vec2 { x, y }: Vec2) -> f32 {
        let conic = self.conics[row];
        (self.opacities[row] * (-0.5 * (conic.x * x * x + conic.z * y * y) - conic.y * x * y).exp()).min(0.99)
    }

    fn forward(&self, pixel: usize) -> Pixel {
        let (centre, list) = self.locate(pixel);
        let mut result = (Vec3::ZERO, 1.0, 0);
        for (position, &row) in list.iter().enumerate() {
            let alpha = self.alpha(row, self.means[row] - centre);
            if alpha < 1.0 / 255.0 {
                continue;
            } else if result.1 * (1.0 - alpha) <= 1e-4 {
                break;
            }
            result = (result.0 + result.1 * alpha * self.colors[row], result.1 * (1.0 - alpha), position + 1);
        }
        result
    }

    /// With the image as its own gradient.
    fn backward(&self, pixels: &[Pixel]) -> Vec<Gradient> {
        let mut gradients = vec![Gradient::default(); COUNT];
        for (pixel, &(d_color, mut transmittance, end)) in pixels.iter().enumerate() {
            let (centre, list) = self.locate(pixel);
            let mut behind = 0.0;
            for &row in list[..end].iter().rev() {
                let offset @ Vec2 { x, y } = self.means[row] - centre;
                let alpha = self.alpha(row, offset);
                if alpha < 1.0 / 255.0 {
                    continue;
                }
                transmittance /= 1.0 - alpha;
                let shade = transmittance * alpha * self.colors[row].dot(d_color);
                let d_log_alpha = if alpha < 0.99 { shade - behind * alpha / (1.0 - alpha) } else { 0.0 };
                behind += shade;
                let conic = self.conics[row];
                let sums = &mut gradients[row];
                sums.color += transmittance * alpha * d_color;
                sums.opacity += d_log_alpha / self.opacities[row];
                sums.conic -= d_log_alpha * Vec3::new(0.5 * x * x, x * y, 0.5 * y * y);
                sums.mean -= d_log_alpha * Vec2::new(conic.x * x + conic.y * y, conic.y * x + conic.z * y);
            }
        }
        gradients
    }
}

fn time<R>(bench: &Bench, [workload, op, pass]: [&str; 3], mut work: impl FnMut() -> Result<R>) -> Result<R> {
    let mut times = Vec::new();
    loop {
        let start = Instant::now();
        let result = black_box(work()?);
        times.push(start.elapsed());
        if times.len() == 7 {
            times.sort();
            bench.report(workload, op, pass, 0, times[3].as_secs_f64() * 1e6);
            return Ok(result);
        }
    }
}

fn assert_alike(ours: &[Vec3], plain: impl Iterator<Item = Vec3>) {
    let error: f32 = ours.iter().zip(plain).map(|(ours, plain)| ours.distance_squared(plain)).sum();
    assert!(error <= 1e-6 * ours.iter().map(|ours| ours.length_squared()).sum::<f32>(), "the plain loop differs");
}

pub fn run(bench: &Bench) -> Result<()> {
    if !bench.wants("cpu_one_thread", &[OP, "render_gaussians"]) {
        return Ok(());
    }
    let cpu = Device::cpu();
    let park = Park::new(&cpu, COUNT, 1, 0.4)?;
    let ellipses = park.projection().forward()?;
    let colors = cpu.upload(&bench.uniform::<f32>(&[3 * COUNT], 0.0, 1.0)?.to_vec()?, [1, COUNT, 3])?;
    let plain = Plain::new(&park, &ellipses, colors.view().elements()?.to_vec()?)?;
    let names = |pass| ["cpu_one_thread", "rasterize_gaussians_plain_loop", pass];
    let pixels = time(bench, names("fwd"), || {
        Ok(Vec::from_iter((0..park.height * park.width).map(|pixel| plain.forward(pixel))))
    })?;
    let gradients = time(bench, names("bwd"), || Ok(plain.backward(&pixels)))?;

    let op = park.blending(&ellipses, &colors)?;
    for (workload, threads) in [("cpu_one_thread", 1), ("cpu_two_threads", 2)] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started");
        let (picture, state) = time(bench, [workload, OP, "fwd"], || pool.install(|| op.forward_saving()))?;
        let (mut means2d, mut conics) = (ellipses.means2d.zeros_like()?, ellipses.conics.zeros_like()?);
        let (mut opacities, mut d_colors) = (ellipses.depths.zeros_like()?, colors.zeros_like()?);
        time(bench, [workload, OP, "bwd"], || {
            let grads = RasterizeGaussiansGrads::default()
                .means2d(Grad::set(&mut means2d))
                .conics(Grad::set(&mut conics))
                .opacities(Grad::set(&mut opacities))
                .colors(Grad::set(&mut d_colors));
            let upstream = RasterizeGaussiansUpstream::default().image(picture.image.view());
            pool.install(|| op.saved_state(&state).backward(upstream, grads))
        })?;
        assert_alike(&picture.image.view().elements()?.to_vec()?, pixels.iter().map(|pixel| pixel.0));
        assert_alike(&conics.to_vec()?, gradients.iter().map(|gradient| gradient.conic));

        let (names, render) = (|pass| [workload, "render_gaussians", pass], park.rendering().colors(colors.view()));
        let (picture, state) = time(bench, names("fwd"), || pool.install(|| render.forward_saving()))?;
        let (mut means, mut scales) = (park.scales.zeros_like()?, park.scales.zeros_like()?);
        let (mut quats, mut opacities) = (park.gaussians.quats.zeros_like()?, park.opacities.zeros_like()?);
        time(bench, names("bwd"), || {
            let grads = RenderGaussiansGrads::default().means(Grad::set(&mut means)).quats(Grad::set(&mut quats));
            let grads = grads.scales(Grad::set(&mut scales)).opacities(Grad::set(&mut opacities));
            let upstream = RenderGaussiansUpstream::default().image(picture.image.view());
            pool.install(|| render.saved_state(&state).backward(upstream, grads.colors(Grad::set(&mut d_colors))))
        })?;
        assert_alike(&picture.image.view().elements()?.to_vec()?, pixels.iter().map(|pixel| pixel.0));
    }
    Ok(())
}
