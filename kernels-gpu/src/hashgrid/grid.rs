//! A table with the points that look into it, and what the GPU's schedules share.
//!
//! A cell's two faces along x mostly lie in the same sectors, even when hashed. So two lanes share each point and take
//! a face each: their accesses merge, and the memory system sees little more than half as many.

use super::cell::{Axis, Cell, Level};
use crate::buffer::Input;
use crate::gpu::form::{self, has_path};
use crate::gpu::{thread, warp};
use crate::math::{Divisor, float};
use crate::matrix::{Access, Format, Matrix, Slot};

pub const MAX_LEVELS: usize = 32;
/// The columns that a block takes: a sector of each row of f32.
pub(super) const GROUP: u32 = 8;
/// Up to this size, a table stays in the L2 cache while all its levels are in use.
const CACHED_BYTES: usize = 24 << 20;

const SOLID: u32 = 1 << 9;
const SMOOTH: u32 = 1 << 10;
const DIRECTED: u32 = 1 << 11;
const PAIRS: u32 = 1 << 12;
const QUADS: u32 = 1 << 13;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Grid {
    /// `[count, dimensions]`.
    pub points: Input<f32>,
    /// The same shape, or absent.
    pub directions: Input<f32>,
    pub count: u32,
    /// Dense, on a 16-byte boundary, with 1, 2, 4 or 8 columns.
    pub table: Matrix,
    pub scales: [f32; MAX_LEVELS],
    /// The row after each level's last.
    pub ends: [u32; MAX_LEVELS],
    /// A bit for each level.
    pub hashed: u32,
    pub levels: u32,
    pub dimensions: u32,
    pub is_smooth: bool,
}

/// A point and its direction.
pub(super) type Probe = [[f32; 3]; 2];

/// Four corners' rows of the table, or features of those rows. In a plane, only the first two count.
pub(super) type Face<T> = [T; 4];

impl Grid {
    pub const ABSENT: Self = Self {
        points: Input::ABSENT,
        directions: Input::ABSENT,
        count: 0,
        table: Matrix::ABSENT,
        scales: [0.0; MAX_LEVELS],
        ends: [0; MAX_LEVELS],
        hashed: 0,
        levels: 0,
        dimensions: 0,
        is_smooth: false,
    };

    #[inline(always)]
    pub fn columns(&self) -> u32 {
        self.levels * self.table.columns
    }

    pub fn fits_cache(&self, format: Format) -> bool {
        self.ends[self.levels as usize - 1] as usize * self.table.columns as usize * format.bytes() <= CACHED_BYTES
    }

    /// All but the table's format, which not every kernel reads.
    pub(crate) fn paths(&self) -> u32 {
        let flags = [
            (SOLID, self.dimensions == 3),
            (SMOOTH, self.is_smooth),
            (DIRECTED, self.directions.is_present()),
            (PAIRS, self.table.columns >= 2),
            (QUADS, self.table.columns >= 4),
        ];
        form::chosen(flags)
    }

    #[inline(always)]
    fn assemble(&self, level: u32, scale: f32, [first_row, end]: [u32; 2]) -> Level {
        let resolution = if self.hashed >> level & 1 == 1 { 0 } else { float::ceil(scale) as u32 + 1 };
        Level { scale, first_row, rows: end - first_row, resolution }
    }

    /// For the CPU.
    #[inline(always)]
    pub(super) fn level(&self, level: usize) -> Level {
        let first_row = if level == 0 { 0 } else { self.ends[level - 1] };
        self.assemble(level as u32, self.scales[level], [first_row, self.ends[level]])
    }

    /// Indexing the parameters would move them to local memory, so each lane picks out one level.
    #[inline(always)]
    pub(crate) fn deal_levels(&self) -> Levels {
        let own = warp::lane_id().min(self.levels - 1);
        let (mut scale, mut end) = (0, 0);
        for level in 0..MAX_LEVELS {
            scale = warp::select(own == level as u32, self.scales[level].to_bits(), scale);
            end = warp::select(own == level as u32, self.ends[level], end);
        }
        let before = warp::shuffle(end, own.wrapping_sub(1));
        let level = self.assemble(own, f32::from_bits(scale), [if own == 0 { 0 } else { before }, end]);
        Levels(Level { scale: if own == warp::lane_id() { level.scale } else { f32::NAN }, ..level })
    }

