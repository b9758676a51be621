//! Rays through 160³ grids: a ball in a ring, and fog.

use std::f32::consts::TAU;

use fastrand::Rng;
use gradiance::optim::{AdamState, AdamStep, AdamStepInputs};
use gradiance::shading::{ImageLoss, ImageLossGrads, ImageLossInputs, Metric};
use gradiance::volume::*;
use gradiance::{Element, Float, Grad, Result, Tensor, Vec2, Vec3, View};

use crate::optim::{node_position, solid_distance};
use crate::{Bench, both_passes};

const BOUNDS: Aabb = Aabb::cube(1.0);
const NEAR: f32 = 0.2;
const FAR: f32 = 1e9;
const BIAS: f32 = -4.595;
const THICKNESS: f32 = 0.5;

fn side(bench: &Bench) -> usize {
    bench.scaled(160, 64)
}

struct Rays {
    origins: Tensor<Vec3>,
    directions: Tensor<Vec3>,
    count: usize,
}

/// The ray through a point of an 800 × 800 picture, from a camera at distance 3.
fn camera_ray(azimuth: f32, height: f32, pixel: Vec2) -> (Vec3, Vec3) {
    let eye = (Vec2::from_angle(azimuth) * (9.0 - height * height).sqrt()).extend(height);
    let forward = -eye / 3.0;
    let right = Vec3::Z.cross(eye).normalize();
    (eye, forward + ((pixel.x - 400.0) * right + (400.0 - pixel.y) * right.cross(forward)) / 1111.0)
}

impl Rays {
    fn new(bench: &Bench, count: usize, ray: impl Fn(&mut Rng, usize) -> (Vec3, Vec3) + Sync) -> Result<Self> {
        let ray = |index: usize| ray(&mut Rng::with_seed(index as u64).fork(), index);
        let origins = bench.generate(&[count], |_, index| ray(index).0)?;
        Ok(Self { origins, directions: bench.generate(&[count], |_, index| ray(index).1)?, count })
    }

    fn random(bench: &Bench, count: usize) -> Result<Self> {
        Self::new(bench, count, |rng, _| {
            camera_ray(TAU * rng.f32(), 2.85 * rng.f32(), 800.0 * Vec2::new(rng.f32(), rng.f32()))
        })
    }

    fn views(&self) -> (View<'_, Vec3>, View<'_, Vec3>) {
        (self.origins.view(), self.directions.view())
    }
}

/// A backward pass into newly allocated gradients: `into_fresh!(bench, OpGrads { input: shape }, |grads| ..)`.
macro_rules! into_fresh {
    ($bench:ident, $grads:ty { $($grad:ident: $shape:expr),* }, $backward:expr) => {{
        let shapes = [$($shape.to_vec()),*];
        let [$($grad),*] = shapes;
        $(let mut $grad = $bench.fresh($grad)?;)*
        $backward(<$grads>::default()$(.$grad(Grad::set(&mut $grad)))*)
    }};
}

/// The floats of a gradient that are not 0, which are those of its grid that a pass must read.
fn touched<T: Float>(gradient: &Tensor<T>) -> Result<usize> {
    Ok(gradient.view().scalars()?.to_vec()?.iter().filter(|&&value| value != 0.0).count())
}

