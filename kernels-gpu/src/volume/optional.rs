//! Buffers that may be absent.

use crate::buffer::{Input, Output};

/// # Safety
/// If the output is present, as for [`Output::write`].
#[inline(always)]
pub unsafe fn write_if_present<T: Copy>(output: Output<T>, index: usize, value: T) {
    if output.is_present() {
        // SAFETY: the caller's contract.
        unsafe { output.write(index, value) }
    }
}

/// # Safety
/// If the input is present, as for [`Input::read_array`].
#[inline(always)]
pub unsafe fn read_or_zeros<const N: usize>(input: Input<f32>, index: usize) -> [f32; N] {
    // SAFETY: the caller's contract.
    if input.is_present() { unsafe { input.read_array(index) } } else { [0.0; N] }
}
