//! A small fit, for the tests and benchmarks of the runtime.

use gradiance::optim::{AdamState, AdamStep, AdamStepInputs};
use gradiance::shading::*;
use gradiance::{Device, Grad, Result, Tensor, Vec3};

/// Fits normals to their brightness under four lights. A step allocates, sums over repeats and updates in place.
pub struct Training {
    pub normals: Tensor<Vec3>,
    pub loss: Tensor<f32>,
    state: AdamState<Vec3>,
    lights: Tensor<Vec3>,
    target: Tensor<f32>,
}

impl Training {
    pub fn new(device: &Device, pixels: usize, seed: u64) -> Result<Self> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut upwards =
            |count| (0..count).map(|_| Vec3::new(rng.f32() - 0.5, rng.f32() - 0.5, 1.0)).collect::<Vec<_>>();
        let truth = device.upload(&upwards(pixels), [1, pixels])?;
        let lights = device.upload(&upwards(4), [4, 1])?;
        let target = Lambert::new(LambertInputs { normal: truth.view(), to_light: lights.view() }).forward()?;
        let normals = device.full(Vec3::Z, [1, pixels])?;
        let state = AdamState::new(device, [1, pixels])?;
        Ok(Self { normals, loss: device.zeros([1])?, state, lights, target })
    }

    /// Every step counts as number 1000, as it would in a recorded graph.
    pub fn step(&mut self) -> Result<()> {
        let device = self.lights.device();
        let shade = Lambert::new(LambertInputs { normal: self.normals.view(), to_light: self.lights.view() });
        let image = shade.forward()?;
        let loss =
            ImageLoss::new(ImageLossInputs { image: image.view(), target: self.target.view() }).metric(Metric::Mse);
        loss.forward_into(self.loss.view_mut())?;
        let mut d_image = device.zeros(image.shape())?;
        let mut d_normals = device.zeros(self.normals.shape())?;
        loss.backward(device.full(1.0, [1])?.view(), ImageLossGrads::default().image(Grad::set(&mut d_image)))?;
        shade.backward(d_image.view(), LambertGrads::default().normal(Grad::add(&mut d_normals)))?;
        let adam = AdamStep::new(AdamStepInputs { grad: d_normals.view(), lr: 0.005 });
        adam.apply_to(self.normals.view_mut(), self.state.mean.view_mut(), self.state.square.view_mut(), 1000)
    }

    /// The normals after this many more steps.
    pub fn run(&mut self, steps: usize) -> Result<Vec<Vec3>> {
        (0..steps).try_for_each(|_| self.step())?;
        self.normals.to_vec()
    }
}
