use gradiance_kernels::buffer::Output;
use gradiance_kernels::kernel::Entry;
use gradiance_kernels::points::{
    Cells, Cloud, CountPoints, FillCells, MAX_SIDE, Pixels, PlaceRows, Planes, Rasterize, RasterizeBackward, Screen,
    Teams,
};

use super::packed::PackedSums;
use super::sizes::point_count;
use crate::call::{Call, Strided, axes, require_shape};
use crate::error::{limit, require};
use crate::{Result, Shape, Vec3, View, ViewMut};

operator! {
    /// Lists, for each pixel, the `K` nearest discs that cover its centre.
    ///
    /// **+x points left and +y points up.** The shorter side spans `[-1, 1]`: with `s = min(H, W)`, the pixel in row
    /// `i` and column `j` has its centre at `((W - 1 - 2j) / s, (H - 1 - 2i) / s)`. A disc covers it if its numbers are
    /// finite, `radius > 0`, `near <= z <= far`, and the squared distance is strictly less than `radius²` in f32.
    ///
    /// Slots are in order of depth, and of row among equal depths. No disc is ever lost, and every run on either device
    /// gives the same result. The scratch memory is 28 bytes a point and about half a byte a pixel, whatever the radii.
    ///
    /// The gradient holds `indices` fixed: `x` and `y` get theirs through `dist_sq`, and `z` through `depth`. Changes
    /// of coverage and of order are steps, and are given none. Give [`saved_indices`](Self::saved_indices) to spare the
    /// backward pass searching again.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) unless `0 <= near <= far`, and for malformed `offsets` on the CPU. A
    /// GPU does not wait to look at them, and then draws each point in some image.
    /// [`Error::Limit`](crate::Error::Limit) for 2³¹ or more points, a side above 131 072, `K` above 2²⁹, or a batch of
    /// more than about 2³⁵ pixels. The usual ones for shapes and devices.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::*;
    /// use gradiance::points::*;
    /// let cpu = Device::cpu();
    /// let points = cpu.upload(&[Vec3::new(1.0, 0.0, 5.0), Vec3::new(1.0, 0.5, 2.0)], [2])?;
    /// let (radius, offsets) = (cpu.full(0.75, [2])?, cpu.upload(&[0, 2], [2])?);
    /// let (points, radius, offsets) = (points.view(), radius.view(), offsets.view());
    /// let op = RasterizePoints::new(RasterizePointsInputs { points, radius, offsets, height: 1, width: 2 });
    /// let slots = op.points_per_pixel(2).forward()?;
    /// assert_eq!(slots.indices.to_vec()?, [1, 0, -1, -1]);
    /// assert_eq!(slots.dist_sq.to_vec()?, [0.25, 0.0, -1.0, -1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct RasterizePoints as "rasterize_points";
    inputs RasterizePointsInputs {
        /// `[P]`: `x` and `y` already projected, and the depth `z`. Gets a gradient.
        points: View<'a, Vec3>,
        /// `[P]`: the radius of each disc, in the units of `x` and `y`.
        radius: View<'a, f32>,
        /// `[N + 1]`: image `n` shows the points `offsets[n]..offsets[n + 1]`. They rise from 0 to `P`.
        offsets: View<'a, i32>,
        /// The rows `H` of each image.
        height: usize,
        /// The columns `W` of each image.
        width: usize,
    }
    optional {
        /// The `indices` that the forward pass gave, which spare the backward pass its search. The forward pass ignores
        /// them.
        saved_indices: View<'a, i32>,
    }
    options {
        /// The slots `K` of a pixel. Each further 16 cost another search where pixels have that many discs.
        points_per_pixel: usize = 8,
        /// The least depth that is drawn: finite, and not negative.
        near: f32 = 0.0,
        /// The greatest depth that is drawn: at least `near`.
        far: f32 = f32::INFINITY,
    }
    outputs RasterizePointsOutputs;
    backward RasterizePointsGrads<'a>, upstream RasterizePointsUpstream<'a>;
}

