use gradiance_kernels::fields::{self as kernels, Features, MAX_DEGREE};

use crate::call::{Call, axes, in_place};
use crate::error::require;
use crate::tensor::RawView;
use crate::{Result, Tensor, Vec3, View, ViewMut};

operator! {
    /// The real spherical harmonics of each direction, as features `[N, degree²]`.
    ///
    /// For `l < degree`, `−l ≤ m ≤ l` and `k = |m|`:
    ///
    /// ```text
    /// y[l² + l + m] = (−1)ᵏ √(c (2l + 1) (l − k)! / (4π (l + k)!)) Q(z) A(x, y)
    /// ```
    ///
    /// `c` is 1 if `m = 0`, else 2. `Q` is derivative number `k` of Legendre's polynomial `l`. `A` is the imaginary part
    /// of `(x + iy)ᵏ` if `m < 0`, else its real part. So a row begins `0.28209, −0.48860 y, 0.48860 z, −0.48860 x`.
    ///
    /// Directions are not normalised: the value and the gradient are those of this polynomial everywhere. One that is not
    /// finite spoils its own row only. tiny-cuda-nn has the same harmonics, but takes `(direction + 1) / 2`.
    ///
    /// `y` and its gradient are never copied, whatever their strides and storage. On a GPU the fastest is a 16-bit
    /// tensor `[degree², N]`, permuted.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for a degree out of range, and the usual ones for shapes and devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{fields::*, *};
    /// let up = Device::cpu().upload(&[Vec3::Z], [1])?;
    /// let y = ShEncoding::new(ShEncodingInputs { directions: up.view(), degree: 2 }).forward()?;
    /// approx::assert_abs_diff_eq!(y.to_vec()?[..], [0.28209, 0.0, 0.48860, 0.0][..], epsilon = 1e-5);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct ShEncoding as "sh_encoding";
    inputs ShEncodingInputs {
        /// `[N]`: usually unit vectors. Gets a gradient.
        directions: View<'a, Vec3>,
        /// The number of bands, from 1 to 8, as in tiny-cuda-nn. **The splats count from 0: 4 here is their degree 3.**
        degree: usize,
    }
    output y: f32;
    backward ShEncodingGrads<'a>, from [y];
}

grads!(ShEncodingGrads for ShEncoding { directions: Vec3 });

impl ShEncoding<'_> {
    /// Of `y`.
    fn shape(&self) -> Result<[usize; 2]> {
        let ShEncodingInputs { directions, degree } = self.inputs;
        let expected = format_args!("from 1 to {MAX_DEGREE}");
        require(Self::OP, "degree", degree, (1..=MAX_DEGREE).contains(&degree), expected)?;
        Ok([axes(Self::OP, "directions", directions.shape(), ["N"])?[0], degree * degree])
    }

    /// `y` or its gradient, where it lies.
    fn features(&self, call: &Call<'_>, argument: &'static str, view: RawView<'_>) -> Result<Features> {
        let [rows, columns] = self.shape()?;
        call.check(argument, &view, &[rows, columns])?;
        Ok(Features { matrix: in_place(view, [rows, columns]), rows, degree: self.inputs.degree })
    }

    /// Computes `y` into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.directions.device().produce(self.shape()?, |y| self.forward_into(y))
    }

    /// Computes `y` into an existing view.
    pub fn forward_into(&self, y: ViewMut<'_, f32>) -> Result<()> {
        let mut call = Call::new(Self::OP, self.inputs.directions.device());
        let features = self.features(&call, "y", y.raw)?;
        let directions = call.read("directions", self.inputs.directions, &[features.rows])?;
        // SAFETY: the features are those of an exclusive view on this device, with a row for each direction.
        unsafe { call.launch(&kernels::Harmonics { directions, features })? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of `y`, into that of the directions.
    pub fn backward(&self, upstream: View<'_, f32>, grads: ShEncodingGrads<'_>) -> Result<()> {
        let mut call = Call::new(Self::OP, self.inputs.directions.device());
        let upstream = self.features(&call, "upstream", upstream.raw)?;
        let kernel = kernels::HarmonicsBackward {
            upstream,
            directions: call.read("directions", self.inputs.directions, &[upstream.rows])?,
            d_directions: call.sink("grads.directions", grads.directions, &[upstream.rows])?,
        };
        if kernel.d_directions.is_wanted() {
            // SAFETY: `upstream` is on this device and only read, and the other buffers have an element for each row.
            unsafe { call.launch(&kernel)? };
        }
        call.finish()
    }
}
