//! Seeded wild arguments, for the calls that are no operator and so get none of the registry's checks.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use gradiance::operator::ElementType;
use gradiance::{Device, Error, Float, Result, Tensor};

use super::{deterministic_devices, devices};

pub const WILD_FLOATS: [f32; 9] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, -1e30, 3e9, 1e-42, 0.0, -0.0];
pub const WILD_INDICES: [i32; 6] = [i32::MIN, i32::MAX, -2, -1, 1 << 24, 0];
/// The large ones are past any memory, so that none is slow.
const WILD_SIZES: [usize; 10] = [0, 0, 0, 1, 2, 9, 1 << 41, 1 << 47, usize::MAX / 2 + 1, usize::MAX];
/// More elements than this are only ever asked for by a wild size.
const MAX_ELEMENTS: usize = 1 << 20;

/// Gives usual arguments, and now and then a wild one in their place.
pub struct Wild {
    pub rng: Rng,
    pub device: &'static Device,
    /// The share of wild settings and sizes, most of which are refused.
    share: f32,
}

impl Wild {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    pub fn strikes(&mut self) -> bool {
        self.rng.f32() < self.share
    }

    pub fn number(&mut self, usual: f32) -> f32 {
        if self.strikes() { self.pick(&WILD_FLOATS) } else { usual }
    }

    pub fn size(&mut self, usual: usize) -> usize {
        if self.strikes() { self.pick(&WILD_SIZES) } else { usual }
    }

    pub fn size_among(&mut self, usual: &[usize]) -> usize {
        let usual = self.pick(usual);
        self.size(usual)
    }

    /// At times with an axis more or less.
    pub fn sizes(&mut self, usual: &[usize]) -> Vec<usize> {
        let rank = if self.strikes() && self.rng.bool() { self.rng.usize(..10) } else { usual.len() };
        (0..rank).map(|axis| self.size(usual.get(axis).copied().unwrap_or(1))).collect()
    }

    /// A shape that a tensor can have. It may be empty and vast at once.
    fn shape(&mut self, usual: &[usize]) -> Vec<usize> {
        let shape = if self.rng.usize(..4) == 0 { self.sizes(usual) } else { usual.to_vec() };
        if count(&shape) <= MAX_ELEMENTS { shape } else { usual.to_vec() }
    }

    /// Values from `low` to `high`, of which none, a few or all are wild.
    pub fn floats<T: Float>(&mut self, shape: &[usize], low: f32, high: f32) -> Result<Tensor<T>> {
        let shape = [&self.shape(shape), ElementType::of::<T>().axes].concat();
        let share = self.pick(&[0.0, 0.0, 0.0, 0.02, 0.3, 1.0]);
        let value = |wild: &mut Self| match wild.rng.f32() < share {
            true => wild.pick(&WILD_FLOATS),
            false => low + (high - low) * wild.rng.f32(),
        };
        self.upload(&shape, value)?.into_elements()
    }

    /// Indices up to and with `end`, of which none, a few or all are wild.
    pub fn indices(&mut self, shape: &[usize], end: i32) -> Result<Tensor<i32>> {
        let shape = self.shape(shape);
        let share = self.pick(&[0.0, 0.1, 1.0]);
        self.upload(
            &shape,
            |wild| if wild.rng.f32() < share { wild.pick(&WILD_INDICES) } else { wild.rng.i32(0..=end) },
        )
    }

    fn upload<H: gradiance::HostElement>(
        &mut self,
        shape: &[usize],
        mut value: impl FnMut(&mut Self) -> H,
    ) -> Result<Tensor<H::Element>> {
        // A vast shape gets no values, and is refused.
        let len = if count(shape) <= MAX_ELEMENTS { count(shape) } else { 0 };
        let values: Vec<H> = (0..len).map(|_| value(self)).collect();
        self.device.upload(&values, shape)
    }
}

fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// Runs `attempt` with each seed on each device. It may be refused, but must not panic or fault, and must often get
/// through. `$WILD_ROUNDS` multiplies the number of seeds.
#[track_caller]
pub fn assert_survives(seeds: u64, attempt: impl Fn(&mut Wild) -> Result<()>) {
    let seeds = seeds * std::env::var("WILD_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut failures = Vec::new();
    let mut finished = 0;
    for seed in 0..seeds {
        for device in if seed % 4 == 3 { deterministic_devices() } else { devices() } {
            let share = [0.0, 0.02, 0.05, 0.1, 0.3][seed as usize % 5];
            let mut wild = Wild { rng: Rng::with_seed(seed), device, share };
            match catch_unwind(AssertUnwindSafe(|| attempt(&mut wild))) {
                Ok(Ok(())) => finished += 1,
                Ok(Err(Error::Driver { .. })) | Err(_) => failures.push((seed, device.name())),
                Ok(Err(_)) => {}
            }
        }
    }
    assert_eq!(failures, [], "these seeds panicked or faulted");
    devices().iter().chain(deterministic_devices()).for_each(|device| device.synchronize().unwrap());
    let attempts = seeds * devices().len() as u64;
    println!("{finished} of {attempts} attempts got through");
    assert!(8 * finished >= attempts, "too few for the test to mean much");
}
