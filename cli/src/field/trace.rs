//! From rays to colours: finding the samples that light reaches, and compositing them.

use std::ops::Range;

use gradiance::arithmetic::{LinearCombination, Normalize};
use gradiance::autodiff::{Var, Vars, no_grad};
use gradiance::camera::{Camera, Pinhole};
use gradiance::fields::{MarchRays, MarchRaysInputs, NextWave, NextWaveInputs, NextWaveOutputs};
use gradiance::volume::{AccumulateAlongRays, Alpha2Weight, Alpha2WeightOutputs};
use gradiance::{Device, Result, Tensor, Vec3, View};

use super::design::{Design, Stride};
use super::forecast::Forecast;
use super::network::Network;

/// The most samples that are held at once, unless for a training step: on a GPU, and on a CPU.
const ROOM: [usize; 2] = [1 << 21, 1 << 18];
/// What a ray takes of that room even without samples.
const RAY_COST: usize = 4;
/// Each wave lets the rays that still have light take this many times as many samples.
const WAVE_GROWTH: i32 = 4;
/// The share of its light at which a ray ends.
const STOP: f32 = 0.01;

/// In a field's coordinates, with unit directions.
#[derive(Clone, Copy)]
pub struct Rays<'a> {
    pub origins: View<'a, Vec3>,
    pub directions: View<'a, Vec3>,
    pub jitter: Option<View<'a, f32>>,
}

impl Rays<'_> {
    pub fn part(self, range: Range<usize>) -> Result<Self> {
        Ok(Self {
            origins: self.origins.slice(0, range.clone())?,
            directions: self.directions.slice(0, range.clone())?,
            jitter: self.jitter.map(|jitter| jitter.slice(0, range)).transpose()?,
        })
    }
}

/// Packed samples.
pub struct Samples {
    points: Var<Vec3>,
    pub lower: Var<f32>,
    pub upper: Var<f32>,
    pub ray_index: Var<i32>,
    /// For each ray, without padding.
    counts: Tensor<i32>,
    pub rays: usize,
}

impl Samples {
    /// `[R, C]` from weights `[M]` and values `[M, C]`.
    fn sum(&self, weights: &Var<f32>, values: Var<f32>) -> Result<Var<f32>> {
        AccumulateAlongRays::of(weights, &self.ray_index, self.rays).values(values).run()
    }
}

/// Cuts rays into runs whose samples fit `room`, given the most that each has. A run has one ray at least.
pub fn runs(most: &[i32], room: usize) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    let mut start = 0;
    let mut taken = 0;
    for (ray, &samples) in most.iter().enumerate() {
        let cost = RAY_COST.max(samples as usize);
        if taken + cost > room && ray > start {
            runs.push(std::mem::replace(&mut start, ray)..ray);
            taken = 0;
        }
        taken += cost;
    }
    runs.push(start..most.len());
    runs
}

/// A field, and how it is sampled.
#[derive(Clone, Copy)]
pub struct Tracer<'a> {
    pub design: &'a Design,
    pub network: &'a Network,
    pub occupancy: View<'a, u8>,
    pub stride: Stride,
}

