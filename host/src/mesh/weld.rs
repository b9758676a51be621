use std::hash::{BuildHasher, RandomState};
use std::iter::successors;

use crate::error::{limit, require};
use crate::host_memory::host_zeros;
use crate::{Result, Triangle, Vec3};

/// What [`weld`] returns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Welded {
    /// The vertices that remain, in their old order.
    pub positions: Vec<Vec3>,
    /// Every triangle, in its old row, so that the old indices still serve other attributes. One whose corners have
    /// merged has a repeated index, and draws nothing.
    pub indices: Vec<Triangle>,
    /// The new index of each old vertex.
    pub remap: Vec<i32>,
}

/// Merges vertices that lie within `tolerance` of each other, on the host.
///
/// Files repeat a vertex wherever its normal or texture coordinate changes. To antialiasing each such edge is a
/// silhouette, and normals and Laplacians stop at it. Weld the positions, and keep the old indices for the rest.
///
/// Each vertex joins the first earlier one in reach that remains, so none moves by more than `tolerance`. A tolerance
/// of 0 merges equal positions only. Vertices that are not finite are never merged.
///
/// # Errors
/// [`Error::Argument`](crate::Error::Argument) for an index out of range, or a tolerance that is negative or not
/// finite. [`Error::Limit`](crate::Error::Limit) past 2³¹ − 1 vertices, and
/// [`Error::OutOfMemory`](crate::Error::OutOfMemory) without 28 bytes for each vertex and 12 for each triangle.
///
/// # Examples
/// ```
/// # use gradiance::*;
/// let positions = [Vec3::ZERO, Vec3::X, Vec3::Y, Vec3::Y, Vec3::X, Vec3::ONE];
/// let welded = mesh::weld(&positions, &[Triangle([0, 1, 2]), Triangle([3, 4, 5])], 0.0)?;
/// assert_eq!(welded.indices, [Triangle([0, 1, 2]), Triangle([2, 1, 3])]);
/// # Ok::<(), Error>(())
/// ```
pub fn weld(positions: &[Vec3], indices: &[Triangle], tolerance: f32) -> Result<Welded> {
    const OP: &str = "weld";
    require(OP, "tolerance", tolerance, (0.0..f32::INFINITY).contains(&tolerance), "a finite number, not negative")?;
    let in_range = 0..limit(OP, "the number of vertices", positions.len() as u128, i32::MAX as usize)? as i32;
    for (row, Triangle(corners)) in indices.iter().enumerate() {
        let valid = corners.iter().all(|index| in_range.contains(index));
        require(
            OP,
            "indices",
            format_args!("{corners:?} in row {row}"),
            valid,
            format_args!("indices in {in_range:?}"),
        )?;
    }
    let mut grid = Grid::new(tolerance, positions.len())?;
    let mut remap = host_zeros::<i32>(positions.len())?;
    let mut welded = host_zeros::<Triangle>(indices.len())?;
    remap.iter_mut().zip(positions).for_each(|(index, &position)| *index = grid.insert(position) as i32);
    welded.iter_mut().zip(indices).for_each(|(new, old)| new.0 = old.0.map(|index| remap[index as usize]));
    grid.kept.truncate(grid.count);
    Ok(Welded { positions: grid.kept, indices: welded, remap })
}

/// The vertices kept so far, in cells about twice the tolerance wide. Being that far apart, few of them share a cell.
/// Cells share the chains of a hash table, whose memory is all taken at the start.
struct Grid {
    tolerance: f64,
    kept: Vec<Vec3>,
    count: usize,
    /// For each chain, one more than its last vertex, or 0.
    heads: Vec<u32>,
    /// For each kept vertex, the same for the one before it.
    links: Vec<u32>,
    hasher: RandomState,
}

/// From this many tolerances on, neighbouring f32s are out of each other's reach.
const SPARSE: f64 = (1 << 26) as f64;
/// These leave room for rounding, so that whatever is in reach lies in one of two cells along each axis.
const REACH: f64 = 1.001;
const CELL_WIDTH: f64 = 2.01;

impl Grid {
    fn new(tolerance: f32, vertices: usize) -> Result<Self> {
        Ok(Self {
            tolerance: tolerance.into(),
            kept: host_zeros(vertices)?,
            count: 0,
            heads: host_zeros(vertices.next_power_of_two())?,
            links: host_zeros(vertices)?,
            hasher: RandomState::new(),
        })
    }

    /// Along one axis, the cell that lies `shift` tolerances from a coordinate. Where only an equal one is in reach,
    /// each coordinate is its own cell.
    fn cell(&self, coordinate: f32, shift: f64) -> u32 {
        if f64::from(coordinate.abs()) >= SPARSE * self.tolerance {
            // Adding zero turns -0 into 0.
            return (coordinate + 0.0).to_bits();
        }
        ((f64::from(coordinate) / self.tolerance + shift) / CELL_WIDTH).floor() as i32 as u32
    }

    fn chain(&self, cell: [u32; 3]) -> usize {
        self.hasher.hash_one(cell) as usize & (self.heads.len() - 1)
    }

    /// The first kept vertex in reach.
    fn find(&self, position: Vec3) -> Option<usize> {
        let sides = position.to_array().map(|coordinate| [-REACH, REACH].map(|shift| self.cell(coordinate, shift)));
        let is_distinct =
            |corner: &usize| (0..3).all(|axis| corner >> axis & 1 == 0 || sides[axis][0] != sides[axis][1]);
        let members = |corner: usize| {
            let head = self.heads[self.chain([0, 1, 2].map(|axis| sides[axis][corner >> axis & 1]))];
            successors(head.checked_sub(1), |&index| self.links[index as usize].checked_sub(1))
        };
        let in_reach = |&index: &usize| {
            let gaps = [0, 1, 2].map(|axis| f64::from(self.kept[index][axis]) - f64::from(position[axis]));
            gaps.iter().map(|gap| gap * gap).sum::<f64>() <= self.tolerance * self.tolerance
        };
        (0..8).filter(is_distinct).flat_map(members).map(|index| index as usize).filter(in_reach).min()
    }

    /// The index of the kept vertex that stands for `position`.
    fn insert(&mut self, position: Vec3) -> usize {
        if position.is_finite() {
            if let Some(index) = self.find(position) {
                return index;
            }
            let chain = self.chain(position.to_array().map(|coordinate| self.cell(coordinate, 0.0)));
            self.links[self.count] = std::mem::replace(&mut self.heads[chain], self.count as u32 + 1);
        }
        self.kept[self.count] = position;
        self.count += 1;
        self.count - 1
    }
}