fn rendering(bench: &Bench, workload: &str) -> Result<()> {
    let side = side(bench);
    let fog = workload == "fog";
    let shape = [side; 3];
    let nodes = side.pow(3);
    let pixels = bench.scaled(800, 200);
    let rays = if workload == "frame" {
        let centre =
            |index: usize| (Vec2::new((index % pixels) as f32, (index / pixels) as f32) + 0.5) * 800.0 / pixels as f32;
        Rays::new(bench, pixels * pixels, |_, index| camera_ray(0.6, 1.5, centre(index)))?
    } else {
        Rays::random(bench, 8192)?
    };
    let solid = |node| (-320.0 * solid_distance(side, node)).clamp(-10.0, 10.0);
    let mut density = bench.generate(&shape, |_, node| if fog { 0.0 } else { solid(node) })?;
    let mut color = bench.generate(&shape, |_, node| 2.0 * (5.0 * node_position(side, node)).map(f32::sin))?;
    let occupancy = bench.generate(&shape, |_, node| u8::from(fog || solid_distance(side, node) < 0.05))?;
    let (origins, directions) = rays.views();
    let spacing = 1.0 / side as f32;
    macro_rules! renderer {
        () => {{
            let inputs = RenderRaysInputs {
                origins,
                directions,
                density: density.view(),
                color: color.view(),
                bounds: BOUNDS,
                spacing,
            };
            let op = RenderRays::new(inputs).occupancy(occupancy.view()).near(NEAR).far(FAR);
            op.bias(BIAS).thickness(THICKNESS).cull(1e-4).background(Vec3::ONE)
        }};
    }
    let backward = |op: RenderRays<'_>, upstream: RenderRaysUpstream<'_>| {
        let mut density = bench.fresh(shape)?;
        let mut color = bench.fresh(shape)?;
        let wanted = RenderRaysGrads::default().density(Grad::set(&mut density)).color(Grad::set(&mut color));
        op.backward(upstream, wanted).map(|()| (density, color))
    };

    let d_rgb = bench.uniform(&[rays.count], -1.0, 1.0)?;
    let d_clear = bench.uniform(&[rays.count], -1.0, 1.0)?;
    let upstream = || RenderRaysUpstream::default().color(d_rgb.view()).final_transmittance(d_clear.view());
    let (d_density, d_color) = backward(renderer!(), upstream())?;
    let grid_bytes = 4 * (touched(&d_density)? + touched(&d_color)?);
    let forward_bytes = 44 * rays.count + nodes + grid_bytes;
    bench.row(workload, "render_rays", "fwd", forward_bytes, || renderer!().forward())?;
    bench.row(workload, "render_rays", "fwd+bwd", forward_bytes + 16 * (rays.count + nodes), || {
        Ok((renderer!().forward()?, backward(renderer!(), upstream())?))
    })?;
    if workload == "frame" {
        return Ok(());
    }
    bench.row(workload, "render_rays_to_rays", "bwd", forward_bytes + 24 * rays.count, || {
        into_fresh!(bench, RenderRaysGrads { origins: [rays.count], directions: [rays.count] }, |grads| renderer!()
            .backward(upstream(), grads))
    })?;

    let target = bench.uniform(&[rays.count], 0.0, 1.0)?;
    let one = bench.device.full(1.0, [1])?;
    let mut states = (AdamState::new(&bench.device, shape)?, AdamState::new(&bench.device, shape)?);
    bench.row(workload, "train_step", "fwd+bwd", 36 * rays.count + nodes + 6 * grid_bytes, || {
        let rgb = renderer!().forward()?.color;
        let mut d_rgb = bench.fresh([rays.count])?;
        let error = ImageLoss::new(ImageLossInputs { image: rgb.view(), target: target.view() }).metric(Metric::Mse);
        let loss = error.forward()?;
        error.backward(one.view(), ImageLossGrads::default().image(Grad::set(&mut d_rgb)))?;
        let (d_density, d_color) = backward(renderer!(), RenderRaysUpstream::default().color(d_rgb.view()))?;
        masked_adam(&mut density, &d_density, &mut states.0)?;
        masked_adam(&mut color, &d_color, &mut states.1).map(|()| loss)
    })
}

fn masked_adam<T: Float>(value: &mut Tensor<T>, grad: &Tensor<T>, state: &mut AdamState<T>) -> Result<()> {
    AdamStep::new(AdamStepInputs { grad: grad.view(), lr: 0.0 })
        .beta2(0.99)
        .skip_zero(true)
        .apply(value.view_mut(), state)
}

