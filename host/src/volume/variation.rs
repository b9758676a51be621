use gradiance_kernels::math::Divisor;
use gradiance_kernels::volume::{TotalVariation, Variation};

use super::arguments::{NODES_AND_CHANNELS, finite3, grid_size};
use crate::call::Call;
use crate::error::limit;
use crate::{Float, Result, Vec3, View, ViewMut};

operator! {
    /// Adds the gradient of a smoothness penalty to a grid's gradient, in place.
    ///
    /// Each element `g` gets `(axis_weightsₐ / 6) clamp(g − g′, −1, 1)` from each of its up to six neighbours `g′` in the
    /// same channel, where `a` is the axis between them. That is the gradient of a Huber penalty on every edge.
    ///
    /// # Errors
    /// Those of [the family](super#errors), and [`Error::Limit`](crate::Error::Limit) if `Y Z C` reaches 2³¹.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (grid, mut grad) = (cpu.upload(&[0.0, 0.5, 9.0], [3, 1, 1, 1])?, cpu.zeros([3, 1, 1, 1])?);
    /// let inputs = TotalVariationAddGradInputs { grid: grid.view(), axis_weights: Vec3::splat(6.0) };
    /// TotalVariationAddGrad::new(inputs).apply(grad.view_mut())?;
    /// assert_eq!(grad.to_vec()?, [-0.5, -0.5, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct TotalVariationAddGrad<T> as "total_variation_add_grad";
    inputs TotalVariationAddGradInputs {
        /// `[X, Y, Z, C]`, or `[X, Y, Z]` of vectors, which are their own [channels](crate::sampling#channels).
        grid: View<'a, T>,
        /// The penalty's weight along each axis: finite.
        axis_weights: Vec3,
    }
    options {
        /// Whether an element whose gradient is ±0 is left alone, which keeps a sparse gradient sparse.
        skip_zero: bool = false,
    }
    updates apply(grad: T);
}

impl<T: Float> TotalVariationAddGrad<'_, T> {
    /// Adds to `grad`, which has the grid's shape and is f32.
    pub fn apply(&self, grad: ViewMut<'_, T>) -> Result<()> {
        let TotalVariationAddGradInputs { grid, axis_weights } = self.inputs;
        let (grid, grad) = (grid.open_channels()?, grad.open_channels()?);
        let shape = grid.shape();
        let mut call = Call::new(Self::OP, grid.device());
        let [planes, rows, _] = grid_size(Self::OP, "grid", shape, NODES_AND_CHANNELS, 1)?;
        limit(Self::OP, "the number of floats in a plane", (shape.count() / shape[0]) as u128, i32::MAX as usize)?;
        let variation = Variation {
            planes,
            rows: Divisor::new(rows as usize),
            row_len: Divisor::new(shape[2] * shape[3]),
            channels: shape[3] as u32,
            axis_weights: finite3(Self::OP, "axis_weights", axis_weights)?,
            skip_zero: self.skip_zero,
            grid: call.read("grid", grid, &shape)?,
            grad: call.update_f32("grad", grad, &shape)?,
        };
        // SAFETY: both buffers have the shape that the sizes come from, and the width divides a row.
        unsafe {
            if variation.row_len.get().is_multiple_of(4) {
                call.launch(&TotalVariation::<4>(variation))?;
            } else {
                call.launch(&TotalVariation::<1>(variation))?;
            }
        }
        call.finish()
    }
}
