use gradiance_kernels::buffer::Input;
use gradiance_kernels::densify::{
    Arrange, AxisKeys, BOX_FLOATS, Bound, LEAF_BITS, Level, Mark, Partition, Search, SearchAll,
};
use gradiance_kernels::math::Divisor;

use super::rows::row_count;
use crate::call::Call;
use crate::primitives::{Pairs, Scanner, Sorter};
use crate::{Result, Tensor, Vec3, View, ViewMut};

/// Up to this many points, trying all pairs is less work than the sorts that a tree starts with.
const FEW: usize = 256;

operator! {
    /// Each point's mean squared distance to the 3 nearest of the others, which is what `simple_knn` estimates.
    ///
    /// The neighbours are exact. They come from a balanced k-d tree, whose depth does not depend on how the points
    /// cluster, so the work is about `N log N`. It does not wait, and every device gives the same bits.
    ///
    /// A point with fewer than 3 neighbours gets the mean over those that it has, or 0. Points that coincide are
    /// neighbours at distance 0, and points whose squared distance overflows are not neighbours. A point that is not finite
    /// gets NaN, and is nobody's neighbour. There are no gradients.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless the points and the result are `[N]`,
    /// [`Error::Limit`](crate::Error::Limit) for more than 2²⁹ points, and [`Error::Device`](crate::Error::Device) if
    /// devices differ.
    ///
    /// # Examples
    /// ```
    /// # use gradiance::{splats::*, *};
    /// let points = Device::cpu().upload(&[0.0, 3.0, 6.0, 9.0, 12.0].map(|x| x * Vec3::X), [5])?;
    /// let distances = NeighborDistance::new(NeighborDistanceInputs { points: points.view() }).forward()?;
    /// assert_eq!(distances.to_vec()?, [42.0, 18.0, 18.0, 18.0, 42.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub struct NeighborDistance as "neighbor_distance";
    inputs NeighborDistanceInputs {
        /// `[N]`.
        points: View<'a, Vec3>,
    }
    output distances: f32;
}

impl NeighborDistance<'_> {
    /// Searches into a new tensor.
    pub fn forward(&self) -> Result<Tensor<f32>> {
        let count = row_count(Self::OP, "points", self.inputs.points.shape())?;
        self.inputs.points.device().produce([count], |distances| self.forward_into(distances))
    }

    /// Searches into an existing view.
    pub fn forward_into(&self, distances: ViewMut<'_, f32>) -> Result<()> {
        let count = row_count(Self::OP, "points", self.inputs.points.shape())?;
        let mut call = Call::new(Self::OP, self.inputs.points.device());
        let distances = call.write("distances", distances, &[count])?;
        let points = call.read("points", self.inputs.points, &[count])?;
        if count <= FEW {
            // SAFETY: both buffers have `count` rows.
            unsafe { call.launch(&SearchAll { points, distances })? };
            return call.finish();
        }
        let leaves = count.div_ceil(1 << LEAF_BITS).next_power_of_two();
        let boxes = call.scratch(&[2 * leaves, BOX_FLOATS])?;
        let mut lists = call.scratch::<u32>(&[3, count])?;
        let mut next_lists = call.scratch::<u32>(&[3, count])?;
        let sides = call.scratch(&[count])?;
        let total = call.scratch(&[1])?;
        let scanner = Scanner::new(&mut call, 3 * count)?;
        let arranged = call.scratch(&[count, 4])?;
        // The sorts come first, and borrow what is not yet in use.
        let spare = Pairs { keys: next_lists.part(0, count), values: next_lists.part(count, count) };
        let mut sorter = Sorter::new(&mut call, u32::BITS, Pairs { keys: sides, values: lists.part(0, count) }, spare)?;

        // SAFETY: every buffer was made for this many points and leaves, and is written before it is read. No key is
        // dropped, since none is that of a NaN, so each list is a permutation.
        unsafe {
            for axis in 0..3 {
                sorter.sorted.values = lists.part(axis * count, count);
                call.launch(&AxisKeys { points, axis: axis as u32, keys: sorter.unsorted().keys })?;
                sorter.sort_places(&call, total)?;
            }
            for depth in 0..=leaves.ilog2() {
                let bits = leaves.ilog2() - depth + LEAF_BITS;
                let level = Level { count: Divisor::new(count), lists: lists.as_input(), bits, nodes: 1 << depth };
                call.launch(&Bound { level, points, boxes })?;
                if bits > LEAF_BITS {
                    call.launch(&Mark { level, boxes: boxes.as_input(), sides })?;
                    let sides = sides.as_input();
                    scanner.scan(&call, sides, level.lists, Input::ABSENT, total)?;
                    call.launch(&Partition { level, sides, sums: scanner.sums.as_input(), lists: next_lists })?;
                    std::mem::swap(&mut lists, &mut next_lists);
                }
            }
            let order = lists.as_input();
            call.launch(&Arrange { points, order, arranged })?;
            let arranged = arranged.as_input();
            call.launch(&Search { arranged, order, boxes: boxes.as_input(), leaves: leaves as u32, distances })?;
        }
        call.finish()
    }
}
