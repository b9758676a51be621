//! How the GPU adds the gradients of consecutive samples to a grid.
//!
//! Each lane finds one sample's cell and puts it in shared memory. Then each follows one corner through the samples,
//! and adds up all that a node gets before its one atomic. Neighbouring lanes take neighbouring channels and nodes,
//! whose atomics go out in one transaction.

use super::lattice::Cell;
use crate::gpu::shared::Shared;
use crate::gpu::warp;

/// Words in each of the four arrays of a [`CellStage`], padded so that the next starts four banks on.
const QUARTER: u32 = 164;

/// A warp's 32 cells in shared memory: four corners' nodes, the other four's, and their weights likewise.
#[derive(Clone, Copy)]
pub struct CellStage(Shared<u32>);

impl CellStage {
    pub const BYTES: u32 = 4 * 4 * QUARTER;

    #[inline(always)]
    pub fn at(byte_offset: u32) -> Self {
        Self(Shared::at(byte_offset))
    }

    /// Skewed, so that teams of 8 lanes read from different banks.
    #[inline(always)]
    fn place(slot: u32) -> u32 {
        4 * slot + slot / 8 * 8
    }

    /// # Safety
    /// The stage must be this warp's, and the slot this lane's, with a barrier between this and any read.
    #[inline(always)]
    pub unsafe fn write(self, slot: u32, cell: &Cell) {
        debug_assert!(slot < warp::SIZE);
        for half in 0..2 {
            let (mut nodes, mut weights) = ([0; 4], [0; 4]);
            for corner in 0..4 {
                nodes[corner] = cell.nodes[4 * half + corner];
                weights[corner] = cell.weights[4 * half + corner].to_bits();
            }
            // SAFETY: the caller's contract.
            unsafe {
                self.0.write4(Self::place(slot) + half as u32 * QUARTER, nodes);
                self.0.write4(Self::place(slot) + (2 + half as u32) * QUARTER, weights);
            }
        }
    }

    /// A corner's node and weight.
    ///
    /// # Safety
    /// The slot must have been written, with a barrier since.
    #[inline(always)]
    pub unsafe fn read(self, slot: u32, corner: u32) -> (u32, f32) {
        let index = Self::place(slot) + corner / 4 * QUARTER + corner % 4;
        // SAFETY: the caller's contract.
        unsafe { (self.0.read(index), f32::from_bits(self.0.read(index + 2 * QUARTER))) }
    }
}

/// What one corner's node has gathered from consecutive samples.
pub struct NodeSum<const N: usize> {
    node: u32,
    sums: [f32; N],
}

impl<const N: usize> NodeSum<N> {
    pub const EMPTY: Self = Self { node: 0, sums: [0.0; N] };

    /// Adds `terms` for `node`, first handing `emit` what another node had gathered.
    #[inline(always)]
    pub fn push(&mut self, node: u32, terms: [f32; N], emit: impl FnOnce(u32, [f32; N])) {
        let moved = node != self.node;
        if moved {
            self.flush(emit);
        }
        self.node = node;
        for lane in 0..N {
            self.sums[lane] = terms[lane] + if moved { 0.0 } else { self.sums[lane] };
        }
    }

    #[inline(always)]
    pub fn flush(&self, emit: impl FnOnce(u32, [f32; N])) {
        if self.sums.iter().fold(false, |any, &sum| any | (sum != 0.0)) {
            emit(self.node, self.sums);
        }
    }
}
