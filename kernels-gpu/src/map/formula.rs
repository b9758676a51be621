//! What a map is.

use super::value::Values;

/// The maths of a per-element operator. `Self` holds its parameters, and is `#[repr(C)]`.
pub trait Map: Copy + Sync {
    type In: Values;
    type Out: Values;

    /// Items for each GPU thread: enough for their loads to cover the latency of memory.
    const ITEMS: usize = items_for(Self::In::LANES);

    /// See [`Kernel::RESIDENT_BLOCKS`](crate::kernel::Kernel::RESIDENT_BLOCKS).
    const RESIDENT_BLOCKS: u32 = 0;

    /// Branch-free and `#[inline(always)]`, so that the CPU driver's loop over it vectorises.
    fn apply(&self, input: Self::In) -> Self::Out;

    /// The number of formulas that a parameter chooses between. The drivers test it outside their loops.
    const VARIANTS: u32 = 1;

    /// The formula chosen, below [`Map::VARIANTS`].
    #[inline(always)]
    fn variant(&self) -> u32 {
        0
    }

    /// The same map with this formula.
    #[inline(always)]
    fn with_variant(self, _variant: u32) -> Self {
        self
    }
}

/// A [`Map`] with a hand-written adjoint.
pub trait Adjoint: Map {
    /// [`Kernel::RESIDENT_BLOCKS`](crate::kernel::Kernel::RESIDENT_BLOCKS) for the backward pass.
    const BACKWARD_RESIDENT_BLOCKS: u32 = 0;

    /// The gradient of every input, recomputing what it needs. Inputs without one get any value.
    fn adjoint(&self, input: Self::In, d_out: Self::Out) -> Self::In;
}

/// The backward pass of `M`, which is itself a map.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Backward<M>(pub M);

impl<M: Adjoint> Map for Backward<M> {
    type In = (M::In, M::Out);
    type Out = M::In;
    const RESIDENT_BLOCKS: u32 = M::BACKWARD_RESIDENT_BLOCKS;
    const VARIANTS: u32 = M::VARIANTS;

    #[inline(always)]
    fn apply(&self, (input, d_out): Self::In) -> M::In {
        self.0.adjoint(input, d_out)
    }

    #[inline(always)]
    fn variant(&self) -> u32 {
        self.0.variant()
    }

    #[inline(always)]
    fn with_variant(self, variant: u32) -> Self {
        Self(self.0.with_variant(variant))
    }
}

const fn items_for(input_lanes: usize) -> usize {
    match input_lanes {
        0..=3 => 8,
        4..=7 => 4,
        8..=21 => 2,
        _ => 1,
    }
}

/// Applies `map` to the first `items` columns of `inputs`, which has a row for each lane.
#[inline(always)]
pub(super) fn apply_all<M: Map, const N: usize>(map: &M, inputs: &[[u32; N]], outputs: &mut [[u32; N]], items: usize) {
    for item in 0..items {
        map.apply(M::In::read(inputs, item)).write(outputs, item);
    }
}
