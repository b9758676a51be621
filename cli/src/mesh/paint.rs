//! A field of materials, which needs no texture coordinates and so suits a surface whose topology changes.

use gradiance::autodiff::{Parameter, Var};
use gradiance::fields::{Field, GridLayout, NetworkLayout};
use gradiance::{Device, Result, Vec3};

const LEVELS: usize = 8;
const BASE_RESOLUTION: usize = 8;
/// What is added to the field's outputs, and what their sigmoids are multiplied by. It starts as a grey of middling
/// roughness that is hardly a metal, and the finish's first lane stays 0.
const SHIFT: [Vec3; 2] = [Vec3::ZERO, Vec3::new(0.0, 0.0, -3.0)];
const SCALE: [Vec3; 2] = [Vec3::ONE, Vec3::new(0.0, 1.0, 1.0)];

pub struct Paint {
    pub table: Parameter<f32>,
    pub weights: Parameter<f32>,
    grid: GridLayout,
    network: NetworkLayout,
    shift: Var<Vec3>,
    scale: Var<Vec3>,
}

impl Paint {
    /// Its finest level has about this `cell`.
    pub fn new(device: &Device, cell: f32, seed: u64) -> Result<Self> {
        let growth = (2.0 / cell / BASE_RESOLUTION as f32).max(1.0).powf(1.0 / (LEVELS - 1) as f32);
        let grid =
            GridLayout::default().levels(LEVELS).log2_table_size(17).base_resolution(BASE_RESOLUTION).growth(growth);
        let network = NetworkLayout::default().inputs(grid.outputs()).width(32).hidden_layers(1).outputs(6);
        Ok(Self {
            table: Parameter::new(grid.initial_table(device, seed)?),
            weights: Parameter::new(network.initial_weights(device, !seed)?),
            grid,
            network,
            shift: device.upload(&SHIFT, [1, 2])?.into(),
            scale: device.upload(&SCALE, [1, 2])?.into(),
        })
    }

    /// The base colour and the finish at `points`, `[N]`, in the unit ball.
    pub fn at(&self, points: &Var<Vec3>) -> Result<[Var<Vec3>; 2]> {
        let field = Field::of((0.5 * points + 0.5).scalars(), &self.table, &self.weights);
        let raw = field.grid(self.grid).network(self.network).run()?.reshape([points.shape()?[0], 2, 3]);
        let values = (raw.elements::<Vec3>() + &self.shift).sigmoid() * &self.scale;
        Ok([values.index(1, 0), values.index(1, 1)])
    }
}