    /// Features that a lane takes at a time.
    #[inline(always)]
    pub(super) fn chunk() -> u32 {
        if has_path(QUADS) { 4 } else { 1 + u32::from(has_path(PAIRS)) }
    }

    #[inline(always)]
    pub(super) fn has_corner(corner: usize) -> bool {
        corner < 2 || has_path(SOLID)
    }

    #[inline(always)]
    pub(super) fn gpu_dimensions() -> usize {
        2 + usize::from(has_path(SOLID))
    }

    #[inline(always)]
    pub(super) fn gpu_features(&self) -> u32 {
        if has_path(QUADS) { self.table.columns } else { Self::chunk() }
    }

    /// The level of a column, and its feature. All lanes must call it.
    #[inline(always)]
    pub(super) fn split(&self, levels: Levels, column: u32) -> (Level, u32) {
        let Levels(own) = levels;
        let source = column >> self.gpu_features().trailing_zeros().min(3);
        let level = Level {
            scale: warp::shuffle(own.scale, source),
            first_row: warp::shuffle(own.first_row, source),
            rows: warp::shuffle(own.rows, source),
            resolution: warp::shuffle(own.resolution, source),
        };
        (level, if has_path(QUADS) { column & (self.table.columns - 1) } else { 0 })
    }

    /// Point number `index`, or the last.
    ///
    /// # Safety
    /// There must be a point.
    #[inline(always)]
    pub(super) unsafe fn probe(&self, index: u32) -> Probe {
        let start = index.min(self.count - 1) as usize * Self::gpu_dimensions();
        let mut probe = [[0.0; 3]; 2];
        for axis in 0..3 {
            if axis < Self::gpu_dimensions() {
                // SAFETY: the index is clamped.
                unsafe {
                    probe[0][axis] = self.points.read(start + axis);
                    probe[1][axis] = if has_path(DIRECTED) { self.directions.read(start + axis) } else { 0.0 };
                }
            }
        }
        probe
    }

    /// The cell, and whether it counts.
    #[inline(always)]
    pub(super) fn locate(level: &Level, [point, direction]: &Probe) -> (Cell, bool) {
        let axis = |axis: usize| Axis::locate(level.scale, has_path(SMOOTH), point[axis], direction[axis]);
        let ((x, has_x), (y, has_y)) = (axis(0), axis(1));
        let (z, has_z) = if has_path(SOLID) { axis(2) } else { (Axis::default(), true) };
        (Cell { axes: [x, y, z], is_directed: has_path(DIRECTED) }, has_x & has_y & has_z)
    }

    /// The table's rows for one face of each cell.
    #[inline(always)]
    pub(super) fn face_rows<const N: usize>(level: &Level, nodes: [[u32; 3]; N], side: u32) -> [Face<u32>; N] {
        let (mut rows, mut highest) = ([[0; 4]; N], 0);
        for slot in 0..4 * N {
            if Self::has_corner(slot % 4) {
                rows[slot / 4][slot % 4] = level.row(nodes[slot / 4], side | (2 * (slot as u32 % 4)));
                highest = rows[slot / 4][slot % 4].max(highest);
            }
        }
        if highest >= level.rows {
            for slot in 0..4 * N {
                rows[slot / 4][slot % 4] = level.wrapped(rows[slot / 4][slot % 4]);
            }
        }
        for slot in 0..4 * N {
            rows[slot / 4][slot % 4] += level.first_row;
        }
        rows
    }

