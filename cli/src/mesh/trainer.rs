//! The state of a run, and its step.

use std::cell::OnceCell;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gradiance::autodiff::{Adam, Parameter, Var, no_grad};
use gradiance::camera::Camera;
use gradiance::{Device, Tensor, Vec3};
use gradiance_io::{Asset, Ball, Cube};

use super::atlas::Atlas;
use super::hull::Hull;
use super::light::{LIGHT_SIZE, open_light};
use super::painter::AssetPainter;
use super::pieces::Solid;
use super::recipe::{MeshOptions, Recipe, neutral_light};
use super::refine::Refinement;
use super::remesh::remesh;
use super::scores;
use super::shape::Shape;
use super::studio::{Studio, Visibility};
use super::subject::Subject;
use super::views::Views;
use crate::fit::{
    Capture, Checkpoint, Parameters, Placement, Sealed, Trainer, begin_checkpoint, check_origin, keep_all, restore_all,
};

const LIGHT_FILE: &str = "light.hdr";
/// The views that decide which pieces are seen.
const WITNESSES: usize = 32;
const MIN_BRIGHTNESS: f32 = 0.1;
/// Below the cell of any grid that fits in memory.
const MIN_CELL: f32 = 1e-4;

enum Stage {
    Shape(Shape),
    Refinement(Refinement),
}

impl Stage {
    fn parameters<'a>(&'a self, light: &'a Parameter<Vec3>) -> Parameters<'a> {
        let mut parameters = match self {
            Self::Shape(shape) => shape.parameters(),
            Self::Refinement(refinement) => refinement.parameters(),
        };
        parameters.push(("light", light));
        parameters
    }
}

/// The model as a finished asset.
struct Shown {
    asset: Asset,
    painter: AssetPainter,
}

/// Fits a mesh, its materials and its light to a capture with masks.
///
/// From [`save`](Trainer::save) until the next step, it draws and scores the files that it wrote, read back. On a
/// deterministic device, a run that is resumed gives the bits of one that never stopped.
pub struct MeshTrainer<'a> {
    capture: &'a Capture,
    truth: Option<&'a Subject>,
    ball: Ball,
    /// The side of the grid's cells.
    cell: f32,
    recipe: Recipe,
    studio: Studio,
    views: Views,
    light: Parameter<Vec3>,
    stage: Stage,
    /// The stage's own.
    adam: Adam,
    step: u64,
    triangles: usize,
    shown: OnceCell<Shown>,
}

impl<'a> MeshTrainer<'a> {
    /// Starts from the masks' visual hull, in grey under a grey light. The schedules are fitted to `steps`.
    ///
    /// # Errors
    /// If an option is out of range, a picture has neither alpha nor a mask, the masks have no volume in common, or memory runs out.
    pub fn new(device: &Device, capture: &'a Capture, options: MeshOptions, steps: u64, seed: u64) -> Result<Self> {
        capture.check()?;
        options.check()?;
        let hull = Hull::of(capture)?;
        let (ball, half) = hull.bounds(&Placement::of(capture))?;
        let batch = options.batch.unwrap_or(if device.is_gpu() { 8 } else { 4 });
        let views = Views::new(device, &capture.training, &ball, batch, seed)?;
        let recipe = Recipe::new(options, device.is_gpu(), views.span, steps, seed);
        let shape = Shape::new(device, &hull, &ball, half, &recipe)?;
        let light = Parameter::new(device.full(Vec3::ONE, [6, LIGHT_SIZE, LIGHT_SIZE])?);
        Ok(Self {
            capture,
            truth: None,
            ball,
            cell: shape.cell,
            recipe,
            studio: Studio::new(device)?,
            views,
            adam: shape.optimiser(&light, recipe.shape_steps())?,
            light,
            step: 0,
            triangles: no_grad(|| shape.geometry())?.triangles.shape()?[0],
            stage: Stage::Shape(shape),
            shown: OnceCell::new(),
        })
    }

    /// The subject that was photographed. The fit never reads it, but [`scores`](Trainer::scores) compares with it.
    #[must_use]
    pub fn with_truth(self, truth: Option<&'a Subject>) -> Self {
        Self { truth, ..self }
    }