fn ray_setup(bench: &Bench, workload: &str, count: usize) -> Result<()> {
    let rays = Rays::random(bench, count)?;
    let (origins, directions) = rays.views();
    let clip = InferTMinmax::new(InferTMinmaxInputs { origins, directions, bounds: BOUNDS }).near(NEAR).far(FAR);
    bench.row(workload, "infer_t_minmax", "fwd", 32 * count, || clip.forward())?;
    let d_t = bench.uniform(&[count], -1.0, 1.0)?;
    bench.row(workload, "infer_t_minmax", "bwd", 52 * count, || {
        into_fresh!(bench, InferTMinmaxGrads { origins: [count], directions: [count] }, |grads| clip
            .backward(InferTMinmaxUpstream::default().t_start(d_t.view()), grads))
    })?;
    let span = clip.forward()?;
    let spacing = 1.0 / side(bench) as f32;
    let (t_start, t_end) = (span.t_start.view(), span.t_end.view());
    let op = InferNSamples::new(InferNSamplesInputs { directions, t_start, t_end, spacing });
    bench.row(workload, "infer_n_samples", "fwd", 24 * count, || op.forward())?;
    let op = InferRayStartDir::new(InferRayStartDirInputs { origins, directions, t_start });
    bench.row(workload, "infer_ray_start_dir", "fwd", 52 * count, || op.forward())?;
    let d_starts = bench.uniform(&[count], -1.0, 1.0)?;
    let d_units = bench.uniform(&[count], -1.0, 1.0)?;
    bench.row(workload, "infer_ray_start_dir", "bwd", 64 * count, || {
        let upstream = InferRayStartDirUpstream::default().starts(d_starts.view()).units(d_units.view());
        into_fresh!(bench, InferRayStartDirGrads { origins: [count], directions: [count] }, |grads| op
            .backward(upstream, grads))
    })
}

fn signed(rng: &mut Rng) -> Vec3 {
    2.0 * Vec3::new(rng.f32(), rng.f32(), rng.f32()) - 1.0
}

fn ndc(bench: &Bench, workload: &str, count: usize) -> Result<()> {
    let rays = Rays::new(bench, count, |rng, _| (signed(rng).with_z(-1.0), (0.3 * signed(rng)).with_z(2.0)))?;
    let (origins, directions) = rays.views();
    let samples = 255;
    let op = SampleNdcPtsOnRays::new(SampleNdcPtsOnRaysInputs { origins, directions, bounds: BOUNDS, samples });
    bench.row(workload, "sample_ndc_pts_on_rays", "fwd", count * (24 + 13 * samples), || op.forward())?;
    let upstream = bench.uniform(&[count, samples], -1.0, 1.0)?;
    bench.row(workload, "sample_ndc_pts_on_rays", "bwd", count * (24 + 12 * samples), || {
        into_fresh!(bench, SampleNdcPtsOnRaysGrads { origins: [count], directions: [count] }, |grads| op
            .backward(upstream.view(), grads))
    })
}

fn background(bench: &Bench, workload: &str, count: usize) -> Result<()> {
    let rays = Rays::new(bench, count, |rng, _| (0.5 * signed(rng), crate::inputs::normal3(rng).normalize()))?;
    let (origins, directions) = rays.views();
    let samples = 139;
    let t_end = InferTMinmax::new(InferTMinmaxInputs { origins, directions, bounds: BOUNDS }).forward()?.t_end;
    let op = SampleBgPtsOnRays::new(SampleBgPtsOnRaysInputs {
        origins,
        directions,
        t_end: t_end.view(),
        inner: 0.5,
        samples,
    });
    bench.row(workload, "sample_bg_pts_on_rays", "fwd", count * (28 + 12 * samples), || op.forward())?;
    let upstream = bench.uniform(&[count, samples], -1.0, 1.0)?;
    bench.row(workload, "sample_bg_pts_on_rays", "bwd", count * (52 + 12 * samples), || {
        into_fresh!(bench, SampleBgPtsOnRaysGrads { origins: [count], directions: [count] }, |grads| op
            .backward(upstream.view(), grads))
    })
}

/// The samples inside the box.
struct Samples {
    points: Tensor<Vec3>,
    ray_index: Tensor<i32>,
    count: usize,
    rays: usize,
}

fn inside<T: Element>(all: &Tensor<T>, outside: &[u8]) -> Result<Tensor<T>> {
    let mut kept = all.to_vec()?;
    let mut outside = outside.iter();
    kept.retain(|_| outside.next() == Some(&0));
    all.device().upload(&kept, [kept.len()])
}