    /// For both points of a pair: the cell at `column`, whether it counts, and a chunk of features for one of its faces.
    ///
    /// # Safety
    /// All lanes must call it, with `column` a multiple of the chunk.
    #[inline(always)]
    pub(super) unsafe fn gather(
        &self,
        levels: Levels,
        pair: &[Probe; 2],
        side: u32,
        column: u32,
    ) -> [(Cell, bool, Face<[f32; 4]>); 2] {
        let (level, feature) = self.split(levels, column);
        let cells = [Self::locate(&level, &pair[0]), Self::locate(&level, &pair[1])];
        let rows = Self::face_rows(&level, [cells[0].0.nodes(), cells[1].0.nodes()], side);
        let mut values = [[[0.0; 4]; 4]; 2];
        for slot in 0..8 {
            if Self::has_corner(slot % 4) {
                let index = rows[slot / 4][slot % 4] as usize * self.gpu_features() as usize + feature as usize;
                // SAFETY: the row is one of the level's, and the chunk is aligned within it.
                values[slot / 4][slot % 4] =
                    unsafe { self.table.read_run(Access::of(Slot::Table).format, index, Self::chunk()) };
            }
        }
        [(cells[0].0, cells[0].1, values[0]), (cells[1].0, cells[1].1, values[1])]
    }

    /// Four columns of the encoding of point `index`, with zeros past the last.
    ///
    /// # Safety
    /// All lanes must call it. Lanes `partner` apart must pass one `column`, a multiple of 4 below 32 levels' worth, and
    /// an even `index` and the next.
    #[inline(always)]
    pub(crate) unsafe fn encode_quad(&self, levels: Levels, index: u32, partner: u32, column: u32) -> [f32; 4] {
        let side = index & 1;
        // SAFETY: a kernel with no points has no threads.
        let pair = unsafe { [self.probe(index & !1), self.probe(index | 1)] };
        let (mut quad, mut done) = ([0.0; 4], 0);
        while done < 4 {
            // SAFETY: the caller's contract.
            let faces = unsafe { self.gather(levels, &pair, side, column + done) };
            let mut own = [0.0; 4];
            for feature in 0..4 {
                if (feature as u32) < Self::chunk() {
                    let mut sums = [0.0; 2];
                    for point in 0..2 {
                        let (cell, counts, values) = &faces[point];
                        for corner in 0..4 {
                            if Self::has_corner(corner) {
                                sums[point] += cell.weight(side | (2 * corner as u32)) * values[corner][feature];
                            }
                        }
                        sums[point] = if *counts { sums[point] } else { 0.0 };
                    }
                    own[feature] = join_faces(sums, side, partner);
                }
            }
            // Shifted in, since an index that varies would need local memory.
            quad = match Self::chunk() {
                1 => [quad[1], quad[2], quad[3], own[0]],
                2 => [quad[2], quad[3], own[0], own[1]],
                _ => own,
            };
            done += Self::chunk();
        }
        quad
    }
}

/// The total for this lane's own point, from its sums over one face for both points and its partner's over the other.
#[inline(always)]
pub(super) fn join_faces(sums: [f32; 2], side: u32, partner: u32) -> f32 {
    let (own, other) = if side == 0 { (sums[0], sums[1]) } else { (sums[1], sums[0]) };
    own + warp::shuffle_xor(other, partner)
}

/// One level in each lane. Those past the last have no point in range.
#[derive(Clone, Copy, Default)]
pub(crate) struct Levels(Level);

/// The order in which blocks take groups of columns and pieces of the points.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Sweep {
    pub(super) blocks: usize,
    inner: Divisor,
    /// Finishes one group before the next, so that only its levels need to be in the cache.
    is_by_group: bool,
}

impl Sweep {
    pub(super) fn new(grid: &Grid, is_by_group: bool, points_per_block: usize) -> Self {
        let (groups, pieces) =
            (grid.columns().div_ceil(GROUP) as usize, (grid.count as usize).div_ceil(points_per_block));
        Self { blocks: groups * pieces, inner: Divisor::new(if is_by_group { pieces } else { groups }), is_by_group }
    }

    /// This block's first column, and its piece.
    #[inline(always)]
    pub(super) fn place(&self) -> (u32, u32) {
        let (outer, inner) = self.inner.div_rem32(thread::block_idx());
        if self.is_by_group { (outer * GROUP, inner) } else { (inner * GROUP, outer) }
    }
}