outputs!(RasterizePointsOutputs, RasterizePointsTargets for RasterizePoints {
    /// `[N, H, W, K]`: the row of `points`, counted over all clouds, or -1 in an empty slot.
    indices: i32,
    /// `[N, H, W, K]`: that point's `z`, or -1.
    depth: f32,
    /// `[N, H, W, K]`: the *squared* distance from the pixel's centre to that point, or -1.
    dist_sq: f32,
});
upstream!(RasterizePointsUpstream for RasterizePoints { depth: f32, dist_sq: f32 });
grads!(RasterizePointsGrads for RasterizePoints { points: Vec3 });

/// The sizes of a call, within their limits.
struct Sizes {
    points: u32,
    cells: Cells,
    /// In all images.
    all_cells: usize,
    screen: Screen,
    slots: Shape,
}

/// Everything that the search reads and writes, but for its tiles.
struct Search {
    cells: Cells,
    store: FillCells,
    slots: usize,
    outputs: (Output<i32>, Output<f32>, Output<f32>),
}

impl Search {
    /// # Safety
    /// As for [`Call::launch`], and the store must be filled.
    unsafe fn launch<const N: usize>(&self, call: &Call<'_>, on_gpu: bool) -> Result<()>
    where
        Rasterize<N>: Entry,
    {
        let Self { cells, store, slots, outputs: (idx, zbuf, dists) } = *self;
        let points = store.cloud.points;
        let starts = store.starts;
        let discs = store.discs.as_input();
        let rows = store.rows.as_input();
        let tiles = Rasterize::<N>::tiles(&cells, on_gpu);
        // SAFETY: the caller's contract.
        unsafe { call.launch(&Rasterize { cells, tiles, slots, points, starts, discs, rows, idx, zbuf, dists }) }
    }
}

impl RasterizePoints<'_> {
    fn sizes(&self) -> Result<Sizes> {
        let RasterizePointsInputs { points, offsets, height, width, .. } = self.inputs;
        let Self { near, far, .. } = *self;
        require(Self::OP, "near", near, near.is_finite() && near >= 0.0, "a finite depth, not negative")?;
        require(Self::OP, "far", far, far >= near, format_args!("at least `near` = {near}"))?;
        let [points] = axes(Self::OP, "points", points.shape(), ["P"])?;
        let [bounds] = axes(Self::OP, "offsets", offsets.shape(), ["N + 1"])?;
        require_shape(Self::OP, "offsets", offsets.shape(), bounds > 0, "[N + 1]")?;
        limit(Self::OP, "the longer side of the image", height.max(width) as u128, MAX_SIDE)?;
        limit(Self::OP, "`points_per_pixel`", self.points_per_pixel as u128, Planes::MAX_LEN)?;
        let screen = Screen { height: height as u32, width: width as u32 };
        let slots = Shape::new(Self::OP, &[bounds - 1, height, width, self.points_per_pixel])?;
        let images = if slots.count() == 0 { 0 } else { slots[0] };
        let cells = Cells::new(Screen { height: screen.height.max(1), width: screen.width.max(1) }, images as u32);
        let all_cells = images as u128 * u128::from(cells.rows) * u128::from(cells.pitch);
        let all_cells = limit(Self::OP, "the number of grid cells", all_cells, u32::MAX as usize)?;
        Ok(Sizes { points: point_count(Self::OP, points)?, cells, all_cells, screen, slots })
    }

    fn check_offsets(&self, points: u32) -> Result<()> {
        let offsets = self.inputs.offsets.to_vec()?;
        let ends = [offsets[0], offsets[offsets.len() - 1]];
        let found = format_args!("a list from {} to {}", ends[0], ends[1]);
        require(Self::OP, "offsets", found, ends == [0, points as i32], format_args!("one from 0 to P = {points}"))?;
        offsets.array_windows().enumerate().try_for_each(|(image, [start, end])| {
            let found = format_args!("{start} and then {end} at image {image}");
            require(Self::OP, "offsets", found, start <= end, "a list that never decreases")
        })
    }

    /// Fills the slots of new tensors.
    pub fn forward(&self) -> Result<RasterizePointsOutputs> {
        let device = self.inputs.points.device();
        let shape = self.sizes()?.slots;
        let mut slots = RasterizePointsOutputs {
            indices: device.unwritten(shape)?,
            depth: device.unwritten(shape)?,
            dist_sq: device.unwritten(shape)?,
        };
        self.forward_into(slots.targets())?;
        Ok(slots)
    }

