//! Constants that the loader writes into a kernel's PTX, so that the driver compiles only what a launch can reach.
//!
//! Each form that a program meets is compiled once, so a kernel should have few.

use super::gpu_only;

/// Which parts of a kernel a launch needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Form {
    /// A bit for each optional path, with meanings that are the kernel's own.
    pub paths: u32,
    /// Which of its formulas it uses: less than [`Kernel::VARIANTS`](crate::kernel::Kernel::VARIANTS).
    pub variant: u32,
}

/// The paths whose condition holds.
pub fn chosen<const N: usize>(paths: [(u32, bool); N]) -> u32 {
    paths.into_iter().filter(|&(_, is_taken)| is_taken).map(|(bit, _)| bit).sum()
}

/// Whether the launch's [`Form::paths`] has any of these bits.
#[inline(always)]
pub fn has_path(bits: u32) -> bool {
    paths() & bits != 0
}

#[inline(always)]
fn paths() -> u32 {
    gpu_only!(ptx: super::ptx_value!("mov.u32 {}, FORM_PATHS;", reg32), emulated: emulator::form().paths)
}

/// The launch's [`Form::variant`].
#[inline(always)]
pub fn variant() -> u32 {
    gpu_only!(ptx: super::ptx_value!("mov.u32 {}, FORM_VARIANT;", reg32), emulated: emulator::form().variant)
}

/// The same value, of which rustc then knows nothing. A loop up to it stays one copy in the PTX, and what is computed
/// from it is not moved out of a loop.
#[inline(always)]
pub fn opaque(value: u32) -> u32 {
    super::per_target!(
        ptx: {
            let same;
            // SAFETY: the instruction only copies a register.
            unsafe { core::arch::asm!("mov.u32 {}, {};", out(reg32) same, in(reg32) value, options(nomem, nostack)) };
            same
        },
        host: value,
    )
}