    /// Pictures fix only the product of light and colour, and a light that took the subject's tint would leave no room
    /// for its white parts. So in the first stage the light's mean is held at the grey that those need.
    fn radiance(&self) -> Var<Vec3> {
        match self.stage {
            Stage::Shape(_) => &self.light * (self.views.brightness.max(MIN_BRIGHTNESS) / self.light.mean()),
            Stage::Refinement(_) => Var::from(&self.light),
        }
    }

    /// The shape as it is now, cleaned, unwrapped and baked.
    fn fix_topology(&self, shape: &Shape) -> Result<Refinement> {
        let geometry = &shape.geometry()?;
        let mut solid = Solid { positions: geometry.positions.to_vec()?, triangles: geometry.triangles.to_vec()? };
        ensure!(
            solid.positions.iter().all(|position| position.is_finite()),
            "the surface has a vertex that is not finite"
        );
        let mut pixels = vec![0; solid.triangles.len()];
        for shots in self.views.shots(WITNESSES) {
            let seen = Visibility::new(geometry, &shots)?.seen.triangle.to_vec()?;
            seen.into_iter().filter_map(|row| usize::try_from(row).ok()).for_each(|row| pixels[row] += 1);
        }
        solid.keep_what_is_seen(&pixels);
        remesh(&mut solid, self.cell);
        let refinement =
            Refinement::new(&self.studio.device, Atlas::new(solid, self.cell, self.recipe.texture), self.cell)?;
        refinement.bake(&shape.paint)?;
        Ok(refinement)
    }

    fn begin(&mut self, refinement: Refinement) -> Result<()> {
        let radiance = self.radiance().into_tensor()?;
        self.light.update(|mut light| light.copy_from(radiance.view()))?;
        self.adam = refinement.optimiser(&self.light, self.recipe.steps - self.recipe.shape_steps())?;
        self.triangles = refinement.atlas.corners.len();
        self.stage = Stage::Refinement(refinement);
        Ok(())
    }

    fn with_textures<R>(&self, work: impl FnOnce(&Refinement) -> Result<R>) -> Result<R> {
        no_grad(|| match &self.stage {
            Stage::Shape(shape) => work(&self.fix_topology(shape)?),
            Stage::Refinement(refinement) => work(refinement),
        })
    }

    /// The mesh so far, in the scene's own coordinates.
    pub fn asset(&self) -> Result<Asset> {
        self.with_textures(|refinement| refinement.asset(&self.ball))
    }

    /// The light so far.
    pub fn light(&self) -> Result<Cube> {
        Ok(Cube::download(self.radiance().read()?.view())?)
    }

    fn show(&self, asset: Asset, light: &Cube) -> Result<Shown> {
        Ok(Shown { painter: AssetPainter::in_studio(self.studio.clone(), &asset, light)?, asset })
    }

    fn shown(&self) -> Result<&Shown> {
        if let Some(shown) = self.shown.get() {
            return Ok(shown);
        }
        let shown = self.show(self.asset()?, &self.light()?)?;
        Ok(self.shown.get_or_init(|| shown))
    }

    fn update(&mut self) -> Result<Tensor<f32>> {
        if let Stage::Shape(shape) = &self.stage
            && self.step >= self.recipe.shape_steps()
        {
            let refinement = no_grad(|| self.fix_topology(shape))?;
            self.begin(refinement)?;
        }
        let mut batch = self.views.batch(self.step);
        let light = &self.studio.prefilter(&self.radiance())?;
        let (loss, regularisers) = match &self.stage {
            Stage::Shape(shape) => {
                let (loss, regularisers, triangles) = shape.losses(&self.studio, &batch, light)?;
                self.triangles = triangles;
                (loss, regularisers)
            }
            Stage::Refinement(refinement) => {
                batch.shots.samples = self.recipe.samples;
                refinement.losses(&self.studio, &batch, light)?
            }
        };
        let mut gradients = (loss.loss(1.0)? + regularisers + neutral_light(&self.light)?).backward()?;
        if let Stage::Refinement(refinement) = &self.stage {
            refinement.spread(&mut gradients)?;
        }
        self.adam.step(&gradients)?;
        Ok(loss.into_tensor()?)
    }
}

impl Sealed for MeshTrainer<'_> {}

