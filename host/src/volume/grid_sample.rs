//! Trilinear interpolation of a grid, at listed points or at the nodes of another grid.

use gradiance_kernels::buffer::Input;
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::math::Divisor;
use gradiance_kernels::volume::{self as kernels, GridScatter, Lattice, Listed, Nodes, PointGradients, Points, Probes};

use super::Aabb;
use super::arguments::{NODES_AND_CHANNELS, grid_size};
use crate::call::{Call, Scattered};
use crate::{Float, Grad, Result, Shape, Tensor, Vec3, View, ViewMut};

/// A checked call, with the shapes of its grid and of its values.
struct Sampling<'a, P> {
    call: Call<'a>,
    probes: Probes<P>,
    grid: Input<f32>,
    grid_shape: Shape,
    values_shape: Shape,
}

impl<'a, P: Points> Sampling<'a, P>
where
    kernels::GridSample<P, 1>: Entry,
    kernels::GridSample<P, 4>: Entry,
    GridScatter<P, 1>: Entry,
    GridScatter<P, 4>: Entry,
{
    /// `lattice` is the grid's, and there is a point for each row of channels in `values_shape`.
    fn new(mut call: Call<'a>, grid: View<'a, f32>, lattice: Lattice, points: P, values_shape: Shape) -> Result<Self> {
        let grid_shape = grid.shape();
        let channels = grid.shape()[3];
        let groups = Divisor::new(if channels.is_multiple_of(4) { channels / 4 } else { channels });
        let probes =
            Probes { lattice, points, count: values_shape.count() / channels, channels: channels as u32, groups };
        Ok(Self { grid: call.read("grid", grid, &grid_shape)?, call, probes, grid_shape, values_shape })
    }

    fn is_wide(&self) -> bool {
        self.probes.channels.is_multiple_of(4)
    }

    fn forward(mut self, values: ViewMut<'a, f32>) -> Result<()> {
        let values = self.call.write("values", values, &self.values_shape)?;
        let Self { probes, grid, .. } = self;
        // SAFETY: the buffers have the shapes that the probes were made from, and the width divides the channels.
        unsafe {
            if self.is_wide() {
                self.call.launch(&kernels::GridSample::<P, 4> { probes, grid, values })?;
            } else {
                self.call.launch(&kernels::GridSample::<P, 1> { probes, grid, values })?;
            }
        }
        self.call.finish()
    }

    /// # Safety
    /// `upstream` must have the shape of the values, and `d_grid` that of the grid.
    unsafe fn scatter(&mut self, upstream: Input<f32>, d_grid: Scattered) -> Result<()> {
        let probes = self.probes;
        // SAFETY: the caller's contract, and the width divides the channels.
        unsafe {
            if !d_grid.is_wanted() {
            } else if self.is_wide() {
                self.call.scatter([d_grid], |[d_grid], _| GridScatter::<P, 4>::new(probes, upstream, d_grid))?;
            } else {
                self.call.scatter([d_grid], |[d_grid], _| GridScatter::<P, 1>::new(probes, upstream, d_grid))?;
            }
        }
        Ok(())
    }
}

operator! {
    /// A grid's trilinearly interpolated values at points, as `[..list, C]`.
    ///
    /// On an axis of `n` nodes, `u = (n − 1)(p − min) / (max − min)`; node `⌊u⌋ + 1` weighs `u − ⌊u⌋`, and node `⌊u⌋` the
    /// rest. Nodes out of range count as 0, so values fade to 0 over one cell beyond the box. An axis of one node has
    /// `u = 0` everywhere. A point that is not finite gives 0, and passes no gradient.
    ///
    /// # Gradients
    /// To the grid, which is fastest if consecutive points lie close together, as along a ray; and to the points. On a
    /// node, a point's is the slope towards larger `u`.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let cpu = Device::cpu();
    /// let (grid, points) = (cpu.upload(&[2.0, 4.0], [2, 1, 1, 1])?, cpu.upload(&[Vec3::ZERO, 2.0 * Vec3::X], [2])?);
    /// let op = GridSample::new(GridSampleInputs { grid: grid.view(), points: points.view(), bounds: Aabb::cube(1.0) });
    /// assert_eq!(op.forward()?.to_vec()?, [3.0, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct GridSample<T> as "grid_sample";
    inputs GridSampleInputs {
        /// `[X, Y, Z, C]`, or `[X, Y, Z]` of vectors, which are their own [channels](crate::sampling#channels).
        /// Gets a gradient.
        grid: View<'a, T>,
        /// In any shape `[..list]`. Gets a gradient.
        points: View<'a, Vec3>,
        /// The box that the grid spans.
        bounds: Aabb,
    }
    output values: T;
    backward GridSampleGrads<'a, T>, from [values];
}

grads!(GridSampleGrads<T> for GridSample { grid: T, points: Vec3 });

impl<'a, T: Float> GridSample<'a, T> {
    fn layout(&self) -> Result<(Lattice, Shape)> {
        let GridSampleInputs { grid, points, bounds } = self.inputs;
        let grid = grid.open_channels()?;
        let size = grid_size(Self::OP, "grid", grid.shape(), NODES_AND_CHANNELS, 1)?;
        Ok((
            Lattice::new(size, bounds.checked(Self::OP)?),
            Shape::joined(Self::OP, &points.shape(), &grid.shape()[3..])?,
        ))
    }

