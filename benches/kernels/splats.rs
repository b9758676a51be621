//! Gaussian splatting on the park.

use gradiance::splats::*;
use gradiance::{Grad, Result, Tensor, Vec2, Vec3};

use crate::inputs::bytes;
use crate::park::Park;
use crate::{Bench, both_passes};

const PROJECT: &str = "project_gaussians";
const HARMONICS: &str = "spherical_harmonics";
const RASTERIZE: &str = "rasterize_gaussians";
const RENDER: &str = "render_gaussians";
const TRAIN: &str = "train_step";

/// A name, the Gaussians, the views, the channels, the size of the pictures, and the operators.
type Workload = (&'static str, usize, usize, usize, f32, &'static [&'static str]);

const WORKLOADS: [Workload; 6] = [
    ("park_100k", 100_000, 1, 3, 1.0, &[RASTERIZE, RENDER, TRAIN]),
    ("park_1m", 1_000_000, 1, 3, 1.0, &[PROJECT, HARMONICS, RASTERIZE, RENDER, TRAIN]),
    ("park_5m", 5_000_000, 1, 3, 1.0, &[RASTERIZE, RENDER, TRAIN]),
    ("park_1m_v4", 1_000_000, 4, 3, 1.0, &[PROJECT, RENDER]),
    ("park_1m_c32", 1_000_000, 1, 32, 1.0, &[RASTERIZE, RENDER]),
    ("park_1m_tenth_of_the_pixels", 1_000_000, 1, 3, 0.316, &[RENDER]),
];

struct Rows<'a> {
    bench: &'a Bench,
    name: &'static str,
    park: Park,
    count: usize,
    views: usize,
    channels: usize,
    ellipses: ProjectGaussiansOutputs,
    /// The pairs of a Gaussian and a view that are not culled.
    seen: usize,
}

impl Rows<'_> {
    fn image(&self) -> [usize; 4] {
        [self.views, self.park.height, self.park.width, self.channels]
    }

    fn pixels(&self) -> usize {
        self.image()[..3].iter().product()
    }

    fn project(&self) -> Result<()> {
        let Self { bench, name, count, views, seen, .. } = *self;
        let op = self.park.projection();
        bench.row(name, PROJECT, "fwd", 44 * count + 32 * views * count, || op.forward())?;
        let d_means2d = bench.normal::<Vec2>(&[views, count])?;
        let d_depths = bench.normal::<f32>(&[views, count])?;
        let d_conics = bench.normal::<Vec3>(&[views, count])?;
        let upstream = ProjectGaussiansUpstream::default().means2d(d_means2d.view()).depths(d_depths.view());
        bench.row(name, PROJECT, "bwd", 84 * count + 24 * seen, || {
            let (mut means, mut quats, mut scales) =
                (bench.fresh([count])?, bench.fresh([count])?, bench.fresh([count])?);
            let grads = ProjectGaussiansGrads::default().means(Grad::set(&mut means)).quats(Grad::set(&mut quats));
            op.backward(upstream.conics(d_conics.view()), grads.scales(Grad::set(&mut scales)))
        })
    }

    fn harmonics(&self) -> Result<()> {
        let bench = self.bench;
        let dirs = bench.normal::<Vec3>(&[self.views, self.count])?;
        let d_values = bench.normal::<f32>(&[self.views, self.count, 3])?;
        let (coeffs, dirs) = (self.park.gaussians.coeffs.view(), dirs.view());
        let op = SphericalHarmonics::new(SphericalHarmonicsInputs { coeffs, dirs, degree: 3 });
        both_passes!(
            bench,
            self.name,
            "spherical_harmonics",
            op,
            [coeffs, dirs],
            d_values.view(),
            SphericalHarmonicsGrads { coeffs: coeffs, dirs: dirs }
        );
        Ok(())
    }

    fn rasterize(&self) -> Result<()> {
        let Self { bench, name, count, views, channels, seen, .. } = *self;
        let colors = bench.uniform(&[views, count, channels], 0.0, 1.0)?;
        let op = self.park.blending(&self.ellipses, &colors)?;
        let moved = 12 * views * count + (16 + 4 * channels) * seen + 4 * (channels + 1) * self.pixels();
        bench.row(name, RASTERIZE, "fwd", moved, || op.forward_saving())?;
        let (_, state) = op.forward_saving()?;
        let (d_image, d_alpha) = (bench.normal(&self.image())?, bench.normal(&self.image()[..3])?);
        let upstream = RasterizeGaussiansUpstream::default().image(d_image.view()).alpha(d_alpha.view());
        bench.row(name, RASTERIZE, "bwd", moved + (24 + 4 * channels) * views * count, || {
            let pairs = [views, count];
            let (mut means2d, mut conics, mut opacities) =
                (bench.fresh(pairs)?, bench.fresh(pairs)?, bench.fresh(pairs)?);
            let mut d_colors = bench.fresh(colors.shape())?;
            let grads = RasterizeGaussiansGrads::default()
                .means2d(Grad::set(&mut means2d))
                .conics(Grad::set(&mut conics))
                .opacities(Grad::set(&mut opacities))
                .colors(Grad::set(&mut d_colors));
            op.saved_state(&state).backward(upstream, grads)
        })
    }

    fn render(&self) -> Result<()> {
        let Self { bench, name, ref park, count, views, channels, seen, .. } = *self;
        let op = park.rendering();
        let colors = (channels != 3).then(|| bench.uniform(&[count, channels], 0.0, 1.0)).transpose()?;
        let shades = colors.as_ref().map_or(park.gaussians.coeffs.view(), Tensor::view);
        let op = if colors.is_some() { op.colors(shades) } else { op.coeffs(shades) };
        let read = 44 * count + bytes(shades) / count * seen.min(count);
        let forward = read + 8 * views * count + 4 * (channels + 1) * self.pixels();
        bench.row(name, RENDER, "fwd", forward, || op.forward())?;
        let d_image = bench.normal(&self.image())?;
        bench.row(name, RENDER, "fwd+bwd", forward + bytes(d_image.view()) + read + 44 * count + bytes(shades), || {
            let (picture, state) = op.forward_saving()?;
            let (mut means, mut quats, mut scales) =
                (bench.fresh([count])?, bench.fresh([count])?, bench.fresh([count])?);
            let (mut opacities, mut d_shades) = (bench.fresh([count])?, bench.fresh(shades.shape())?);
            let grads = RenderGaussiansGrads::default()
                .means(Grad::set(&mut means))
                .quats(Grad::set(&mut quats))
                .scales(Grad::set(&mut scales))
                .opacities(Grad::set(&mut opacities));
            let d_shades = Grad::set(&mut d_shades);
            let grads = if colors.is_some() { grads.colors(d_shades) } else { grads.coeffs(d_shades) };
            op.saved_state(&state).backward(RenderGaussiansUpstream::default().image(d_image.view()), grads)?;
            Ok(picture)
        })
    }

    fn train(self) -> Result<()> {
        let photo = self.bench.uniform(&self.image()[1..], 0.0, 1.0)?;
        let Park { gaussians, viewmats, intrinsics, .. } = self.park;
        let shot = Shot::new(photo.view(), viewmats.view(), intrinsics.view());
        let mut training = Training::new(gaussians)?;
        let mut options = StepOptions::default();
        let Rates { means, quats, scales, opacities, colors, harmonics, .. } = &mut options.rates;
        [means, quats, scales, opacities, colors, harmonics].into_iter().for_each(|rate| *rate *= 1e-3);
        let moved = bytes(photo.view()) + 6 * 4 * 59 * self.count;
        self.bench.row(self.name, TRAIN, "fwd+bwd", moved, || training.step(shot, &options))
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    for (name, count, views, channels, zoom, ops) in WORKLOADS.into_iter().filter(|each| bench.wants(each.0, each.5)) {
        let count = count / bench.scaled(1, 16);
        let park = Park::new(&bench.device, count, views, zoom * bench.scaled(1.0, 0.25))?;
        let ellipses = park.projection().forward()?;
        let seen = ellipses.radii.to_vec()?.iter().step_by(2).filter(|&&radius| radius > 0).count();
        let rows = Rows { bench, name, park, count, views, channels, ellipses, seen };
        let wants = |op| ops.contains(&op) && bench.wants(name, &[op]);
        let timed: [fn(&_) -> _; 4] = [Rows::project, Rows::harmonics, Rows::rasterize, Rows::render];
        for (op, time) in [PROJECT, HARMONICS, RASTERIZE, RENDER].into_iter().zip(timed) {
            if wants(op) {
                time(&rows)?;
            }
        }
        if wants(TRAIN) {
            rows.train()?;
        }
    }
    Ok(())
}
