//! The optimisation, from coarse to fine. Nothing leaves the device but the loss and a few snapshots.

use anyhow::Result;
use gradiance::autodiff::{Adam, Group, Objective, Var};
use gradiance::mesh::{LaplacianLoss, LaplacianSmooth, LaplacianSmoothInputs};
use gradiance::shading::{ImageLoss, Metric, Tonemap};
use gradiance::{Vec3, Vec4, ViewMut};
use indicatif::ProgressBar;

use crate::model::Model;
use crate::photos::Photos;
use crate::render::Studio;
use crate::tensors::reduced;

/// The side of the pictures in the first stage. Each later stage doubles it.
pub const FIRST_SIZE: usize = 64;
/// Pictures in one step.
pub const BATCH: usize = 4;
const SMOOTHING_ITERATIONS: usize = 20;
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
            smoothing: ramp(6.0, 3.0),
            mask_weight: ramp(10.0, 3.0),
            // A finer mesh has a smaller Laplacian for the same shape.
            evenness_weight: ramp(2e-3, 2e-5) * (cells as f32).powi(4),
            crease_weight: ramp(1e-3, 1e-4) * (cells as f32).powi(2),
        }
    }
}

/// The errors in colour and coverage, and the regularisers.
fn objective(model: &Model, image: &Var<Vec4>, target: &Var<Vec4>, settings: &Settings) -> Result<Objective> {
    let color = ImageLoss::of(image.xyz(), target.xyz()).metric(Metric::L1).tonemap(Tonemap::LogSrgb).loss(1.0)?;
    let mask = ImageLoss::of(image.lane(3), target.lane(3)).metric(Metric::Mse).loss(settings.mask_weight)?;
    let evenness = LaplacianLoss::of(&model.positions, &model.adjacency).loss(settings.evenness_weight)?;
    // Small triangles fold at little cost in their positions, but their normals show it.
    let creases = LaplacianLoss::of(model.mesh.smooth_normals()?, &model.adjacency).loss(settings.crease_weight)?;
    Ok(color + mask + evenness + creases)
}

/// Silhouettes pull on a few vertices only. Spreading that over their surroundings keeps the mesh from tangling.
fn spread(model: &Model, gradient: ViewMut<'_, Vec3>, strength: f32) -> Result<()> {
    let adjacency = &*model.adjacency;
    let once = LaplacianSmooth::new(LaplacianSmoothInputs { values: gradient.view(), adjacency });
    let once = once.strength(strength).iterations(SMOOTHING_ITERATIONS).forward()?;
    let twice = LaplacianSmooth::new(LaplacianSmoothInputs { values: once.view(), adjacency });
    Ok(twice.strength(strength).iterations(SMOOTHING_ITERATIONS).forward_into(gradient)?)
}

/// The optimiser of the stage that begins at `step`.
fn optimizer(model: &Model, step: usize, steps: usize) -> Result<Adam> {
    let group = |first: f32, last: f32| Group::new(first).decay(last / first, steps).beta2(BETA2).eps(EPS);
    let mut adam = Adam::new([
        group(0.01, 3e-4).with(&model.positions).uniform(true).beta1(0.8),
        // The loss gives black no gradient, so a texel that reached it would stay there.
        group(0.02, 0.004).with(&model.albedo).clamp(1e-3, 1.0),
        // Steps in proportion to the radiance can raise a sun. The floor keeps dark texels able to move.
        group(0.02, 0.02).with(&model.light).rates(&model.light).clamp(0.03, 1e4),
        group(0.002, 0.001).with(&model.roughness).clamp(0.1, 1.0),
    ])?;
    adam.set_steps(step as u64);
    Ok(adam)
}

/// Fits a model to `photos` of this `size`. `watch` sees it before each step.
pub fn fit(
    studio: &Studio,
    photos: &Photos,
    size: usize,
    steps: usize,
    progress: &ProgressBar,
    mut watch: impl FnMut(usize, &Model) -> Result<()>,
) -> Result<Model> {
    let mut model = Model::start(studio, cells_for(FIRST_SIZE), chart_size_for(FIRST_SIZE))?;
    let stages = (size / FIRST_SIZE).ilog2() as usize + 1;
    for stage in 0..stages {
        let size = FIRST_SIZE << stage;
        if cells_for(size) > model.sphere.cells {
            model.subdivide(studio)?;
        }
        model.resize_texture(chart_size_for(size))?;
        let targets = reduced(&photos.images, size)?;
        let stage_steps = steps * stage / stages..steps * (stage + 1) / stages;
        let mut adam = optimizer(&model, stage_steps.start, steps)?;
        for step in stage_steps {
            watch(step, &model)?;
            let first = step * BATCH % photos.cameras.count;
            let image = model.render(studio, &photos.cameras.shots(first..first + BATCH, size))?;
            let target = targets.slice(0, first..first + BATCH);
            let settings = Settings::at(step as f32 / steps as f32, model.sphere.cells);
            let mut gradients = objective(&model, &image, &target, &settings)?.backward()?;
            spread(&model, gradients.get_mut(&model.positions)?, settings.smoothing)?;
            adam.step(&gradients)?;
            if step % 50 == 0 {
                let error = ImageLoss::of(image.detach(), target).run()?.item()?;
                progress.set_message(format!("{size} pixels, mean error {error:.4}"));
            }
            progress.inc(1);
        }
    }
    Ok(model)
}
