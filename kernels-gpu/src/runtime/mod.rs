//! Kernels that the host's runtime needs whatever the operator: clears, copies, sums and the timer's delay.

mod clear;
mod sum_rows;
mod words;

pub use clear::Clear;
pub use sum_rows::{SumBatch, SumRows};
pub use words::WriteWords;

use core::marker::PhantomData;

use crate::accumulator::ResolveFixedPoint;
use crate::gpu::thread;
use crate::kernel::ItemKernel;
use crate::map::{Map, MapKernel, Value};

/// Copies values bit for bit; the driver does the rest: strides, storage, adding and summing.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Identity<V>(PhantomData<V>);

impl<V: Value + Sync> Map for Identity<V> {
    type In = V;
    type Out = V;

    #[inline(always)]
    fn apply(&self, value: V) -> V {
        value
    }
}

/// Keeps the GPU busy, so that the host can queue the work to be timed behind it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Delay {
    pub nanoseconds: u64,
}

impl ItemKernel for Delay {
    fn items(&self) -> usize {
        1
    }

    #[inline(always)]
    unsafe fn item(&self, _: usize) {
        let start = thread::nanoseconds();
        while thread::nanoseconds().wrapping_sub(start) < self.nanoseconds {}
    }
}

entries!("runtime":
    clear = Clear,
    copy_words = MapKernel<Identity<f32>>,
    copy_bytes = MapKernel<Identity<u8>>,
    sum_rows = SumBatch,
    resolve_fixed_point = ResolveFixedPoint,
    write_words = WriteWords,
    delay = Delay,
);
