use gradiance_kernels::buffer::{Sink, Write};
use gradiance_kernels::hashgrid::{Differentiate, Encode, Grid};
use gradiance_kernels::matrix::Matrix;

use super::layout::{GridLayout, Interpolation, takes_layout};
use super::lookup::Lookup;
use crate::call::Call;
use crate::{Result, Tensor, View, ViewMut};

operator! {
    /// Features of points from a table of several resolutions: Müller et al., "Instant Neural Graphics Primitives", 2022.
    ///
    /// `y` is `[N, LF]`. On each level of the [`GridLayout`] and each axis, `u = s x + ½` lies between the nodes `⌊u⌋` and
    /// `⌊u⌋ + 1`. The level's `F` columns interpolate the rows of the cell's corners. In wrapping `u32` arithmetic, the
    /// corner `(a, b, c)` has the level's row
    ///
    /// ```text
    /// (a + b r + c r²) mod n                          if rᴰ ≤ n
    /// (a xor 2654435761 b xor 805459861 c) mod n      otherwise
    /// ```
    ///
    /// Points belong in `[0, 1]ᴰ`, and are not clamped. A level on which some `|u|` is not below 2³¹, NaN included,
    /// gives 0 and passes no gradient.
    ///
    /// # Gradients
    /// To the points and the table. A row that no point touches gets exactly 0.
    ///
    /// # Speed
    /// On a GPU a 16-bit table is read as it is. Keep the samples of a ray together: they then share their sums.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) for an option out of range, [`Error::Shape`](crate::Error::Shape) for a
    /// table of another shape than the layout's, and [`Error::Limit`](crate::Error::Limit) for 2³¹ points or more.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{fields::*, *};
    /// let (cpu, layout) = (Device::cpu(), GridLayout::default().levels(4).log2_table_size(12));
    /// let (points, table) = (cpu.upload(&[0.1, 0.5, 0.9], [1, 3])?, cpu.full(0.5, layout.table_shape()?)?);
    /// let y = HashGrid::new(HashGridInputs { points: points.view(), table: table.view() }).grid(layout).forward()?;
    /// approx::assert_abs_diff_eq!(y.to_vec()?[..], [0.5; 8][..], epsilon = 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct HashGrid as "hash_grid";
    inputs HashGridInputs {
        /// `[N, D]`, with `D` 2 or 3. For vectors, pass [`View::scalars`].
        points: View<'a, f32>,
        /// `[E, F]`: see [`GridLayout::table_shape`].
        table: View<'a, f32>,
    }
    options {
        /// The number of levels `L`, from 1 to 32.
        levels: usize = 16,
        /// The most rows of a level, as a power of two from 3 to 24.
        log2_table_size: usize = 19,
        /// The resolution of the first level.
        base_resolution: usize = 16,
        /// The ratio between the resolutions of two levels.
        growth: f32 = 1.38,
        /// How the corners of a cell are weighed.
        interpolation: Interpolation = Interpolation::Linear,
    }
    output y: f32;
    backward HashGridGrads<'a>, from [y];
}

grads!(HashGridGrads for HashGrid { points: f32, table: f32 });
takes_layout!(HashGrid: grid);

impl<'a> HashGrid<'a> {
    fn lookup(&self) -> Result<Lookup<'a>> {
        Lookup::new(Self::OP, self.inputs.points, self.inputs.table, self.grid_options())
    }

    /// Encodes into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.points.device().produce(self.lookup()?.encoding_shape, |y| self.forward_into(y))
    }

    /// Encodes into an existing view.
    pub fn forward_into(&self, y: ViewMut<'_, f32>) -> Result<()> {
        let lookup = self.lookup()?;
        let mut call = Call::new(Self::OP, self.inputs.points.device());
        let y = call.write_matrix("y", y, lookup.encoding_shape)?;
        let grid = lookup.read(&mut call)?;
        // SAFETY: the buffers have the lookup's shapes.
        unsafe { call.launch(&Encode::new(grid, y, false))? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of `y`, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: HashGridGrads<'_>) -> Result<()> {
        let lookup = self.lookup()?;
        let mut call = Call::new(Self::OP, self.inputs.points.device());
        let cotangent = call.read_matrix("upstream", upstream, lookup.encoding_shape)?;
        let targets = lookup.targets(&mut call, grads.points, grads.table)?;
        let grid = lookup.read(&mut call)?;
        // SAFETY: the buffers have the lookup's shapes.
        unsafe { targets.fill(&mut call, grid, cotangent)? };
        call.finish()
    }
}