fn sampling(bench: &Bench, workload: &str, count: usize) -> Result<Samples> {
    let rays = Rays::random(bench, count)?;
    let spacing = 1.0 / side(bench) as f32;
    let (origins, directions) = rays.views();
    let op = SamplePtsOnRays::new(SamplePtsOnRaysInputs { origins, directions, bounds: BOUNDS, spacing })
        .near(NEAR)
        .far(FAR);
    let all = op.forward()?;
    let upstream = bench.uniform(&all.points.shape(), -1.0, 1.0)?;
    let outside = all.outside.to_vec()?;
    bench.row(workload, "sample_pts_on_rays", "fwd", 36 * count + 21 * outside.len(), || op.forward())?;
    bench.row(workload, "sample_pts_on_rays", "bwd", 44 * count + 12 * outside.len(), || {
        into_fresh!(bench, SamplePtsOnRaysGrads { origins: [count], directions: [count] }, |grads| {
            op.saved_ray_index(all.ray_index.view()).backward(upstream.view(), grads)
        })
    })?;
    let points = inside(&all.points, &outside)?;
    let ray_index = inside(&all.ray_index, &outside)?;
    Ok(Samples { count: points.shape()[0], points, ray_index, rays: count })
}

fn per_sample(bench: &Bench, workload: &str, samples: &Samples) -> Result<()> {
    let count = samples.count;
    let rays = samples.rays;
    let side = side(bench);
    let occupancy = bench.device.full(1, [side; 3])?;
    let half = Vec3::splat((side - 1) as f32 / 2.0);
    let inputs =
        MaskcacheLookupInputs { occupancy: occupancy.view(), points: samples.points.view(), scale: half, offset: half };
    bench.row(workload, "maskcache_lookup", "fwd", 13 * count + side.pow(3), || {
        MaskcacheLookup::new(inputs).forward()
    })?;

    let raw = bench.uniform::<f32>(&[count], -1.0, 1.0)?;
    let thickness = bench.uniform(&[count], 0.25, 0.75)?;
    let upstream = bench.uniform(&[count], -1.0, 1.0)?;
    let per_ray = bench.uniform(&[rays, 3], -1.0, 1.0)?;
    let raw = raw.view();
    let thickness = thickness.view();
    let upstream = upstream.view();
    let ray_index = samples.ray_index.view();
    let uniform = Raw2Alpha::new(Raw2AlphaInputs { raw }).bias(BIAS).thickness(THICKNESS);
    both_passes!(bench, workload, "raw2alpha", uniform, [raw], upstream, Raw2AlphaGrads { raw: raw });
    let op = Raw2AlphaNonuni::new(Raw2AlphaNonuniInputs { raw, thickness }).bias(BIAS);
    both_passes!(
        bench,
        workload,
        "raw2alpha_nonuni",
        op,
        [raw, thickness],
        upstream,
        Raw2AlphaNonuniGrads { raw: raw }
    );

    let alpha = uniform.forward()?;
    let d_clear = bench.uniform(&[rays], -1.0, 1.0)?;
    let op = Alpha2Weight::new(Alpha2WeightInputs { alpha: alpha.view(), ray_index, rays });
    bench.row(workload, "alpha2weight", "fwd", 16 * count + 8 * rays, || op.forward())?;
    bench.row(workload, "alpha2weight", "bwd", 16 * count + 4 * rays, || {
        let upstream = Alpha2WeightUpstream::default().weights(upstream).final_transmittance(d_clear.view());
        into_fresh!(bench, Alpha2WeightGrads { alpha: [count] }, |grads| op.backward(upstream, grads))
    })?;

    let weights = bench.uniform(&[count], 0.0, 1.0)?;
    let values = bench.uniform(&[count, 3], 0.0, 1.0)?;
    let op = AccumulateAlongRays::new(AccumulateAlongRaysInputs { weights: weights.view(), ray_index, rays })
        .values(values.view());
    bench.row(workload, "accumulate_along_rays", "fwd", 20 * count + 12 * rays, || op.forward())?;
    bench.row(workload, "accumulate_along_rays", "bwd", 36 * count + 12 * rays, || {
        into_fresh!(bench, AccumulateAlongRaysGrads { weights: [count], values: [count, 3] }, |grads| op
            .backward(per_ray.view(), grads))
    })
}

