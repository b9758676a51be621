//! The box that a cone about each texel covers on each face.

use core::ops::Range;

use super::FRAMES;
use crate::buffer::Output;
use crate::kernel::ItemKernel;
use crate::math::Divisor;
use crate::math::float::{floor, mul_add, mul_rounded, recip, rsqrt, sqrt};

/// The directions within some angle of an axis.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Cone {
    /// The greatest squared distance between the axis and a unit vector in the cone.
    pub max_chord_sq: f32,
    /// The angle's sine, rounded up; 1 past a right angle.
    pub sin: f32,
    /// The cone misses a face if its axis has a lower cosine than this to the face's normal.
    pub min_facing: f32,
}

impl Cone {
    /// A range of a face's rows (or columns) that holds all those the cone meets. Its axis has the component `along`
    /// in the direction in which they are counted, and `facing` along the face's normal.
    #[inline(always)]
    pub fn lines(&self, size: u32, along: f32, facing: f32) -> Range<u32> {
        /// Below this the cone nearly reaches the face's horizon, and the roots lose their accuracy.
        const MIN_LEADING: f32 = 0.01;
        if facing < self.min_facing {
            return 0..0;
        }
        // The plane through the centre and line `w` meets the cone if (along - w facing)² <= sin² (1 + w²).
        let leading = facing * facing - self.sin * self.sin;
        if facing < 0.0 || leading < MIN_LEADING {
            return 0..size;
        }
        let middle = along * facing;
        let reach = self.sin * sqrt(along * along + leading);
        let line = |root: f32| (root * recip(leading) + 1.0) * 0.5 * size as f32;
        // Line `i` is at `i + 1/2` on this scale, which leaves half a texel for rounding at either end.
        line(middle - reach) as u32..((line(middle + reach) + 1.0) as u32).min(size)
    }
}

/// Writes `boxes [6, size, size, 6, 4]`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bounds {
    pub boxes: Output<i32>,
    pub size: Divisor,
    pub cone: Cone,
}

impl Bounds {
    #[inline(always)]
    fn texels(&self) -> usize {
        6 * self.size.get() * self.size.get()
    }

    /// The coordinate of a texel's centre, in units that make it a whole number and the face's distance `size`.
    #[inline(always)]
    fn centred(&self, index: f32) -> f32 {
        2.0 * index + 1.0 - self.size.get() as f32
    }

    /// The unit vector along `(u, w, size)`. Its squared length is exact, so exchanging `u` and `w` changes no bit.
    #[inline(always)]
    fn direction(&self, u: f32, w: f32) -> [f32; 3] {
        let n = self.size.get() as f32;
        let scale = rsqrt(u * u + w * w + n * n);
        [mul_rounded(u, scale), mul_rounded(w, scale), mul_rounded(n, scale)]
    }

    /// Whether the cone holds a texel of row `line`, for an axis in the face's frame. With the axis's first two
    /// components exchanged, it answers for a column.
    #[inline(always)]
    fn meets(&self, axis: [f32; 3], line: u32) -> bool {
        let n = self.size.get() as f32;
        let w = self.centred(line as f32);
        let holds = |index: f32| {
            let [x, y, z] = self.direction(self.centred(index), w);
            let (x, y, z) = (x - axis[0], y - axis[1], z - axis[2]);
            mul_add(z, z, mul_rounded(x, x) + mul_rounded(y, y)) <= self.cone.max_chord_sq
        };
        // Along a row the cosine has one turning point: a peak if the row faces the axis, else a trough.
        let ahead = axis[1] * w + axis[2] * n;
        let peak = floor((axis[0] * (w * w + n * n) * recip(ahead) + n - 1.0) * 0.5);
        let (left, right) = if ahead > 0.0 { (peak, peak + 1.0) } else { (0.0, n) };
        holds(left.max(0.0).min(n - 1.0)) | holds(right.max(0.0).min(n - 1.0))
    }

    /// `lines`, less those at either end that the cone misses.
    #[inline(always)]
    fn trim(&self, axis: [f32; 3], mut lines: Range<u32>) -> Range<u32> {
        while lines.start < lines.end && !self.meets(axis, lines.start) {
            lines.start += 1;
        }
        while lines.start + 1 < lines.end && !self.meets(axis, lines.end - 1) {
            lines.end -= 1;
        }
        lines
    }

    #[inline(always)]
    fn face_box(&self, [u, w, n]: [f32; 3]) -> [i32; 4] {
        let size = self.size.get() as u32;
        let columns = self.cone.lines(size, u, n);
        let rows = self.cone.lines(size, w, n);
        let rows = self.trim([u, w, n], if columns.is_empty() { 0..0 } else { rows });
        let columns = self.trim([w, u, n], if rows.is_empty() { 0..0 } else { columns });
        let (columns, rows) = if columns.is_empty() { (0..0, 0..0) } else { (columns, rows) };
        [columns.start as i32, columns.end as i32 - 1, rows.start as i32, rows.end as i32 - 1]
    }
}

/// The frame of `face`, chosen by comparisons: a table indexed at run time would go to the GPU's local memory.
#[inline(always)]
fn frame(face: u32) -> [glam::Vec3; 3] {
    let mut frame = [glam::Vec3::ZERO; 3];
    for (candidate, axes) in FRAMES.iter().enumerate() {
        for (axis, &[x, y, z]) in frame.iter_mut().zip(axes) {
            *axis += glam::Vec3::new(x.into(), y.into(), z.into()) * f32::from(u8::from(candidate as u32 == face));
        }
    }
    frame
}

/// Texels that take the faces in turn, together. Their searches are alike, so a warp's lanes seldom wait for each other.
const GROUP: usize = 32;

/// An item is one face of one texel.
impl ItemKernel for Bounds {
    const ITEMS_PER_TASK: usize = 6 * 8 * GROUP;

    fn items(&self) -> usize {
        6 * self.texels().next_multiple_of(GROUP)
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let run = index as u32 / GROUP as u32;
        let texel = (run / 6) as usize * GROUP + index % GROUP;
        if texel >= self.texels() {
            return;
        }
        let (row, x) = self.size.div_rem32(texel as u32);
        let (own_face, y) = self.size.div_rem32(row);
        let [u, w, n] = self.direction(self.centred(x as f32), self.centred(y as f32));
        let [across, down, out] = frame(own_face);
        let axis = across * u + down * w + out * n;
        let [across, down, out] = frame(run % 6);
        let found = self.face_box([axis.dot(across), axis.dot(down), axis.dot(out)]);
        // SAFETY: the box is this item's, and starts at a multiple of 4.
        unsafe { self.boxes.write_wide((6 * texel + (run % 6) as usize) * 4, found) }
    }
}
