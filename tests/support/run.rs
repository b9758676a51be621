//! One run of an operator: hands it its arguments by name, and collects its results.
//!
//! Tensors are named as in the recorded cases: `in.X`, `out.X`, `dout.X` and `din.X`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use fastrand::Rng;
use gradiance::operator::{AnyGrad, AnyView, AnyViewMut, ElementType};
use gradiance::{Device, Element, Result, Storage, View};
use serde::de::DeserializeOwned;

use super::array::{Array, Kind};
use super::slot::Slot;
use super::{Operator, Problem};

/// How the arguments are presented. The results should not depend on it.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Seeds offset, padded and permuted views. It also brings in `forward_into`, and leaves out some results.
    pub awkward: Option<u64>,
    /// Stores some inputs and outputs in this.
    pub storage: Storage,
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
    pub narrowed: BTreeSet<String>,
    /// The axes of every tensor, without those of its elements.
    pub shapes: BTreeMap<String, Vec<usize>>,
    pub params_read: BTreeSet<String>,
}

pub struct Run<'a> {
    pub device: &'a Device,
    pub problem: &'a Problem,
    pub operator: &'a Operator,
    settings: &'a Settings,
    slots: RefCell<Vec<(String, Slot)>>,
    arrays: RefCell<BTreeMap<String, Array>>,
    shapes: RefCell<BTreeMap<String, Vec<usize>>>,
    params_read: RefCell<BTreeSet<String>>,
}

impl Operator {
    /// A run that has done nothing yet, of this entry or of the one that the problem chooses.
    pub fn start<'a>(&'a self, device: &'a Device, problem: &'a Problem, settings: &'a Settings) -> Run<'a> {
        let (slots, arrays, shapes, params_read) = Default::default();
        let run = Run { device, problem, operator: self, settings, slots, arrays, shapes, params_read };
        Run { operator: (self.redirect)(&run).unwrap_or(self), ..run }
    }

    pub fn execute(&self, device: &Device, problem: &Problem, settings: &Settings) -> Outcome {
        let run = self.start(device, problem, settings);
        let result = (run.operator.run)(&run);
        let mut arrays = run.arrays.take();
        let mut changed = BTreeMap::new();
        let mut narrowed = BTreeSet::new();
        for (name, slot) in run.slots.take() {
            let contents = slot.contents(&name).expect("the device should still work");
            let same =
                contents.values.iter().zip(&slot.initial.values).all(|(a, b)| a == b || (a.is_nan() && b.is_nan()));
            assert!(same || name.starts_with("out.") || name.starts_with("din."), "{} changed {name}", self.name);
            changed.insert(name.clone(), !same);
            if slot.storage != Storage::F32 {
                narrowed.insert(name.clone());
            }
            if !name.starts_with("in.") {
                arrays.insert(name, contents);
            }
        }
        Outcome { result, arrays, changed, narrowed, shapes: run.shapes.take(), params_read: run.params_read.take() }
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

impl Run<'_> {
    /// The order in which the operator sees the axes of a problem's tensor. A spoilt one has another rank.
    fn shown_axes(&self, rank: usize) -> Vec<usize> {
        match rank {
            2 if self.operator.lists_first => vec![1, 0],
            4 if self.operator.lists_first => vec![0, 2, 3, 1],
            _ => (0..rank).collect(),
        }
    }

    /// With `repeated`, an axis of size 1 is shown with that size.
    fn place(
        &self,
        name: String,
        mut array: Array,
        element: ElementType,
        may_be_narrow: bool,
        repeated: Option<(usize, usize)>,
    ) -> Result<AnyViewMut<'_>> {
        static OTHER: LazyLock<Device> = LazyLock::new(Device::cpu);
        assert!(array.shape.ends_with(element.axes), "{name} has shape {:?}", array.shape);
        let mut rank = array.shape.len() - element.axes.len();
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
        let is_narrow = self.settings.storage != Storage::F32
            && may_be_narrow
            && array.kind == Kind::Float
            && rng.as_mut().is_none_or(|rng| rng.f32() < 0.7);
        let mut slot =
            Slot::new(device, array, rank, if is_narrow { self.settings.storage } else { Storage::F32 }, rng)?;

        let mut axes: Vec<_> = slot.initial.shape.iter().copied().zip(slot.strides.iter().copied()).collect();
        repeated.into_iter().for_each(|(axis, size)| axes[axis] = (size, 0));
        let (shape, strides): (Vec<_>, Vec<_>) = self.shown_axes(axes.len()).into_iter().map(|axis| axes[axis]).unzip();
        // SAFETY: the strides are those of the slot, whose memory lives as long as this run and has no other view. One
        // with a repeated axis is only read.
        let view = unsafe { AnyViewMut::from_raw_parts(device, slot.start()?, &shape, &strides, slot.scalar_type()) };
        self.shapes.borrow_mut().insert(name.clone(), slot.initial.shape[..rank].to_vec());
        self.slots.borrow_mut().push((name, slot));
        view
    }

