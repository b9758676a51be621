//! Seeded random inputs.

use fastrand::Rng;
use gradiance::{Element, Float, Result, Storage, Tensor, Vec3, View};
use rayon::prelude::*;

use crate::Bench;

/// The bytes of a view's elements.
pub fn bytes<T: Element>(view: View<'_, T>) -> usize {
    view.shape().count() * size_of::<T>()
}

/// Like [`bytes`], in the view's own storage.
pub fn stored_bytes<T: Float>(view: View<'_, T>) -> usize {
    bytes(view) / if view.storage() == Storage::F32 { 1 } else { 2 }
}

/// A standard normal number, by Marsaglia's polar method.
pub fn normal(rng: &mut Rng) -> f32 {
    loop {
        let (u, v) = (2.0 * rng.f32() - 1.0, 2.0 * rng.f32() - 1.0);
        let square = u * u + v * v;
        if square > 0.0 && square < 1.0 {
            return u * (-2.0 * square.ln() / square).sqrt();
        }
    }
}

pub fn normal3(rng: &mut Rng) -> Vec3 {
    Vec3::new(normal(rng), normal(rng), normal(rng))
}

impl Bench {
    /// A tensor whose element at each row-major index is `element`.
    pub fn generate<T: Element>(
        &self,
        shape: &[usize],
        element: impl Fn(&mut Rng, usize) -> T + Sync,
    ) -> Result<Tensor<T>> {
        const PIECE: usize = 1 << 16;
        let seed = self.seed.replace(self.seed.get() + 1);
        let mut elements = bytemuck::zeroed_vec::<T>(shape.iter().product());
        elements.par_chunks_mut(PIECE).enumerate().for_each(|(piece, slots)| {
            let mut rng = Rng::with_seed(seed << 32 | piece as u64).fork();
            slots.iter_mut().enumerate().for_each(|(offset, slot)| *slot = element(&mut rng, piece * PIECE + offset));
        });
        self.device.upload(&elements, shape)
    }

    fn lanes<T: Float>(&self, shape: &[usize], lane: impl Fn(&mut Rng) -> f32 + Sync) -> Result<Tensor<T>> {
        self.generate(shape, |rng, _| {
            let mut element = [T::default()];
            bytemuck::cast_slice_mut(&mut element).fill_with(|| lane(rng));
            element[0]
        })
    }

    pub fn uniform<T: Float>(&self, shape: &[usize], low: f32, high: f32) -> Result<Tensor<T>> {
        self.lanes(shape, |rng| low + (high - low) * rng.f32())
    }

    pub fn normal<T: Float>(&self, shape: &[usize]) -> Result<Tensor<T>> {
        self.lanes(shape, normal)
    }
}

/// Times both passes of an operator with one output, of the shape of `upstream`:
/// `both_passes!(bench, workload, "op", op, [input views], upstream, OpGrads { input: its view })`.
#[macro_export]
macro_rules! both_passes {
    ($bench:ident, $workload:expr, $name:literal, $op:expr, [$($input:expr),*], $upstream:expr, $grads:ty { $($grad:ident: $like:expr),* }) => {{
        use $crate::inputs::{bytes, stored_bytes};
        let (op, upstream, read) = ($op, $upstream, 0 $(+ stored_bytes($input))*);
        $bench.row($workload, $name, "fwd", read + bytes(upstream), || op.forward())?;
        $bench.row($workload, $name, "bwd", read + stored_bytes(upstream) $(+ bytes($like))*, || {
            let shapes = [$($like.shape()),*];
            let [$($grad),*] = shapes;
            $(let mut $grad = $bench.fresh($grad)?;)*
            op.backward(upstream, <$grads>::default()$(.$grad(gradiance::Grad::set(&mut $grad)))*)
        })?;
    }};
}
