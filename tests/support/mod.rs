//! What the test programs share: operators described once, so that every check applies to all of them.

#![allow(dead_code, unused_imports, reason = "each test program uses its own part")]

mod array;
mod generate;
mod run;
mod slot;
mod training;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub use array::Array;
pub use generate::{Gen, Scale};
use gradiance::{Device, Result};
pub use run::{Fault, Outcome, Repeat, Run, Settings};

pub use training::Training;

/// An operator as the tests see it.
pub struct Operator {
    pub name: &'static str,
    /// Runs both passes through the public API.
    pub run: fn(&Run) -> Result<()>,
    /// Draws random valid inputs.
    pub generate: fn(&mut Gen) -> Problem,
    /// Converts a recorded tensor, by its name without the prefix, where our layout differs.
    pub adapt: fn(&str, &mut Array),
    /// The relative L2 error allowed between two devices or layouts.
    pub tolerance: f64,
    /// The step of finite differences.
    pub step: f32,
    /// Inputs whose gradient is by definition not the derivative of the forward pass, and has a test of its own.
    pub inexact_gradients: &'static [&'static str],
    /// An absolute bound on each output element of the cases that hold correctly rounded values.
    pub max_error: Option<f64>,
    /// A bad element in the first tensor may spoil more of the second than depends on it. Names match by their start.
    pub spreads: &'static [(&'static str, &'static str)],
    /// Its smallest problem is large, so a check draws only one.
    pub is_costly: bool,
}

impl Operator {
    pub const fn new(name: &'static str, run: fn(&Run) -> Result<()>, generate: fn(&mut Gen) -> Problem) -> Self {
        Self {
            name,
            run,
            generate,
            adapt: |_, _| {},
            tolerance: 2e-5,
            step: 1e-3,
            inexact_gradients: &[],
            max_error: None,
            spreads: &[],
            is_costly: false,
        }
    }
}

/// The arguments of one call.
#[derive(Clone, Default)]
pub struct Problem {
    pub inputs: BTreeMap<String, Array>,
    pub params: serde_json::Map<String, serde_json::Value>,
    /// A recorded case's upstream gradients, of which missing ones are zero. Without them, all are random.
    pub upstream: Option<BTreeMap<String, Array>>,
}

impl Problem {
    pub fn input(mut self, name: &str, array: Array) -> Self {
        self.inputs.insert(name.into(), array);
        self
    }

    pub fn param(mut self, name: &str, value: impl serde::Serialize) -> Self {
        self.params.insert(name.into(), serde_json::to_value(value).unwrap());
        self
    }
}

fn open_devices() -> Vec<Device> {
    vec![
        Device::cpu(),
        #[cfg(feature = "emulator")]
        Device::emulated_gpu(),
        #[cfg(feature = "cuda")]
        Device::cuda(0).expect("with the cuda feature, the tests need a GPU"),
    ]
}

/// The CPU, then every other device that this build has. All tests share them, so that kernels load once.
pub fn devices() -> &'static [Device] {
    static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(open_devices);
    &DEVICES
}

/// Like [`devices`], in deterministic mode.
pub fn deterministic_devices() -> &'static [Device] {
    static DEVICES: LazyLock<Vec<Device>> =
        LazyLock::new(|| open_devices().into_iter().inspect(|device| device.set_deterministic(true)).collect());
    &DEVICES
}

/// Asserts that a call was refused with a message that holds all of `words`.
#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let message = result.expect_err("the call should be refused").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "`{message}` should mention {words:?}");
}

/// The name of a field in the recorded cases: its own, unless the macros below are told `field as other`.
#[macro_export]
macro_rules! recorded {
    ($name:ident) => {
        stringify!($name)
    };
    ($name:ident as $recorded:ident) => {
        stringify!($recorded)
    };
}

/// Fills an operator's gradient requests: `wanted!(run, LambertGrads: normal, to_light)`.
#[macro_export]
macro_rules! wanted {
    ($run:ident, $grads:ty: $($name:ident $(as $recorded:ident)?),*) => {{
        let grads = <$grads>::default();
        $(
            let name = $crate::recorded!($name $(as $recorded)?);
            let grads = grads.$name($run.wants_grad(name).then(|| $run.grad(name)).transpose()?);
        )*
        grads
    }};
}

/// Fills the upstream gradients of an operator with several outputs: `given!(run, SomeUpstream: bary, depth)`.
#[macro_export]
macro_rules! given {
    ($run:ident, $upstream:ty: $($name:ident $(as $recorded:ident)?),*) => {{
        let given = <$upstream>::default();
        $(
            let name = $crate::recorded!($name $(as $recorded)?);
            let given = given.$name($run.has_upstream(name).then(|| $run.upstream(name)).transpose()?);
        )*
        given
    }};
}

/// Runs `forward` and `forward_into` of an operator with several outputs, records them, and gives the former:
/// `forward_all!(run, op, SomeTargets: bary, depth)`.
#[macro_export]
macro_rules! forward_all {
    ($run:ident, $op:ident, $targets:ty: $($name:ident $(as $recorded:ident)?),*) => {{
        let outputs = $op.forward()?;
        $($run.output($crate::recorded!($name $(as $recorded)?), outputs.$name.view())?;)*
        if $run.uses_targets() {
            let targets = <$targets>::default();
            $(
                let name = $crate::recorded!($name $(as $recorded)?);
                let targets = targets.$name($run.wants_target(name).then(|| $run.target(name)).transpose()?);
            )*
            $op.forward_into(targets)?;
        }
        outputs
    }};
}