    fn place_shared(
        &self,
        name: String,
        array: Array,
        element: ElementType,
        may_be_narrow: bool,
    ) -> Result<AnyView<'_>> {
        let place = |array, repeated| {
            self.place(name.clone(), array, element, may_be_narrow, repeated).map(AnyViewMut::into_view)
        };
        let Some((seed, repeat)) = self.settings.repeat else { return place(array, None) };
        let rank = array.shape.len() - element.axes.len();
        let axis = rng_for(seed, &name).usize(..=rank);
        match repeat {
            _ if axis == rank || array.values.is_empty() => place(array, None),
            Repeat::Copied => place(array.first_repeated(axis, array.shape[axis]), None),
            Repeat::Broadcast => place(array.first_repeated(axis, 1), Some((axis, array.shape[axis]))),
        }
    }

    fn recorded(&self, name: &str) -> Array {
        self.arrays.borrow()[&format!("out.{name}")].clone()
    }

    pub fn has_input(&self, name: &str) -> bool {
        self.problem.inputs.contains_key(name)
    }

    pub fn any_input(&self, name: &str, element: ElementType) -> Result<AnyView<'_>> {
        self.place_shared(format!("in.{name}"), self.problem.inputs[name].clone(), element, true)
    }

    pub fn input<T: Element>(&self, name: &str) -> Result<View<'_, T>> {
        self.any_input(name, ElementType::of::<T>())?.typed()
    }

    /// An input that the operator changes, which is recorded as the output of that name.
    pub fn in_place(&self, name: &str, element: ElementType) -> Result<AnyViewMut<'_>> {
        self.place(format!("out.{name}"), self.problem.inputs[name].clone(), element, false, None)
    }

    /// A parameter of the problem, or one that it implies.
    pub fn optional_param<P: DeserializeOwned>(&self, name: &str) -> Option<P> {
        self.params_read.borrow_mut().insert(name.into());
        let value = self
            .problem
            .params
            .get(name)
            .cloned()
            .or_else(|| (self.operator.implied)(self.problem).params.remove(name))?;
        Some(P::deserialize(value).unwrap_or_else(|error| panic!("parameter `{name}`: {error}")))
    }

    pub fn param<P: DeserializeOwned>(&self, name: &str) -> P {
        self.optional_param(name).unwrap_or_else(|| panic!("no parameter `{name}`"))
    }

    pub fn any_output(&self, name: &str, view: AnyView<'_>, element: ElementType) -> Result<()> {
        let shown = self.shown_axes(view.shape().len());
        let own_axes: Vec<_> =
            (0..shown.len()).map(|axis| shown.iter().position(|&own| own == axis).unwrap()).collect();
        let array = Array::download_any(view, &own_axes)?;
        self.shapes
            .borrow_mut()
            .insert(format!("out.{name}"), array.shape[..shown.len() - element.axes.len()].to_vec());
        self.arrays.borrow_mut().insert(format!("out.{name}"), array);
        Ok(())
    }

    pub fn output<T: Element>(&self, name: &str, view: View<'_, T>) -> Result<()> {
        self.any_output(name, view.into(), ElementType::of::<T>())
    }

    /// Whether this run also calls `forward_into`. If it does not, it uses saved state and optional plans.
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
    pub fn target(&self, name: &str, element: ElementType) -> Result<AnyViewMut<'_>> {
        self.place(format!("out.{name}"), poisoned(&self.recorded(name)), element, true, None)
    }

    pub fn has_upstream(&self, name: &str) -> bool {
        self.problem
            .upstream
            .as_ref()
            .map_or_else(|| self.keeps(self.settings.sparse_upstream, name), |given| given.contains_key(name))
    }

    /// The upstream gradient of an output already recorded.
    pub fn any_upstream(&self, name: &str, element: ElementType) -> Result<AnyView<'_>> {
        let like = self.recorded(name);
        let mut rng = rng_for(1, name);
        let array = match &self.problem.upstream {
            Some(given) => given.get(name).cloned().unwrap_or_else(|| like.map(|_| 0.0)),
            // Multiples of 1/64 are exact in 16 bits, and a bias keeps long sums from cancelling.
            None => like.map(|_| f64::from(rng.i32(-48..=80)) / 64.0),
        };
        self.place_shared(format!("dout.{name}"), array, element, self.problem.upstream.is_none())
    }

    pub fn upstream<T: Element>(&self, name: &str) -> Result<View<'_, T>> {
        self.any_upstream(name, ElementType::of::<T>())?.typed()
    }

    pub fn wants_grad(&self, name: &str) -> bool {
        self.has_input(name) && self.keeps(self.settings.awkward, name)
    }

    pub fn grad(&self, name: &str, element: ElementType) -> Result<AnyGrad<'_>> {
        let initial = self.problem.inputs[name].map(|_| self.settings.add_to.map_or(f64::NAN, f64::from));
        let target = self.place(format!("din.{name}"), initial, element, false, None)?;
        Ok(if self.settings.add_to.is_some() { AnyGrad::add(target) } else { AnyGrad::set(target) })
    }
}
