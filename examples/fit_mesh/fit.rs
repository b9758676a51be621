//! The optimisation, from coarse to fine. Nothing leaves the device but the loss and a few snapshots.

use anyhow::Result;
use gradiance::mesh::{
    LaplacianLoss, LaplacianLossGrads, LaplacianLossInputs, LaplacianSmooth, LaplacianSmoothInputs, VertexNormalsGrads,
};
use gradiance::optim::*;
use gradiance::shading::{ImageLoss, ImageLossGrads, ImageLossInputs, Metric, Tonemap};
use gradiance::{Float, Grad, Tensor, Vec3, Vec4, View};

use crate::cameras::Shots;
use crate::common::progress_bar;
use crate::model::{Gradients, Model};
use crate::photos::Photos;
use crate::render::Studio;
use crate::tensors::reduced;

/// The side of the pictures in the first stage. Each later stage doubles it.
pub const FIRST_SIZE: usize = 64;
/// Pictures in one step.
pub const BATCH: usize = 4;
const BETA2: f32 = 0.99;
/// The losses are means over many pixels, so one texel's gradient is far below Adam's usual `eps`.
const EPS: f32 = 1e-10;

/// Quads along each edge of the cube. Antialiasing loses the outline of triangles that are not a few pixels wide.
fn cells_for(size: usize) -> usize {
    (size / 8).max(16)
}

/// About a texel for each pixel.
fn chart_size_for(size: usize) -> usize {
    size / 2
}

/// The settings of one step. The colour loss has a weight of 1.
struct Settings {
    shape_lr: f32,
    albedo_lr: f32,
    light_lr: f32,
    roughness_lr: f32,
    smoothing: f32,
    /// High enough that a stray part is pulled in, rather than painted like the background.
    mask_weight: f32,
    evenness_weight: f32,
    crease_weight: f32,
}

impl Settings {
    /// `done` is the share of the fit that is behind it.
    fn at(done: f32, cells: usize) -> Self {
        let ramp = |first: f32, last: f32| first * (last / first).powf(done);
        Self {
            shape_lr: ramp(0.01, 3e-4),
            albedo_lr: ramp(0.02, 0.004),
            light_lr: 0.02,
            roughness_lr: ramp(0.002, 0.001),
            smoothing: ramp(6.0, 3.0),
            mask_weight: ramp(10.0, 3.0),
            // A finer mesh has a smaller Laplacian for the same shape.
            evenness_weight: ramp(2e-3, 2e-5) * (cells as f32).powi(4),
            crease_weight: ramp(1e-3, 1e-4) * (cells as f32).powi(2),
        }
    }
}

/// Compares colour and coverage with the target's, and gives the gradient of the image.
fn compare(image: View<'_, Vec4>, target: View<'_, Vec4>, settings: &Settings) -> Result<Tensor<Vec4>> {
    let device = image.device();
    let mut d_image = image.device().zeros(image.shape())?;
    let terms = [(0..3, Metric::L1, Tonemap::LogSrgb, 1.0), (3..4, Metric::Mse, Tonemap::None, settings.mask_weight)];
    for (channels, metric, tonemap, weight) in terms {
        let [image, target] = [image, target].map(|all| all.scalars()?.slice(3, channels.clone()));
        let d_channels = d_image.view_mut().scalars()?.slice(3, channels)?;
        let loss = ImageLoss::new(ImageLossInputs { image: image?, target: target? }).metric(metric).tonemap(tonemap);
        loss.backward(device.full(weight, [1])?.view(), ImageLossGrads::default().image(Grad::set(d_channels)))?;
    }
    Ok(d_image)
}

/// Adds the regularisers to the gradient of the positions, and smooths it.
fn condition(model: &Model, mut d_positions: Tensor<Vec3>, settings: &Settings) -> Result<Tensor<Vec3>> {
    let adjacency = &model.adjacency;
    let smooth_normals = model.mesh.smooth_normals();
    let penalize = |values: &Tensor<Vec3>, weight: f32, d_values: &mut Tensor<Vec3>| {
        let loss = LaplacianLoss::new(LaplacianLossInputs { positions: values.view(), adjacency });
        loss.backward(
            values.device().full(weight, [1])?.view(),
            LaplacianLossGrads::default().positions(Grad::add(d_values)),
        )
    };
    penalize(&model.mesh.positions, settings.evenness_weight, &mut d_positions)?;
    // Small triangles fold at little cost in their positions, but their normals show it.
    let mut d_normals = d_positions.zeros_like()?;
    penalize(&smooth_normals.forward()?, settings.crease_weight, &mut d_normals)?;
    smooth_normals.backward(d_normals.view(), VertexNormalsGrads::default().positions(Grad::add(&mut d_positions)))?;

    // Silhouettes pull on a few vertices only. Spreading that over their surroundings keeps the mesh from tangling.
    for _ in 0..2 {
        let smooth = LaplacianSmooth::new(LaplacianSmoothInputs { values: d_positions.view(), adjacency });
        d_positions = smooth.strength(settings.smoothing).iterations(20).forward()?;
    }
    Ok(d_positions)
}

