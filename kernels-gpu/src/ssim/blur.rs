//! A stage as a kernel.

use super::stage::Stage;
use super::tiles::{COLUMNS, Tiles};
use super::{cpu, gpu};
use crate::gpu::form::Form;
use crate::kernel::Kernel;

/// `GROUP` is that of the tiles.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Blur<S, const GROUP: usize> {
    pub tiles: Tiles,
    pub stage: S,
}

impl<S: Stage, const GROUP: usize> Kernel for Blur<S, GROUP> {
    const THREADS: u32 = COLUMNS as u32;
    const RESIDENT_BLOCKS: u32 = S::RESIDENT_BLOCKS;
    const SHARED_BYTES: u32 = gpu::SHARED_BYTES;

    fn form(&self) -> Form {
        Form { paths: self.stage.paths(), variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.tiles.count()
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        // SAFETY: the caller's contract.
        unsafe { gpu::run::<S, GROUP>(&self.tiles, &self.stage) }
    }

    fn tasks(&self) -> usize {
        self.tiles.count()
    }

    #[inline(always)]
    unsafe fn cpu(&self, task: usize) {
        // SAFETY: the caller's contract.
        unsafe { cpu::run::<S, GROUP>(&self.tiles, &self.stage, task) }
    }
}