impl Trainer for MeshTrainer<'_> {
    const KIND: &'static str = "mesh";
    const PARTS: &'static str = "triangles";
    const FILES: &'static [&'static str] =
        &["mesh.glb", LIGHT_FILE, "mesh.obj", "mesh.mtl", "albedo.png", "roughness.png", "metalness.png", "normal.png"];

    fn capture(&self) -> &Capture {
        self.capture
    }

    fn steps(&self) -> u64 {
        self.recipe.steps
    }

    fn steps_taken(&self) -> u64 {
        self.step
    }

    fn step(&mut self) -> Result<Tensor<f32>> {
        self.shown.take();
        let loss = self.update().with_context(|| format!("at step {}", self.step))?;
        self.step += 1;
        Ok(loss)
    }

    fn size(&self) -> usize {
        self.shown.get().map_or(self.triangles, |shown| shown.asset.triangles.len())
    }

    fn render(&self, camera: &Camera, background: Vec3) -> Result<Tensor<Vec3>> {
        self.shown()?.painter.draw_over(camera, background)
    }

    fn save(&mut self, folder: &Path) -> Result<Vec<String>> {
        let path = &folder.join(Self::FILES[0]);
        self.with_textures(|refinement| {
            refinement.asset(&self.ball)?.save(path)?;
            refinement.save_obj(&self.ball, folder)
        })?;
        let light_path = &folder.join(LIGHT_FILE);
        self.light()?.to_lat_long(4 * LIGHT_SIZE).save(light_path)?;
        self.shown = self.show(Asset::open(path)?, &open_light(light_path)?)?.into();
        Ok(Vec::new())
    }

    fn scores(&self) -> Result<Vec<(&'static str, f64)>> {
        let Shown { asset, painter } = self.shown()?;
        let views = &self.capture.held_out;
        let mut all = Vec::from_iter(["pieces", "holes"].into_iter().zip(scores::pieces_and_holes(asset)?));
        if let Some(truth) = self.truth {
            all.push(("chamfer", scores::distance(asset, &truth.asset)?));
            all.push(("relit_psnr", scores::relit_psnr(&self.studio, asset, &truth.asset, views)?));
        }
        all.push(("iou", scores::iou(painter, views)?));
        Ok(all)
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = begin_checkpoint(self);
        keep_all(self.stage.parameters(&self.light), &self.adam, &mut checkpoint)?;
        let stage = match &self.stage {
            Stage::Shape(shape) => shape.keep(&mut checkpoint).map(|()| "shape")?,
            Stage::Refinement(refinement) => {
                refinement.atlas.keep(&mut checkpoint);
                "refinement"
            }
        };
        checkpoint.put_value("stage", &stage)?;
        checkpoint.put_value("centre", &self.ball.center.map(|length| length as f32))?;
        checkpoint.put_value("radius", &(self.ball.radius as f32))?;
        checkpoint.put_value("cell", &self.cell)?;
        Ok(checkpoint)
    }

    fn resume(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        check_origin(self, checkpoint)?;
        let device = &self.studio.device.clone();
        let centre: [f32; 3] = checkpoint.value("centre")?;
        let radius: f32 = checkpoint.value("radius")?;
        let cell: f32 = checkpoint.value("cell")?;
        ensure!(radius.is_normal() && radius > 0.0, "`radius` is not positive");
        ensure!((MIN_CELL..=1.0).contains(&cell), "`cell` is {cell}, expected from {MIN_CELL} to 1");
        let ball = Ball { center: centre.map(f64::from), radius: radius.into() };
        if ball != self.ball {
            self.views = Views::new(device, &self.capture.training, &ball, self.views.batch, self.recipe.seed)?;
        }
        self.ball = ball;
        self.cell = cell;
        self.step = checkpoint.step();
        self.shown.take();
        match checkpoint.value::<String>("stage")?.as_str() {
            "shape" => {
                let shape = Shape::restore(device, checkpoint, cell)?;
                self.adam = shape.optimiser(&self.light, self.recipe.shape_steps())?;
                self.stage = Stage::Shape(shape);
            }
            "refinement" => self.begin(Refinement::new(device, Atlas::restore(checkpoint)?, cell)?)?,
            other => bail!("`stage` is {other:?}, expected shape or refinement"),
        }
        restore_all(self.stage.parameters(&self.light), &mut self.adam, checkpoint)
    }
}