/// The state of the optimisers, for one stage.
struct Optimizer {
    positions: UniformAdamState<Vec3>,
    albedo: AdamState<Vec3>,
    roughness: AdamState<f32>,
    light: AdamState<Vec3>,
}

impl Optimizer {
    fn new(model: &Model) -> Result<Self> {
        let device = model.light.device();
        Ok(Self {
            positions: UniformAdamState::new(device, model.mesh.positions.shape())?,
            albedo: AdamState::new(device, model.albedo.shape())?,
            roughness: AdamState::new(device, model.material.shape())?,
            light: AdamState::new(device, model.light.shape())?,
        })
    }

    fn descend(&mut self, model: &mut Model, grads: Gradients, settings: &Settings) -> Result<()> {
        let d_positions = condition(model, grads.positions, settings)?;
        let uniform = UniformAdamStep::new(UniformAdamStepInputs { grad: d_positions.view(), lr: settings.shape_lr });
        uniform.beta1(0.8).beta2(BETA2).eps(EPS).apply(model.mesh.positions.view_mut(), &mut self.positions)?;

        adam(grads.albedo.view(), settings.albedo_lr).apply(model.albedo.view_mut(), &mut self.albedo)?;
        // The loss gives black no gradient, so a texel that reached it would stay there.
        model.albedo.view_mut().clamp(1e-3, 1.0)?;

        // Steps in proportion to the radiance can raise a sun. The floor keeps dark texels able to move.
        let radiance = model.light.view().to_tensor()?;
        adam(grads.light.view(), settings.light_lr)
            .rate(radiance.view())
            .apply(model.light.view_mut(), &mut self.light)?;
        model.light.view_mut().clamp(0.03, 1e4)?;

        let mut roughness = model.material.view_mut().scalars()?.index(3, 1)?;
        adam(grads.material.view().scalars()?.index(3, 1)?, settings.roughness_lr)
            .apply(roughness.view_mut(), &mut self.roughness)?;
        Ok(roughness.clamp(0.1, 1.0)?)
    }

    /// Takes one step towards `target`, and gives the image from before it.
    fn step(
        &mut self,
        studio: &Studio,
        model: &mut Model,
        shots: Shots<'_>,
        target: View<'_, Vec4>,
        settings: &Settings,
    ) -> Result<Tensor<Vec4>> {
        let pass = model.pass(studio, shots)?;
        let rendering = pass.shading().forward()?;
        let grads = pass.backward(&rendering, &compare(rendering.image.view(), target, settings)?)?;
        self.descend(model, grads, settings)?;
        Ok(rendering.image)
    }
}

fn adam<T: Float>(grad: View<'_, T>, lr: f32) -> AdamStep<'_, T> {
    AdamStep::new(AdamStepInputs { grad, lr }).beta2(BETA2).eps(EPS)
}

/// Fits a model to `photos` of this `size`. `watch` sees it before each step.
pub fn fit(
    studio: &Studio,
    photos: &Photos,
    size: usize,
    steps: usize,
    mut watch: impl FnMut(usize, &Model) -> Result<()>,
) -> Result<Model> {
    let mut model = Model::start(&studio.device, cells_for(FIRST_SIZE), chart_size_for(FIRST_SIZE))?;
    let stages = (size / FIRST_SIZE).ilog2() as usize + 1;
    let progress = progress_bar(steps);
    for stage in 0..stages {
        let size = FIRST_SIZE << stage;
        if cells_for(size) > model.sphere.cells {
            model.subdivide()?;
        }
        model.resize_texture(chart_size_for(size))?;
        let targets = reduced(&photos.images, size)?;
        let mut optimizer = Optimizer::new(&model)?;
        for step in steps * stage / stages..steps * (stage + 1) / stages {
            watch(step, &model)?;
            let first = step * BATCH % photos.cameras.count();
            let shots = photos.cameras.shots(first..first + BATCH, size)?;
            let target = targets.view().slice(0, first..first + BATCH)?;
            let settings = Settings::at(step as f32 / steps as f32, model.sphere.cells);
            let image = optimizer.step(studio, &mut model, shots, target, &settings)?;
            if step % 50 == 0 {
                let error = ImageLoss::new(ImageLossInputs { image: image.view(), target }).forward()?.item()?;
                progress.set_message(format!("{size} pixels, mean error {error:.4}"));
            }
            progress.inc(1);
        }
    }
    Ok(model)
}
