use gradiance_kernels::encoding::{Bands, Direct, Encode, EncodeBackward, Layout, MAX_DEGREES, Staged, staged_rows};
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::math::Divisor;

use crate::call::Call;
use crate::error::require;
use crate::{Result, Shape, Tensor, View, ViewMut};

const SECTOR_FLOATS: usize = 8;

operator! {
    /// Sinusoids of `x` at frequencies that double: Mildenhall et al., "NeRF", ECCV 2020, eq. 4.
    ///
    /// `y` is the concatenation along `axis` of blocks that each have the shape of `x`:
    ///
    /// ```text
    /// sin(π x), cos(π x), sin(2π x), cos(2π x), ..., sin(2^(L-1) π x), cos(2^(L-1) π x) [, x]
    /// ```
    ///
    /// So that axis grows `2L` times, or `2L + 1` times with the input. Unlike in some NeRF code, the factor π is
    /// present, sines and cosines alternate, and the input comes last.
    ///
    /// Every sine and cosine is within 1e-6 of the true value, for every finite `x`; any other `x` gives NaN. The
    /// gradient is the true derivative, is recomputed from `x`, and is the same on every run. Only memory limits sizes.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for more than 16 frequencies or an axis that `x` does not have,
    /// and the usual ones for shapes and devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::encoding::*;
    /// let x = Device::cpu().upload(&[0.0, 0.5], [1, 2])?;
    /// let op = PositionalEncoding::new(PositionalEncodingInputs { x: x.view(), frequencies: 1 }).include_input(true);
    /// let y = op.forward()?;
    /// assert_eq!(y.shape(), [1, 6]);
    /// approx::assert_abs_diff_eq!(y.to_vec()?[..], [0.0, 1.0, 1.0, 0.0, 0.0, 0.5][..], epsilon = 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct PositionalEncoding as "positional_encoding";
    inputs PositionalEncodingInputs {
        /// The values to encode, with at least one axis. Gets a gradient. For vectors, pass [`View::scalars`].
        x: View<'a, f32>,
        /// The number of frequencies `L`, at most 16.
        frequencies: usize,
    }
    options {
        /// The axis that grows. A negative one counts from the end.
        axis: isize = -1,
        /// Appends an exact copy of `x` as a last block.
        include_input: bool = false,
    }
    output y: f32;
    backward PositionalEncodingGrads<'a>, from [y];
}

grads!(PositionalEncodingGrads for PositionalEncoding { x: f32 });

/// Chooses the schedule for the length of the rows.
///
/// # Safety
/// As for [`Call::launch`], with buffers of the sizes that `layout` describes.
unsafe fn launch<Pass>(call: &Call<'_>, layout: &Layout, may_stage: bool, pass: Pass) -> Result<()>
where
    Staged<Pass>: Entry,
    Direct<Pass, 1>: Entry,
    Direct<Pass, 4>: Entry,
{
    let rows = staged_rows(layout);
    // SAFETY: the caller's contract, and each schedule's own condition is tested here.
    unsafe {
        if may_stage && rows > 0 {
            call.launch(&Staged { pass, rows })
        } else if layout.width.get().is_multiple_of(4) {
            call.launch(&Direct::<Pass, 4>(pass))
        } else {
            call.launch(&Direct::<Pass, 1>(pass))
        }
    }
}

impl PositionalEncoding<'_> {
    /// How the kernels see `x`, and the shape of `y`.
    fn layout(&self) -> Result<(Layout, Shape)> {
        let shape = self.inputs.x.shape();
        let frequencies = self.inputs.frequencies;
        require(
            Self::OP,
            "frequencies",
            frequencies,
            frequencies <= MAX_DEGREES as usize,
            format_args!("at most {MAX_DEGREES}"),
        )?;
        let rank = shape.len() as isize;
        let expected = format_args!("one of the {rank} axes of `x`, counted from 0 or back from -1");
        require(Self::OP, "axis", self.axis, (-rank..rank).contains(&self.axis), expected)?;
        let axis = self.axis.rem_euclid(rank) as usize;
        let bands = Bands { degrees: frequencies as u32, include_input: self.include_input };
        let mut encoded = shape.to_vec();
        encoded[axis] *= bands.blocks() as usize;
        let width = Divisor::new(shape[axis..].iter().product());
        Ok((Layout { bands, elements: shape.count(), width }, Shape::new(Self::OP, &encoded)?))
    }

    /// Computes `y` into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.x.device().produce(self.layout()?.1, |y| self.forward_into(y))
    }

    /// Computes `y` into an existing view.
    pub fn forward_into(&self, y: ViewMut<'_, f32>) -> Result<()> {
        let (layout, encoded) = self.layout()?;
        let x = self.inputs.x;
        let mut call = Call::new(Self::OP, x.device());
        let pass = Encode { layout, y: call.write("y", y, &encoded)?, x: call.read("x", x, &x.shape())? };
        // SAFETY: the buffers have the shapes that `layout` was made from.
        unsafe { launch(&call, &layout, true, pass)? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of `y`, into that of `x`.
    pub fn backward(&self, upstream: View<'_, f32>, grads: PositionalEncodingGrads<'_>) -> Result<()> {
        let (layout, encoded) = self.layout()?;
        let x = self.inputs.x;
        let mut call = Call::new(Self::OP, x.device());
        let pass = EncodeBackward {
            layout,
            d_x: call.sink("grads.x", grads.x, &x.shape())?,
            d_y: call.read("upstream", upstream, &encoded)?,
            x: call.read("x", x, &x.shape())?,
        };
        // Reads that fill whole sectors gain nothing from the stage. Writes do.
        let may_stage = !layout.width.get().is_multiple_of(SECTOR_FLOATS);
        if pass.d_x.is_wanted() {
            // SAFETY: the buffers have the shapes that `layout` was made from.
            unsafe { launch(&call, &layout, may_stage, pass)? };
        }
        call.finish()
    }
}
