use std::collections::HashMap;

use crate::error::{limit, require};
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
/// finite. [`Error::Limit`](crate::Error::Limit) past 2³¹ − 1 vertices.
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
    let mut grid = Grid { tolerance: tolerance.into(), cells: HashMap::new(), kept: Vec::new() };
    let remap: Vec<i32> = positions.iter().map(|&position| grid.insert(position) as i32).collect();
    let indices = indices.iter().map(|triangle| Triangle(triangle.0.map(|index| remap[index as usize]))).collect();
    Ok(Welded { positions: grid.kept, indices, remap })
}

/// The vertices kept so far, in cells twice the tolerance wide. Being that far apart, few of them share a cell.
struct Grid {
    tolerance: f64,
    cells: HashMap<[u64; 3], Vec<usize>>,
    kept: Vec<Vec3>,
}

impl Grid {
    /// A cell's number along one axis, as the bits of a float, which cannot overflow.
    fn cell(&self, coordinate: f64) -> u64 {
        let number = if self.tolerance > 0.0 { (coordinate / (2.0 * self.tolerance)).floor() } else { coordinate };
        // Adding zero turns -0 into 0.
        (number + 0.0).to_bits()
    }

    /// The index of the kept vertex that stands for `position`.
    fn insert(&mut self, position: Vec3) -> usize {
        if position.is_finite() {
            let point = position.to_array().map(f64::from);
            let sides =
                point.map(|coordinate| [-self.tolerance, self.tolerance].map(|step| self.cell(coordinate + step)));
            let corners = if self.tolerance > 0.0 { 0..8 } else { 0..1 };
            let cells =
                corners.filter_map(|corner| self.cells.get(&[0, 1, 2].map(|axis| sides[axis][corner >> axis & 1])));
            let in_reach = |&&index: &&usize| {
                let gaps = [0, 1, 2].map(|axis| f64::from(self.kept[index][axis]) - point[axis]);
                gaps.iter().map(|gap| gap * gap).sum::<f64>() <= self.tolerance * self.tolerance
            };
            if let Some(&index) = cells.flatten().filter(in_reach).min() {
                return index;
            }
            let own = point.map(|coordinate| self.cell(coordinate));
            self.cells.entry(own).or_default().push(self.kept.len());
        }
        self.kept.push(position);
        self.kept.len() - 1
    }
}