    fn sampling(self) -> Result<Sampling<'a, Listed>> {
        let GridSampleInputs { grid, points, .. } = self.inputs;
        let (lattice, values_shape) = self.layout()?;
        let mut call = Call::new(Self::OP, grid.device());
        let points = Listed(call.read("points", points, &points.shape())?);
        Sampling::new(call, grid.open_channels()?, lattice, points, values_shape)
    }

    /// Interpolates into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.inputs.grid.device().produce(self.layout()?.1, |values| self.sampling()?.forward(values))?.close_channels()
    }

    /// Interpolates into an existing view.
    pub fn forward_into(&self, values: ViewMut<'_, T>) -> Result<()> {
        self.sampling()?.forward(values.open_channels()?)
    }

    /// Turns `upstream`, the gradient of the values, into those asked for.
    pub fn backward(&self, upstream: View<'_, T>, grads: GridSampleGrads<'_, T>) -> Result<()> {
        let mut sampling = self.sampling()?;
        let Sampling { probes, grid, grid_shape, values_shape, .. } = sampling;
        let upstream = sampling.call.read("upstream", upstream.open_channels()?, &values_shape)?;
        let d_points = sampling.call.sink("grads.points", grads.points, &self.inputs.points.shape())?;
        let d_grid =
            sampling.call.scattered("grads.grid", grads.grid.map(Grad::open_channels).transpose()?, &grid_shape)?;
        // SAFETY: the buffers have the shapes that the probes were made from, and the width divides the channels.
        unsafe {
            sampling.scatter(upstream, d_grid)?;
            if !d_points.is_wanted() {
            } else if sampling.is_wide() {
                sampling.call.launch(&PointGradients::<4> { probes, grid, upstream, d_points })?;
            } else {
                sampling.call.launch(&PointGradients::<1> { probes, grid, upstream, d_points })?;
            }
        }
        sampling.call.finish()
    }
}

operator! {
    /// A grid over the same box with other numbers of nodes, `[X′, Y′, Z′, C]`: [`GridSample`] at each new node.
    ///
    /// This is how training goes from coarse to fine. From `n` nodes to `2n − 1` the field stays exactly the same. A
    /// coarser grid is not filtered first, and an axis of one node takes the first. The grid gets a gradient.
    ///
    /// # Errors
    /// Those of [the family](super#errors).
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{volume::*, *};
    /// let grid = Device::cpu().upload(&[2.0, 4.0], [1, 1, 2, 1])?;
    /// let finer = ResampleGrid::new(ResampleGridInputs { grid: grid.view(), size: [1, 1, 3] }).forward()?;
    /// assert_eq!(finer.to_vec()?, [2.0, 3.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct ResampleGrid<T> as "resample_grid";
    inputs ResampleGridInputs {
        /// `[X, Y, Z, C]`, or `[X, Y, Z]` of vectors, which are their own [channels](crate::sampling#channels).
        /// Gets a gradient.
        grid: View<'a, T>,
        /// The new numbers of nodes `[X′, Y′, Z′]`, each at least 1.
        size: [usize; 3],
    }
    output values: T;
    backward ResampleGridGrads<'a, T>, from [values];
}

grads!(ResampleGridGrads<T> for ResampleGrid { grid: T });

impl<'a, T: Float> ResampleGrid<'a, T> {
    fn layout(&self) -> Result<(Nodes, Lattice, Shape)> {
        let ResampleGridInputs { grid, size } = self.inputs;
        let grid = grid.open_channels()?;
        let source = grid_size(Self::OP, "grid", grid.shape(), NODES_AND_CHANNELS, 1)?;
        let shape = Shape::joined(Self::OP, &size, &grid.shape()[3..])?;
        let (nodes, lattice) = Nodes::within(source, grid_size(Self::OP, "size", shape, NODES_AND_CHANNELS, 1)?);
        Ok((nodes, lattice, shape))
    }

    fn sampling(self) -> Result<Sampling<'a, Nodes>> {
        let grid = self.inputs.grid;
        let (nodes, lattice, shape) = self.layout()?;
        Sampling::new(Call::new(Self::OP, grid.device()), grid.open_channels()?, lattice, nodes, shape)
    }

    /// Resamples into a new tensor.
    pub fn forward(&self) -> Result<Tensor<T>> {
        self.inputs.grid.device().produce(self.layout()?.2, |values| self.sampling()?.forward(values))?.close_channels()
    }

    /// Resamples into an existing view.
    pub fn forward_into(&self, values: ViewMut<'_, T>) -> Result<()> {
        self.sampling()?.forward(values.open_channels()?)
    }

    /// Turns `upstream`, the gradient of the new grid, into that of the old.
    pub fn backward(&self, upstream: View<'_, T>, grads: ResampleGridGrads<'_, T>) -> Result<()> {
        let mut sampling = self.sampling()?;
        let upstream = sampling.call.read("upstream", upstream.open_channels()?, &sampling.values_shape)?;
        let d_grid = sampling.call.scattered(
            "grads.grid",
            grads.grid.map(Grad::open_channels).transpose()?,
            &sampling.grid_shape,
        )?;
        // SAFETY: both were just checked against those shapes.
        unsafe { sampling.scatter(upstream, d_grid)? };
        sampling.call.finish()
    }
}
