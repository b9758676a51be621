//! What the test programs share: operators described once, so that every check applies to all of them.

#![allow(dead_code, unused_imports, reason = "each test program uses its own part")]

mod array;
mod entry;
mod generate;
mod passes;
mod problem;
mod run;
mod slot;
mod training;
mod wild;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub use array::Array;
pub use entry::Operator;
pub use generate::{Gen, Scale};
use gradiance::{Device, Result};
pub use passes::Plans;
pub use problem::Problem;
pub use run::{Fault, Outcome, Repeat, Run, Settings};
pub use training::Training;
pub use wild::{WILD_FLOATS, WILD_INDICES, Wild, assert_survives};

fn open_devices() -> Vec<Device> {
    vec![
        Device::cpu(),
        #[cfg(feature = "emulator")]
        Device::emulated_gpu(),
        #[cfg(feature = "gpu-tests")]
        Device::cuda(0).expect("with the gpu-tests feature, the tests need a GPU"),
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

/// CUDA fails a capture during which any thread waits for the whole context, so tests that do either take turns.
pub fn context_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asserts that a call was refused with a message that holds all of `words`.
#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let message = result.expect_err("the call should be refused").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "`{message}` should mention {words:?}");
}