fn interpolation(bench: &Bench, workload: &str, samples: &Samples, channels: usize) -> Result<()> {
    let count = samples.count;
    let shape = [side(bench), side(bench), side(bench), channels];
    let grid = bench.uniform(&shape, -1.0, 1.0)?;
    let upstream = bench.uniform(&[count, channels], -1.0, 1.0)?;
    let op = GridSample::new(GridSampleInputs { grid: grid.view(), points: samples.points.view(), bounds: BOUNDS });
    let mut d_grid = bench.fresh(shape)?;
    op.backward(upstream.view(), GridSampleGrads::default().grid(Grad::set(&mut d_grid)))?;
    let forward_bytes = count * (12 + 4 * channels) + 4 * touched(&d_grid)?;
    bench.row(workload, "grid_sample", "fwd", forward_bytes, || op.forward())?;
    bench.row(workload, "grid_sample", "bwd", forward_bytes + 12 * count + 4 * grid.shape().count(), || {
        into_fresh!(bench, GridSampleGrads<f32> { grid: shape, points: [count] }, |grads| op
            .backward(upstream.view(), grads))
    })
}

fn variation(bench: &Bench, workload: &str, channels: usize, sparse: bool) -> Result<()> {
    let (side, shape) = (side(bench), [side(bench), side(bench), side(bench), channels]);
    let live = |index: usize| !sparse || solid_distance(side, index / channels).abs() < 0.05;
    let mut grad = bench.generate(&shape, |rng, index| if live(index) { 2.0 * rng.f32() - 1.0 } else { 0.0 })?;
    let grid = bench.uniform(&shape, -1.0, 1.0)?;
    let min_bytes = 4 * grad.shape().count() + 8 * touched(&grad)?;
    let inputs = TotalVariationAddGradInputs { grid: grid.view(), axis_weights: Vec3::splat(1e-3) };
    let op = TotalVariationAddGrad::new(inputs).skip_zero(sparse);
    bench.row(workload, "total_variation_add_grad", "fwd", min_bytes, || op.apply(grad.view_mut()))
}

pub fn run(bench: &Bench) -> Result<()> {
    const PER_SAMPLE: [&str; 5] =
        ["maskcache_lookup", "raw2alpha", "raw2alpha_nonuni", "alpha2weight", "accumulate_along_rays"];
    let large = bench.scaled(131_072, 32_768);
    for workload in ["scene", "fog", "frame"] {
        if bench.wants(workload, &["render_rays", "render_rays_to_rays", "train_step"]) {
            rendering(bench, workload)?;
        }
    }
    for (workload, count) in [("fog", 8192), ("rays-large", bench.scaled(1 << 23, 1 << 20))] {
        if bench.wants(workload, &["infer_t_minmax", "infer_n_samples", "infer_ray_start_dir"]) {
            ray_setup(bench, workload, count)?;
        }
    }
    for (suffix, ndc_rays, background_rays) in [("", 4096, 8192), ("-large", large, large)] {
        if bench.wants(&format!("ndc{suffix}"), &["sample_ndc_pts_on_rays"]) {
            ndc(bench, &format!("ndc{suffix}"), ndc_rays)?;
        }
        if bench.wants(&format!("bg{suffix}"), &["sample_bg_pts_on_rays"]) {
            background(bench, &format!("bg{suffix}"), background_rays)?;
        }
    }
    for (workload, rays, widths) in [("fog", 8192, &[1, 3, 12][..]), ("fog-large", large, &[1])] {
        let named = widths.iter().map(|&channels| (format!("{workload}-c{channels}"), channels));
        let grids: Vec<_> = named.filter(|(name, _)| bench.wants(name, &["grid_sample"])).collect();
        if grids.is_empty() && !bench.wants(workload, &PER_SAMPLE) && !bench.wants(workload, &["sample_pts_on_rays"]) {
            continue;
        }
        let samples = sampling(bench, workload, rays)?;
        if bench.wants(workload, &PER_SAMPLE) {
            per_sample(bench, workload, &samples)?;
        }
        grids.iter().try_for_each(|(name, channels)| interpolation(bench, name, &samples, *channels))?;
    }
    for (channels, suffix) in [(1, ""), (1, "-sparse"), (12, ""), (12, "-sparse")] {
        let workload = format!("grid-c{channels}{suffix}");
        if bench.wants(&workload, &["total_variation_add_grad"]) {
            variation(bench, &workload, channels, !suffix.is_empty())?;
        }
    }
    Ok(())
}