operator! {
    /// What the backward pass of [`HashGrid`] gives the points, as an operator with a backward pass of its own: the second
    /// order of an eikonal loss.
    ///
    /// ```text
    /// gradient[n] = ∂/∂points[n] Σ_c cotangent[n, c] y[n, c]            [N, D]
    /// ```
    ///
    /// # Gradients
    /// To all three inputs. That of the points has mixed terms even if the interpolation is linear.
    ///
    /// # Errors
    /// Those of [`HashGrid`].
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{fields::*, *};
    /// // One level of 2 × 2 nodes, whose values rise along x.
    /// let (cpu, layout) = (Device::cpu(), GridLayout::default().dimensions(2).features(1).levels(1).base_resolution(2));
    /// let table = cpu.upload(&[0.0, 3.0, 0.0, 3.0, 0.0, 0.0, 0.0, 0.0], layout.table_shape()?)?;
    /// let (points, cotangent) = (cpu.upload(&[0.1, 0.2], [1, 2])?, cpu.full(1.0, [1, 1])?);
    /// let inputs = HashGridGradientInputs { points: points.view(), table: table.view(), cotangent: cotangent.view() };
    /// let gradient = HashGridGradient::new(inputs).grid(layout).forward()?;
    /// approx::assert_abs_diff_eq!(gradient.to_vec()?[..], [3.0, 0.0][..], epsilon = 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct HashGridGradient as "hash_grid_gradient";
    inputs HashGridGradientInputs {
        /// `[N, D]`.
        points: View<'a, f32>,
        /// `[E, F]`.
        table: View<'a, f32>,
        /// `[N, LF]`: the gradient of the encoding.
        cotangent: View<'a, f32>,
    }
    options {
        /// The number of levels `L`, from 1 to 32.
        levels: usize = 16,
        /// The most rows of a level, as a power of two from 3 to 24.
        log2_table_size: usize = 19,
        /// The resolution of the first level.
        base_resolution: usize = 16,
        /// The ratio between the resolutions of two levels.
        growth: f32 = 1.38,
        /// How the corners of a cell are weighed.
        interpolation: Interpolation = Interpolation::Linear,
    }
    output gradient: f32;
    backward HashGridGradientGrads<'a>, from [gradient];
}

grads!(HashGridGradientGrads for HashGridGradient { points: f32, table: f32, cotangent: f32 });
takes_layout!(HashGridGradient: grid);

impl<'a> HashGridGradient<'a> {
    fn lookup(&self) -> Result<Lookup<'a>> {
        let lookup = Lookup::new(Self::OP, self.inputs.points, self.inputs.table, self.grid_options())?;
        let call = Call::new(Self::OP, self.inputs.points.device());
        call.check("cotangent", &self.inputs.cotangent.raw, &lookup.encoding_shape).map(|()| lookup)
    }

    /// Differentiates into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        self.inputs.points.device().produce(self.lookup()?.points_shape, |gradient| self.forward_into(gradient))
    }

    /// Differentiates into an existing view.
    pub fn forward_into(&self, gradient: ViewMut<'_, f32>) -> Result<()> {
        let lookup = self.lookup()?;
        let mut call = Call::new(Self::OP, self.inputs.points.device());
        let gradient = Sink::set(call.write("gradient", gradient, &lookup.points_shape)?);
        let cotangent = call.read_matrix("cotangent", self.inputs.cotangent, lookup.encoding_shape)?;
        let grid = lookup.read(&mut call)?;
        // SAFETY: the buffers have the lookup's shapes.
        unsafe { call.launch(&Differentiate { grid, cotangent, gradient })? };
        call.finish()
    }

    /// Turns `upstream`, the gradient of the result, into those asked for.
    pub fn backward(&self, upstream: View<'_, f32>, grads: HashGridGradientGrads<'_>) -> Result<()> {
        let lookup = self.lookup()?;
        let mut call = Call::new(Self::OP, self.inputs.points.device());
        let directions = call.read("upstream", upstream, &lookup.points_shape)?;
        let cotangent = call.read_matrix("cotangent", self.inputs.cotangent, lookup.encoding_shape)?;
        let d_cotangent = call.sink("grads.cotangent", grads.cotangent, &lookup.encoding_shape)?;
        let targets = lookup.targets(&mut call, grads.points, grads.table)?;
        let grid = Grid { directions, ..lookup.read(&mut call)? };
        // SAFETY: the buffers have the lookup's shapes.
        unsafe {
            if d_cotangent.is_wanted() {
                let target = Matrix::dense(d_cotangent.target.address(0, 0), lookup.encoding_shape);
                call.launch(&Encode::new(grid, target, d_cotangent.write == Write::Add))?;
            }
            targets.fill(&mut call, grid, cotangent)?;
        }
        call.finish()
    }
}
