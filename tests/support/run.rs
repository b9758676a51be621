//! One run of an operator: hands it its arguments by name, and collects its results.
//!
//! Tensors are named as in the recorded cases: `in.X`, `out.X`, `dout.X` and `din.X`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use fastrand::Rng;
use gradiance::{Device, Element, Float, Grad, Result, Storage, Tensor, View, ViewMut};
use serde::de::DeserializeOwned;

use super::array::{Array, Kind, Number};
use super::slot::Slot;
use super::{Operator, Problem};

/// How the arguments are presented. The results should not depend on it.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Seeds offset, padded and permuted views. It also brings in `forward_into`, and leaves out some results.
    pub awkward: Option<u64>,
    /// Stores some inputs and outputs in bf16.
    pub bf16: bool,
    /// Adds the gradients to targets that hold this, rather than setting them.
    pub add_to: Option<f32>,
    /// Seeds leaving out some upstream gradients.
    pub sparse_upstream: Option<u64>,
    /// Seeds an axis of most inputs and upstream gradients, along which their first slice stands for all.
    pub repeat: Option<(u64, Repeat)>,
    pub fault: Option<(String, Fault)>,
}

/// How a slice is repeated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeat {
    Copied,
    /// With a stride of 0.
    Broadcast,
}

/// A way to spoil one tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    OtherDevice,
    /// Lengthens this axis by 2, or adds one if there are fewer.
    Longer(usize),
}

pub struct Outcome {
    pub result: Result<()>,
    /// Outputs, gradients, and the upstream gradients that were used.
    pub arrays: BTreeMap<String, Array>,
    /// Every tensor that was handed over, and whether it changed.
    pub changed: BTreeMap<String, bool>,
    pub in_bf16: BTreeSet<String>,
    /// The axes of every tensor, without those of its elements.
    pub shapes: BTreeMap<String, Vec<usize>>,
    pub params_read: BTreeSet<String>,
}

pub struct Run<'a> {
    pub device: &'a Device,
    pub problem: &'a Problem,
    settings: &'a Settings,
    slots: RefCell<Vec<(String, Slot)>>,
    arrays: RefCell<BTreeMap<String, Array>>,
    shapes: RefCell<BTreeMap<String, Vec<usize>>>,
    params_read: RefCell<BTreeSet<String>>,
}

impl Operator {
    pub fn execute(&self, device: &Device, problem: &Problem, settings: &Settings) -> Outcome {
        let run = Run {
            device,
            problem,
            settings,
            slots: <_>::default(),
            arrays: <_>::default(),
            shapes: <_>::default(),
            params_read: <_>::default(),
        };
        let result = (self.run)(&run);
        let (mut arrays, mut changed, mut in_bf16) = (run.arrays.take(), BTreeMap::new(), BTreeSet::new());
        for (name, slot) in run.slots.take() {
            let contents = slot.contents(&name).expect("the device should still work");
            let same =
                contents.values.iter().zip(&slot.initial.values).all(|(a, b)| a == b || (a.is_nan() && b.is_nan()));
            assert!(same || name.starts_with("out.") || name.starts_with("din."), "{} changed {name}", self.name);
            changed.insert(name.clone(), !same);
            if slot.storage == Storage::Bf16 {
                in_bf16.insert(name.clone());
            }
            if !name.starts_with("in.") {
                arrays.insert(name, contents);
            }
        }
        Outcome { result, arrays, changed, in_bf16, shapes: run.shapes.take(), params_read: run.params_read.take() }
    }

    /// The results of a plain run, which must succeed.
    #[track_caller]
    pub fn evaluate(&self, device: &Device, problem: &Problem) -> BTreeMap<String, Array> {
        let outcome = self.execute(device, problem, &Settings::default());
        outcome.result.unwrap_or_else(|error| panic!("{} on {device:?}: {error}", self.name));
        outcome.arrays
    }
}