impl Tracer<'_> {
    pub fn device(&self) -> &Device {
        self.occupancy.device()
    }

    fn room(&self) -> usize {
        ROOM[usize::from(!self.device().is_gpu())]
    }

    /// The nearest samples of each ray, up to its limit.
    pub fn march(&self, rays: Rays<'_>, limits: &[i32]) -> Result<Samples> {
        self.march_within(rays, self.device().upload(limits, [limits.len()])?.view(), 0)
    }

    /// The same as exactly `room` samples, unless that is 0.
    fn march_within(&self, rays: Rays<'_>, limits: View<'_, i32>, room: usize) -> Result<Samples> {
        let Rays { origins, directions, jitter } = rays;
        let Stride { spacing, growth } = self.stride;
        let march = MarchRays::new(MarchRaysInputs { origins, directions, occupancy: self.occupancy, spacing });
        let found =
            march.growth(growth).near(self.design.near).jitter(jitter).limits(limits).capacity(room).forward()?;
        Ok(Samples {
            points: found.points.into(),
            lower: found.lower.into(),
            upper: found.upper.into(),
            ray_index: found.ray_index.into(),
            counts: found.counts,
            rays: limits.shape()[0],
        })
    }

    /// Of the densities alone, which costs a fraction of shading.
    fn light(&self, samples: &Samples) -> Result<Vars<Alpha2WeightOutputs>> {
        let alpha = self.network.alpha(self.network.raw_density(&samples.points)?, &samples.lower, &samples.upper)?;
        Alpha2Weight::of(alpha, &samples.ray_index, samples.rays).stop(STOP).run()
    }

    /// How many samples of each ray the light reaches, and how many each wave took in all.
    ///
    /// No ray tells the field what lies behind a surface, so much of that stays occupied. Marching in waves spares
    /// most rays from going through it all. The first takes each ray as far as `first_wave` samples, which is at least 1.
    pub fn lit_counts(&self, rays: Rays<'_>, first_wave: usize) -> Result<(Vec<i32>, Vec<usize>)> {
        let mut counts = vec![0; rays.origins.shape()[0]];
        let mut limits = vec![first_wave as i32; counts.len()];
        let is_open = |limits: &[i32]| limits.iter().any(|&limit| limit > 0);
        let mut waves = Vec::new();
        while is_open(&limits) {
            let mut taken = 0;
            for run in runs(&limits, self.room()) {
                let limits = &mut limits[run.clone()];
                if !is_open(limits) {
                    continue;
                }
                let samples = self.march(rays.part(run.clone())?, limits)?;
                taken += samples.lower.shape()?[0];
                let light = no_grad(|| self.light(&samples))?;
                for ((count, limit), used) in counts[run].iter_mut().zip(limits).zip(light.used.to_vec()?) {
                    *count = used.max(*count);
                    *limit = if used == *limit { WAVE_GROWTH * used } else { 0 };
                }
            }
            waves.push(taken);
        }
        Ok((counts, waves))
    }

    /// The samples that light reaches, found in the same waves without waiting for the device.
    pub fn lit_samples(&self, rays: Rays<'_>, forecast: &Forecast) -> Result<Samples> {
        let (device, shape) = (self.device(), rays.origins.shape());
        let (mut limits, mut counts) = (device.full(forecast.first_wave as i32, shape)?, device.zeros(shape)?);
        for &room in &forecast.waves {
            let samples = self.march_within(rays, limits.view(), room)?;
            let used = no_grad(|| self.light(&samples))?.used.into_tensor()?;
            let inputs = NextWaveInputs {
                used: used.view(),
                found: samples.counts.view(),
                limits: limits.view(),
                counts: counts.view(),
            };
            NextWaveOutputs { limits, counts, .. } = NextWave::new(inputs).growth(WAVE_GROWTH as usize).forward()?;
        }
        self.march_within(rays, counts.view(), forecast.lit)
    }

    /// The rays' colours `[R]` in front of `backgrounds`, and the samples' weights `[M]`.
    pub fn shade(&self, rays: Rays<'_>, samples: &Samples, backgrounds: Var<Vec3>) -> Result<(Var<Vec3>, Var<f32>)> {
        let mut features = self.network.features(&samples.points)?;
        if features.has_gradient() {
            // Rays crowd near a camera, where floaters would grow first: Philip and Deschaintre, "Floaters No More", 2023.
            let share = (&samples.lower * (1.0 / self.design.depth)).clamp(0.0, 1.0).square();
            features = features.detach().lerp(&features, share.reshape([share.shape()?[0], 1]));
        }
        let alpha = self.network.alpha(features.index(1, 0), &samples.lower, &samples.upper)?;
        let light = Alpha2Weight::of(alpha, &samples.ray_index, samples.rays).stop(0.0).run()?;
        let colors = self.network.colors(features, rays.directions, &samples.ray_index)?;
        let colors = samples.sum(&light.weights, colors)?.elements::<Vec3>();
        Ok(((colors + backgrounds.scale(light.final_transmittance)).checked()?, light.weights))
    }

    /// Hands `visit` the pixels of a camera in the scene's own coordinates, a run at a time, with their lit samples.
    fn for_each_run(
        &self,
        camera: &Camera,
        mut visit: impl FnMut(Range<usize>, Rays<'_>, Samples) -> Result<()>,
    ) -> Result<()> {
        let pixels = camera.rays(self.device())?;
        let directions = Normalize::of(pixels.directions).run()?.into_tensor()?;
        let mut origins = pixels.origins;
        origins.view_mut().fill(self.design.place(camera.position()))?;
        let rays = Rays { origins: origins.view(), directions: directions.view(), jitter: None };
        let (counts, _) = self.lit_counts(rays, self.design.side.div_ceil(2))?;
        runs(&counts, self.room()).into_iter().try_for_each(|run| {
            let rays = rays.part(run.clone())?;
            let samples = self.march(rays, &counts[run.clone()])?;
            no_grad(|| visit(run, rays, samples))
        })
    }

    /// What a camera in the scene's own coordinates sees, as `[1, height, width]`.
    pub fn picture(&self, camera: &Camera, background: Vec3) -> Result<Tensor<Vec3>> {
        let Pinhole { width, height, .. } = camera.pinhole();
        let background = Var::from(self.device().full(self.design.backdrop.map_or(background, Vec3::from), [1])?);
        let mut picture = self.device().zeros([width * height])?;
        self.for_each_run(camera, |run, rays, samples| {
            let (colors, _) = self.shade(rays, &samples, background.clone())?;
            picture.view_mut().slice(0, run)?.copy_from(colors.read()?.view())
        })?;
        picture.into_shape([1, height, width])
    }

    /// For each pixel, the mean distance at which its light is stopped, or infinity if most of that passes.
    pub fn distances(&self, camera: &Camera) -> Result<Vec<f32>> {
        let mut distances = Vec::new();
        self.for_each_run(camera, |_, _, samples| {
            let light = self.light(&samples)?;
            let middles = LinearCombination::of(&samples.lower, &samples.upper).a(0.5).b(0.5).run()?;
            let sums = samples.sum(&light.weights, middles.reshape([middles.shape()?[0], 1]))?.to_vec()?;
            let mean = |(sum, passed): (f32, f32)| if passed < 0.5 { sum / (1.0 - passed) } else { f32::INFINITY };
            distances.extend(sums.into_iter().zip(light.final_transmittance.to_vec()?).map(mean));
            Ok(())
        })?;
        Ok(distances)
    }
}
