//! What is trained: a hash grid with a network for the density, and a second network for the colour.

use gradiance::autodiff::{Parameter, Var};
use gradiance::fields::{
    Activation, Contract, Field, GridLayout, Mlp, NetworkLayout, Norm, ShEncoding, ShEncodingInputs,
};
use gradiance::volume::Raw2AlphaNonuni;
use gradiance::{Device, Result, Tensor, Vec3, View};

use super::design::{BASE_RESOLUTION, Design};
use crate::fit::{Checkpoint, Parameters};

const WIDTH: usize = 64;
/// What the first network hands the second. The first of them is the raw density.
const FEATURES: usize = 16;
const DEGREE: usize = 4;
const COLOR_LAYERS: usize = 2;
/// The density is `softplus(raw + bias)` times this many over the shortest step. That is an exponential up to where a step
/// is nearly opaque, and then goes on in a line, so it cannot overflow.
const DENSITY_SCALE: f32 = 4.0;

pub struct Network {
    design: Design,
    table: Parameter<f32>,
    density_weights: Parameter<f32>,
    color_weights: Parameter<f32>,
}

fn grid_layout(design: &Design) -> GridLayout {
    let layout = GridLayout::default().levels(design.levels).log2_table_size(design.log2_table_size);
    layout.base_resolution(BASE_RESOLUTION).growth(design.level_growth)
}

fn density_layout(design: &Design) -> NetworkLayout {
    NetworkLayout::default().inputs(grid_layout(design).outputs()).width(WIDTH).hidden_layers(1).outputs(FEATURES)
}

fn color_layout() -> NetworkLayout {
    let layout = NetworkLayout::default().inputs(FEATURES + DEGREE * DEGREE).width(WIDTH).hidden_layers(COLOR_LAYERS);
    layout.outputs(3).output_activation(Activation::Sigmoid)
}

impl Network {
    pub fn new(device: &Device, design: Design, seed: u64) -> Result<Self> {
        let mut rng = fastrand::Rng::with_seed(seed);
        Ok(Self {
            design,
            table: Parameter::new(grid_layout(&design).initial_table(device, rng.u64(..))?),
            density_weights: Parameter::new(density_layout(&design).initial_weights(device, rng.u64(..))?),
            color_weights: Parameter::new(color_layout().initial_weights(device, rng.u64(..))?),
        })
    }

    /// From a checkpoint that has each of the [`parameters`](Self::parameters) under its name.
    pub fn load(device: &Device, design: Design, checkpoint: &Checkpoint) -> anyhow::Result<Self> {
        let load = |name, shape: &[usize]| checkpoint.tensor::<f32>(name, device, shape).map(Parameter::new);
        Ok(Self {
            design,
            table: load("table", &grid_layout(&design).table_shape()?)?,
            density_weights: load("density_weights", &[density_layout(&design).weights()?])?,
            color_weights: load("color_weights", &[color_layout().weights()?])?,
        })
    }

    pub fn parameters(&self) -> [(&'static str, &Parameter<f32>); 3] {
        [("table", &self.table), ("density_weights", &self.density_weights), ("color_weights", &self.color_weights)]
    }

    pub fn kept(&self) -> Parameters<'_> {
        self.parameters().into_iter().map(|(name, parameter)| (name, parameter as _)).collect()
    }

    pub fn size(&self) -> usize {
        self.parameters().iter().filter_map(|(_, parameter)| parameter.shape().ok()).map(|shape| shape.count()).sum()
    }

    fn scale(&self) -> f32 {
        DENSITY_SCALE / self.design.stride.spacing
    }

    fn bias(&self) -> f32 {
        (self.design.haze / self.design.depth / self.scale()).ln()
    }

    /// The first so many of the features, as `[M, outputs]`.
    fn first_features(&self, points: &Var<Vec3>, outputs: usize) -> Result<Var<f32>> {
        let points = Contract::of(points).norm(Norm::Max).to_unit_cube(true).run()?;
        let field = Field::of(points.scalars(), &self.table, &self.density_weights).grid(grid_layout(&self.design));
        field.network(density_layout(&self.design).outputs(outputs)).run()
    }

    /// `[M, 16]`.
    pub fn features(&self, points: &Var<Vec3>) -> Result<Var<f32>> {
        self.first_features(points, FEATURES)
    }

    /// `[M]`: the first feature.
    pub fn raw_density(&self, points: &Var<Vec3>) -> Result<Var<f32>> {
        Ok(self.first_features(points, 1)?.index(1, 0))
    }

    /// `[M]`: the optical depth of a unit of length.
    pub fn density(&self, points: View<'_, Vec3>) -> Result<Tensor<f32>> {
        let raw = self.raw_density(&points.to_tensor()?.into())?;
        ((raw + self.bias()).softplus() * self.scale()).into_tensor()
    }

    /// `[M]`: the share of the light that each step stops.
    pub fn alpha(&self, raw_density: Var<f32>, lower: &Var<f32>, upper: &Var<f32>) -> Result<Var<f32>> {
        // The difference comes first, so that a step of no length stops exactly nothing.
        let thickness = (upper - lower) * self.scale();
        Raw2AlphaNonuni::of(raw_density, thickness).bias(self.bias()).run()
    }

    /// `[M, 3]`, from the samples' features and their rays' unit directions.
    pub fn colors(&self, features: Var<f32>, directions: View<'_, Vec3>, ray_index: &Var<i32>) -> Result<Var<f32>> {
        let harmonics = Var::from(ShEncoding::new(ShEncodingInputs { directions, degree: DEGREE }).forward()?);
        let x = Var::concat([features, harmonics.gather(ray_index)], 1);
        Mlp::of(x, &self.color_weights).network(color_layout()).run()
    }
}