    /// Fills the slots of existing views.
    pub fn forward_into(&self, targets: RasterizePointsTargets<'_>) -> Result<()> {
        let Sizes { points, cells, all_cells, slots, .. } = self.sizes()?;
        let device = self.inputs.points.device();
        let mut call = Call::new(Self::OP, device);
        let count = points as usize;
        let images = slots[0];
        let cloud = Cloud {
            count,
            points: call.read("points", self.inputs.points, &[count])?,
            radius: call.read("radius", self.inputs.radius, &[count])?,
        };
        let offsets = call.read("offsets", self.inputs.offsets, &[images + 1])?;
        let outputs = (
            call.write("targets.indices", targets.indices, &slots)?,
            call.write("targets.depth", targets.depth, &slots)?,
            call.write("targets.dist_sq", targets.dist_sq, &slots)?,
        );
        if images > 0 && !device.is_gpu() {
            self.check_offsets(points)?;
        }
        if slots.count() == 0 {
            return call.finish();
        }

        let counts = call.zeroed_scratch(&[all_cells + 1])?;
        let tickets = call.scratch(&[count, 2])?;
        let store = FillCells {
            cloud,
            starts: counts.as_input(),
            tickets: tickets.as_input(),
            discs: call.scratch(&[count, 4])?,
            rows: call.scratch(&[count])?,
        };
        let depths = [self.near, self.far.min(f32::MAX)];
        let search = Search { cells, store, slots: self.points_per_pixel, outputs };
        // SAFETY: the buffers have the shapes that the kernels state, and each kernel follows those that it reads from.
        unsafe {
            call.launch(&CountPoints { cloud, cells, depths, offsets, counts, tickets })?;
            call.launch(&PlaceRows { cells, counts })?;
            call.launch(&store)?;
            match self.points_per_pixel {
                ..=8 => search.launch::<8>(&call, device.is_gpu())?,
                _ => search.launch::<16>(&call, device.is_gpu())?,
            }
        }
        call.finish()
    }

    /// Turns the gradients of `depth` and `dist_sq` into that of the points. In a slot whose index is outside `0..P`
    /// they are ignored, even if NaN.
    pub fn backward(&self, upstream: RasterizePointsUpstream<'_>, grads: RasterizePointsGrads<'_>) -> Result<()> {
        if let Some(indices) = self.saved_indices {
            return self.backward_through(indices, upstream, grads);
        }
        let search = |indices: ViewMut<'_, i32>| self.forward_into(RasterizePointsTargets::default().indices(indices));
        let indices = self.inputs.points.device().produce(self.sizes()?.slots, search)?;
        self.backward_through(indices.view(), upstream, grads)
    }

    fn backward_through(
        &self,
        indices: View<'_, i32>,
        upstream: RasterizePointsUpstream<'_>,
        grads: RasterizePointsGrads<'_>,
    ) -> Result<()> {
        let Sizes { points: count, screen, slots, .. } = self.sizes()?;
        let mut call = Call::new(Self::OP, self.inputs.points.device());
        let len = count as usize;
        let points = call.read("points", self.inputs.points, &[len])?;
        let idx = call.read("saved_indices", indices, &slots)?;
        let d_zbuf = call.read("upstream.depth", upstream.depth, &slots)?;
        let d_dists = call.read("upstream.dist_sq", upstream.dist_sq, &slots)?;
        let Strided { buffer, start, strides: [stride] } = call.sink_strided("grads.points", grads.points, [len])?;
        let coordinates = Strided { buffer, start, strides: [stride, 1] };
        let d_points = PackedSums::new(&mut call, coordinates, [len, 3], Teams::new(3, false))?;

        let has_work = d_points.sums.is_wanted() && slots.count() > 0;
        let pixels = Pixels::new(if has_work { slots[0] } else { 0 }, slots[1], slots[2]);
        let planes = Planes::slots_last(slots[1], slots[2], slots[3]);
        // SAFETY: the slots are dense and aligned, and the sums have four floats for each point.
        unsafe {
            call.scatter([d_points.sums], |[d_points], _| RasterizeBackward {
                screen,
                pixels,
                planes,
                idx,
                d_zbuf,
                d_dists,
                count,
                points,
                d_points,
            })?;
            d_points.finish(call)
        }
    }
}