fn rng_for(seed: u64, name: &str) -> Rng {
    Rng::with_seed(name.bytes().fold(seed, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
}

/// What a result's memory holds before the call: NaN, or a number that no index or mask should be.
fn poisoned(like: &Array) -> Array {
    like.map(|_| if like.kind == Kind::Float { f64::NAN } else { 99.0 })
}

/// How many axes of `array` a view of `T` has.
fn view_rank<T: Element>(array: &Array) -> usize {
    array.shape.len() - [1, 4, 16].iter().position(|&widest| T::WIDTH <= widest).unwrap()
}

impl Run<'_> {
    fn place<T: Element>(&self, name: String, mut array: Array, may_be_bf16: bool) -> Result<ViewMut<'_, T>> {
        static OTHER: LazyLock<Device> = LazyLock::new(Device::cpu);
        let mut rank = view_rank::<T>(&array);
        assert_eq!(array.shape[rank..].iter().product::<usize>(), T::WIDTH, "{name} has shape {:?}", array.shape);
        let fault = self.settings.fault.as_ref().filter(|(spoilt, _)| *spoilt == name).map(|&(_, fault)| fault);
        if let Some(Fault::Longer(axis)) = fault {
            if axis < rank {
                array.shape[axis] += 2;
            } else {
                array.shape.insert(0, 2);
                rank += 1;
            }
            array.values.resize(array.shape.iter().product(), 0.0);
        }
        let device = if fault == Some(Fault::OtherDevice) { &OTHER } else { self.device };
        let mut rng = self.settings.awkward.map(|seed| rng_for(seed, &name));
        let bf16 = self.settings.bf16
            && may_be_bf16
            && array.kind == Kind::Float
            && rng.as_mut().is_none_or(|rng| rng.f32() < 0.7);
        let mut slot = Slot::new(device, array, rank, if bf16 { Storage::Bf16 } else { Storage::F32 }, rng)?;
        // SAFETY: the strides are those of the slot, whose memory lives as long as this run and has no other view.
        let view = unsafe {
            ViewMut::from_raw_parts(
                device,
                slot.start()?,
                &slot.initial.shape[..rank],
                &slot.strides[..rank],
                slot.storage,
            )
        };
        self.shapes.borrow_mut().insert(name.clone(), slot.initial.shape[..rank].to_vec());
        self.slots.borrow_mut().push((name, slot));
        view
    }

    fn place_shared<T: Element>(&self, name: String, array: Array, may_be_bf16: bool) -> Result<View<'_, T>> {
        let place = |array| self.place(name.clone(), array, may_be_bf16).map(ViewMut::into_view);
        let Some((seed, repeat)) = self.settings.repeat else { return place(array) };
        let shape = array.shape[..view_rank::<T>(&array)].to_vec();
        let axis = rng_for(seed, &name).usize(..=shape.len());
        match repeat {
            _ if axis == shape.len() || array.values.is_empty() => place(array),
            Repeat::Copied => place(array.first_repeated(axis, shape[axis])),
            Repeat::Broadcast => place(array.first_repeated(axis, 1))?.broadcast(shape),
        }
    }

    fn recorded(&self, name: &str) -> Array {
        self.arrays.borrow()[&format!("out.{name}")].clone()
    }

    pub fn has_input(&self, name: &str) -> bool {
        self.problem.inputs.contains_key(name)
    }

    pub fn input<T: Element>(&self, name: &str) -> Result<View<'_, T>> {
        self.place_shared(format!("in.{name}"), self.problem.inputs[name].clone(), true)
    }

    /// An input that the operator changes, which is recorded as the output of that name.
    pub fn in_place<T: Element>(&self, name: &str) -> Result<ViewMut<'_, T>> {
        self.place(format!("out.{name}"), self.problem.inputs[name].clone(), false)
    }

    pub fn param<P: DeserializeOwned>(&self, name: &str) -> P {
        self.params_read.borrow_mut().insert(name.into());
        let value = self.problem.params.get(name).unwrap_or_else(|| panic!("no parameter `{name}`"));
        P::deserialize(value).unwrap_or_else(|error| panic!("parameter `{name}`: {error}"))
    }

    /// A parameter that the recorded cases do not have.
    pub fn param_or<P: DeserializeOwned>(&self, name: &str, default: P) -> P {
        if self.problem.params.contains_key(name) { self.param(name) } else { default }
    }

    /// A parameter that names one of `choices`.
    pub fn choice<P: Copy>(&self, name: &str, choices: &[(&str, P)]) -> P {
        let chosen: String = self.param(name);
        choices.iter().find(|(known, _)| *known == chosen).unwrap_or_else(|| panic!("unknown {name} `{chosen}`")).1
    }

    pub fn output<T: Element<Scalar: Number>>(&self, name: &str, view: View<'_, T>) -> Result<()> {
        self.shapes.borrow_mut().insert(format!("out.{name}"), view.shape().to_vec());
        self.arrays.borrow_mut().insert(format!("out.{name}"), Array::download(view)?);
        Ok(())
    }

    /// Whether this run also calls `forward_into`.
    pub fn uses_targets(&self) -> bool {
        self.settings.awkward.is_some()
    }

    fn keeps(&self, seed: Option<u64>, name: &str) -> bool {
        seed.is_none_or(|seed| self.settings.fault.is_some() || rng_for(!seed, name).f32() < 0.75)
    }

    pub fn wants_target(&self, name: &str) -> bool {
        self.keeps(self.settings.awkward, name)
    }

    /// A view for `forward_into`, shaped like the output already recorded, which it replaces.
    pub fn target<T: Element>(&self, name: &str) -> Result<ViewMut<'_, T>> {
        self.place(format!("out.{name}"), poisoned(&self.recorded(name)), true)
    }

    /// Runs and records the forward pass of an operator with one output.
    pub fn forward<T: Element<Scalar: Number>>(
        &self,
        name: &str,
        output: Result<Tensor<T>>,
        forward_into: impl FnOnce(ViewMut<'_, T>) -> Result<()>,
    ) -> Result<()> {
        self.output(name, output?.view())?;
        if self.uses_targets() { forward_into(self.target(name)?) } else { Ok(()) }
    }

    pub fn has_upstream(&self, name: &str) -> bool {
        self.problem
            .upstream
            .as_ref()
            .map_or_else(|| self.keeps(self.settings.sparse_upstream, name), |given| given.contains_key(name))
    }

    /// The upstream gradient of an output already recorded.
    pub fn upstream<T: Float>(&self, name: &str) -> Result<View<'_, T>> {
        let (like, mut rng) = (self.recorded(name), rng_for(1, name));
        let array = match &self.problem.upstream {
            Some(given) => given.get(name).cloned().unwrap_or_else(|| like.map(|_| 0.0)),
            // Multiples of 1/64 are exact in bf16, and a bias keeps long sums from cancelling.
            None => like.map(|_| f64::from(rng.i32(-48..=80)) / 64.0),
        };
        self.place_shared(format!("dout.{name}"), array, self.problem.upstream.is_none())
    }

    pub fn wants_grad(&self, name: &str) -> bool {
        self.has_input(name) && self.keeps(self.settings.awkward, name)
    }

    pub fn grad<T: Float>(&self, name: &str) -> Result<Grad<'_, T>> {
        self.rearranged_grad(name, Ok)
    }

    /// The gradient of an input that the operator is shown through `rearrange`.
    pub fn rearranged_grad<'s, T: Float>(
        &'s self,
        name: &str,
        rearrange: impl FnOnce(ViewMut<'s, T>) -> Result<ViewMut<'s, T>>,
    ) -> Result<Grad<'s, T>> {
        let initial = self.problem.inputs[name].map(|_| self.settings.add_to.map_or(f64::NAN, f64::from));
        let target = rearrange(self.place(format!("din.{name}"), initial, false)?)?;
        Ok(if self.settings.add_to.is_some() { Grad::add(target) } else { Grad::set(target) })
    }
}
