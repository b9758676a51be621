use gradiance_kernels::kernel::Entry;
use gradiance_kernels::math::Divisor;
use gradiance_kernels::shading::{Transform, TransformBackward};

use crate::call::{Call, axes, require_shape};
use crate::{Error, Float, Grad, Mat4, Result, Tensor, Vec3, Vec4, View, ViewMut};

/// What points and vectors have in common, with the shapes checked.
struct Batch<'a> {
    op: &'static str,
    /// The names of the sources and of their gradient.
    names: [&'static str; 2],
    sources: View<'a, Vec3>,
    matrix: View<'a, Mat4>,
    /// Of the output.
    shape: [usize; 2],
    /// As the kernels see them: under one matrix, all batches are one.
    batches: usize,
    count: usize,
    shared_sources: bool,
}

impl<'a> Batch<'a> {
    fn new(
        op: &'static str,
        names: [&'static str; 2],
        sources: View<'a, Vec3>,
        matrix: View<'a, Mat4>,
    ) -> Result<Self> {
        let (sets, count) = match sources.shape()[..] {
            [count] => (1, count),
            [sets, count] => (sets, count),
            ref found => return Err(Error::shape(op, names[0], found, "[B, V] or [V]")),
        };
        let [batches] = axes(op, "matrix", matrix.shape(), ["B"])?;
        let expected = format_args!("[1] or [{sets}] (taken from `{}`)", names[0]);
        require_shape(op, "matrix", matrix.shape(), sets == batches || sets == 1 || batches == 1, expected)?;
        let (shape, count) = if batches == 1 { ([sets, count], sets * count) } else { ([batches, count], count) };
        Ok(Self { op, names, sources, matrix, shape, batches, count, shared_sources: sets == 1 && batches != 1 })
    }

    fn forward<T: Float, const OUT: usize>(&self, transformed: ViewMut<'_, T>) -> Result<()>
    where
        Transform<OUT>: Entry,
    {
        let mut call = Call::new(self.op, self.sources.device());
        let kernel = Transform::<OUT> {
            transformed: call.write("transformed", transformed, &self.shape)?,
            sources: call.read(self.names[0], self.sources, &self.sources.shape())?,
            matrices: call.read("matrix", self.matrix, &[self.batches])?,
            source_stride: if self.shared_sources { 0 } else { self.count },
            count: if self.batches == 0 { 0 } else { self.count },
            batches: Divisor::new(self.batches),
        };
        // SAFETY: `new` derived the counts from these shapes.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }

    /// # Safety
    /// `SHARED` must be `shared_sources`.
    unsafe fn backward<T: Float, const OUT: usize, const SHARED: bool>(
        &self,
        upstream: View<'_, T>,
        d_sources: Option<Grad<'_, Vec3>>,
        d_matrix: Option<Grad<'_, Mat4>>,
    ) -> Result<()>
    where
        TransformBackward<OUT, SHARED>: Entry,
    {
        let mut call = Call::new(self.op, self.sources.device());
        let chunks = self.count.div_ceil(TransformBackward::<OUT, SHARED>::CHUNK_LEN);
        let d_matrix = call.sink("grads.matrix", d_matrix, &[self.batches])?;
        let kernel = TransformBackward::<OUT, SHARED> {
            d_sources: call.sink(self.names[1], d_sources, &self.sources.shape())?,
            d_transformed: call.read("upstream", upstream, &self.shape)?,
            sources: call.read(self.names[0], self.sources, &self.sources.shape())?,
            matrices: call.read("matrix", self.matrix, &[self.batches])?,
            d_matrix_shares: call.partial_sums(chunks, d_matrix)?,
            count: self.count,
            batches: self.batches,
            chunks: Divisor::new(chunks),
        };
        // SAFETY: `new` derived the counts from these shapes, and the caller vouches for `SHARED`.
        unsafe { call.launch(&kernel)? };
        call.finish()
    }
}

macro_rules! transform {
    ($(#[doc = $doc:expr])* $name:ident, $inputs:ident, $grads:ident, $op:literal, $sources:ident -> $output:ty, $width:literal) => {
        operator! {
            $(#[doc = $doc])*
            ///
            /// # Errors
            /// [`Error::Shape`](crate::Error::Shape) if the batch sizes differ and neither is 1,
            /// [`Error::Device`](crate::Error::Device) if devices differ.
            pub struct $name as $op;
            inputs $inputs {
                /// `[B, V]`, or `[1, V]` or `[V]` to share them among the matrices.
                $sources: View<'a, Vec3>,
                /// `[B]`, or `[1]` to share it. It acts on column vectors, as glam's do.
                matrix: View<'a, Mat4>,
            }
            output transformed: $output;
            backward $grads<'a>, from [transformed];
        }

        grads!($grads for $name { $sources: Vec3, matrix: Mat4 });

        impl<'a> $name<'a> {
            fn batch(&self) -> Result<Batch<'a>> {
                let names = [stringify!($sources), concat!("grads.", stringify!($sources))];
                Batch::new(Self::OP, names, self.inputs.$sources, self.inputs.matrix)
            }

            /// Computes `transformed`, `[B, V]`, into a new tensor.
            pub fn forward(&self) -> Result<Tensor<$output>> {
                self.inputs.$sources.device().produce(self.batch()?.shape, |transformed| self.forward_into(transformed))
            }

            /// Computes `transformed` into an existing view.
            pub fn forward_into(&self, transformed: ViewMut<'_, $output>) -> Result<()> {
                self.batch()?.forward::<_, $width>(transformed)
            }

            /// Turns `upstream`, the gradient of `transformed`, into those asked for.
            pub fn backward(&self, upstream: View<'_, $output>, grads: $grads<'_>) -> Result<()> {
                let batch = self.batch()?;
                // SAFETY: each branch passes its own condition.
                unsafe {
                    if batch.shared_sources {
                        batch.backward::<_, $width, true>(upstream, grads.$sources, grads.matrix)
                    } else {
                        batch.backward::<_, $width, false>(upstream, grads.$sources, grads.matrix)
                    }
                }
            }
        }
    };
}

transform! {
    /// `matrix · (x, y, z, 1)`, with no divide. Both inputs get gradients, summed over the batch if shared.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (points, matrix) = (cpu.upload(&[Vec3::X], [1, 1])?, cpu.upload(&[Mat4::from_translation(Vec3::Y)], [1])?);
    /// let op = TransformPoints::new(TransformPointsInputs { points: points.view(), matrix: matrix.view() });
    /// assert_eq!(op.forward()?.item()?, Vec4::new(1.0, 1.0, 0.0, 1.0));
    /// # Ok::<(), Error>(())
    /// ```
    TransformPoints, TransformPointsInputs, TransformPointsGrads, "transform_points", points -> Vec4, 4
}

transform! {
    /// The upper-left 3×3 block of `matrix` times each vector. Both inputs get gradients, summed over the batch if
    /// shared; the rest of the matrix gets zeros.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::shading::*;
    /// let cpu = Device::cpu();
    /// let (vectors, matrix) = (cpu.upload(&[Vec3::X], [1, 1])?, cpu.upload(&[Mat4::from_translation(Vec3::Y)], [1])?);
    /// let op = TransformVectors::new(TransformVectorsInputs { vectors: vectors.view(), matrix: matrix.view() });
    /// assert_eq!(op.forward()?.item()?, Vec3::X);
    /// # Ok::<(), Error>(())
    /// ```
    TransformVectors, TransformVectorsInputs, TransformVectorsGrads, "transform_vectors", vectors -> Vec3, 3
}
