//! What parts two neighbouring pixels, where it passes between their centres, and how the vertices move it.
//!
//! A boundary of length `l` and normal `n` parts `|n.x| l` pairs in rows and `|n.y| l` in columns. If each pair takes
//! the part of its velocity `v` that lies along the pair, they sum to the area that it sweeps, `(v · n) l`.
//!
//! Nothing here returns an `Option`: on the GPU, the unset fields of a `None` hold registers for the whole kernel.

use glam::Vec2;

use super::walk::{Edge, Fate, Line, Walk};
use crate::accumulator::Accumulator;
use crate::buffer::Input;
use crate::math::float::{self, mul_add, mul_rounded};
use crate::raster::pair_list::Pair;
use crate::raster::rasterize::{Fragment, Sample};
use crate::raster::scene::{Frame, Mesh, Place, cross_rounded};

/// A shorter edge, in pixels, says little of the direction of the outline that it is a part of.
const TRUSTED_LENGTH: f32 = 2.0;
/// A crease is sought by halving the way between two centres until it is this short.
const CREASE_STRETCH: f32 = 1.0 / 16.0;
/// Depths closer than this may be in either order.
const DEPTH_ROUNDING: f32 = 4.0 * f32::EPSILON;

/// A mesh and what the rasteriser made of it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Surfaces {
    pub mesh: Mesh,
    pub frame: Frame,
    /// `[triangles, 3]`: each a side, or -1.
    pub twins: Input<i32>,
    /// One for each pixel.
    pub triangles: Input<i32>,
    /// One for each pixel.
    pub depths: Input<f32>,
}

#[derive(Clone, Copy)]
enum Cause {
    /// The surface at the start of `line` ends at `edge`, before the background or another surface.
    Rim { line: Line, edge: Edge },
    /// Two triangles cut through each other, near the distance `at`. A gap in depth that widens by 1 moves the crease by
    /// `pace` along the pair.
    Crease { triangles: [u32; 2], at: f32, pace: f32 },
}

/// What lies between a pixel and the next in its row or column.
pub struct Boundary {
    /// From the first pixel to the second.
    out: Line,
    cause: Cause,
    /// From the first centre, in `[0, 1]`.
    pub distance: f32,
    /// The square of the part of its unit normal that lies along the pair.
    pub share: f32,
}

#[inline(always)]
fn length_squared(vector: Vec2) -> f32 {
    mul_add(vector.x, vector.x, mul_rounded(vector.y, vector.y))
}

/// The normal `(along, across)`, as long as the edge is on screen if both its ends are snapped.
#[inline(always)]
fn normal(edge: &Edge) -> Vec2 {
    cross_rounded(edge.below.point, edge.above.point).truncate()
}

/// The unit normal times its own part along the pair.
#[inline(always)]
fn projected(normal: Vec2) -> Vec2 {
    let projected = normal * (normal.x / length_squared(normal));
    if projected.is_finite() { projected } else { Vec2::X }
}

impl Surfaces {
    /// # Safety
    /// The line's image must be in range.
    #[inline(always)]
    unsafe fn walk(&self, line: Line, length: f32, goal: u32) -> Walk {
        // SAFETY: the caller's contract.
        unsafe { Walk::new(&self.mesh, &self.frame, self.twins, line, length, goal) }
    }

    /// A point on a line, as [`Frame::centre`] counts.
    #[inline(always)]
    fn point(&self, line: Line, distance: f32) -> Vec2 {
        Vec2::from(self.frame.centre(line.start)) + line.turn_back(Vec2::new(distance, 0.0))
    }

    /// # Safety
    /// The line's image and the vertices must be in range.
    #[inline(always)]
    unsafe fn sample(&self, line: Line, distance: f32, vertices: [u32; 3]) -> Sample {
        // SAFETY: the caller's contract.
        let corners = unsafe { self.mesh.corners(line.start.image, vertices) };
        Sample::new(&corners, &self.frame, self.point(line, distance).into())
    }

    /// The triangle that a line's surface has at a distance, with its depth and slope there, or NaN if it has none.
    ///
    /// # Safety
    /// The line's image must be in range.
    #[inline(always)]
    unsafe fn probe(&self, line: Line, distance: f32) -> (u32, (f32, Vec2)) {
        // SAFETY: the caller's contract.
        unsafe {
            let triangle = self.walk(line, distance, u32::MAX).triangle;
            let vertices = self.mesh.listed(triangle);
            if !self.mesh.is_valid(vertices) {
                return (triangle, (f32::NAN, Vec2::NAN));
            }
            (triangle, self.sample(line, distance, vertices).depth_plane())
        }
    }

    /// A pair's two pixels, of which the second is clamped to the frame.
    #[inline(always)]
    pub fn pixels(&self, Pair(pair): Pair) -> [usize; 2] {
        let first = pair as usize / 2;
        let step = if pair % 2 == 1 { self.frame.width as usize } else { 1 };
        [first, (first + step).min(self.frame.pixels as usize - 1)]
    }

    /// The line from each of a pair's pixels to the other.
    ///
    /// # Safety
    /// The pair's first pixel must be in range.
    #[inline(always)]
    unsafe fn lines(&self, pair: Pair) -> [Line; 2] {
        let [first, second] = self.pixels(pair);
        let in_column = pair.0 % 2 == 1;
        let start = self.frame.locate(first as u32);
        let next =
            Place { row: start.row + u32::from(in_column), column: start.column + u32::from(!in_column), ..start };
        // SAFETY: both pixels are in range.
        let seen = |pixel: usize| unsafe { self.triangles.read(pixel) } as u32;
        [
            Line { start, in_column, triangle: seen(first), direction: 1.0 },
            Line { start: next, in_column, triangle: seen(second), direction: -1.0 },
        ]
    }

    /// Whether a pair has a second pixel, which the surface of the first does not reach.
    ///
    /// # Safety
    /// The pair's first pixel must be in range.
    #[inline(always)]
    pub unsafe fn may_part(&self, pair: Pair) -> bool {
        // SAFETY: the caller's contract, and so the image is in range.
        unsafe {
            let [out, home] = self.lines(pair);
            out.triangle != home.triangle
                && (home.start.row < self.frame.height) & (home.start.column < self.frame.width)
                && self.walk(out, 1.0, home.triangle).fate != Fate::Arrives
        }
    }

    /// Hands `visit` the boundary between the pixels of a pair that [`Surfaces::may_part`], if they show different surfaces.
    ///
    /// # Safety
    /// The pair's first pixel must be in range.
    #[inline(always)]
    pub unsafe fn with_boundary(&self, pair: Pair, visit: impl FnOnce(&Boundary)) {
        let [first, second] = self.pixels(pair);
        // SAFETY: both pixels are in range, and so is their image.
        unsafe {
            let [out, home] = self.lines(pair);
            let there = self.walk(out, 1.0, home.triangle);
            let back = self.walk(home, 1.0, out.triangle);
            let ends = [there.fate == Fate::Ends, back.fate == Fate::Ends];
            let both_hide = (there.fate == Fate::Hides) & (back.fate == Fate::Hides);
            if (back.fate == Fate::Arrives) | !(ends[0] | ends[1] | both_hide) {
                return;
            }
            let first_in_front = ends[0] & (!ends[1] | (self.depths.read(first) < self.depths.read(second)));
            let (line, other_line, other_fate, distance) = if first_in_front {
                (out, home, back.fate, there.distance)
            } else {
                (home, out, there.fate, back.distance)
            };
            let rim = Edge::select(first_in_front, there.rim, back.rim);
            let reach = if both_hide { 1.0 } else { float::clamp(distance, 0.0, 1.0) };
            // A surface may sink into the other just before it ends.
            let sinks = other_fate == Fate::Hides
                && (both_hide || rim.depth() > self.probe(other_line, 1.0 - reach).1.0 + DEPTH_ROUNDING);
            if sinks {
                let (crease, is_real) =
                    self.crease(out, home, if first_in_front { [0.0, reach] } else { [1.0 - reach, 1.0] });
                if is_real {
                    return visit(&crease);
                }
            }
            if !both_hide {
                visit(&Boundary {
                    out,
                    cause: Cause::Rim { line, edge: rim },
                    distance: if first_in_front { reach } else { 1.0 - reach },
                    share: projected(normal(&rim)).x,
                });
            }
        }
    }

    /// Where the surfaces of two opposite lines meet, between two distances along the first, and whether they do.
    ///
    /// # Safety
    /// The lines' image must be in range.
    #[inline(always)]
    unsafe fn crease(&self, out: Line, home: Line, [mut low, mut high]: [f32; 2]) -> (Boundary, bool) {
        loop {
            let at = mul_rounded(low + high, 0.5);
            // SAFETY: the caller's contract.
            let ((first, near), (second, far)) = unsafe { (self.probe(out, at), self.probe(home, 1.0 - at)) };
            let gap = far.0 - near.0;
            let gap_slope = out.turn(far.1 - near.1);
            (low, high) = if gap > 0.0 { (at, high) } else { (low, at) };
            if high - low > CREASE_STRETCH {
                continue;
            }
            // Between planes closer to parallel than the depths resolve, rounding chose what is seen.
            let resolution = f32::EPSILON * near.0;
            let resolved = length_squared(gap_slope) > resolution * resolution;
            // If they meet more than a pixel away, it was the near plane that cut one of them.
            let meet = gap * gap <= length_squared(gap_slope);
            let distance = at - gap / gap_slope.x;
            let pace = gap_slope.x.abs() / length_squared(gap_slope);
            let crease = Boundary {
                out,
                cause: Cause::Crease { triangles: [first, second], at, pace },
                distance: float::clamp(distance, low, high),
                share: projected(gap_slope).x,
            };
            return (crease, resolved & meet & pace.is_finite() & !distance.is_nan());
        }
    }

    /// Scatters `d_area`, the gradient of the area that the first pixel's surface gains from the second's.
    ///
    /// # Safety
    /// The boundary must be of these surfaces, and `d_positions` have the shape of their positions.
    #[inline(always)]
    pub unsafe fn boundary_backward(&self, boundary: &Boundary, d_area: f32, d_positions: &Accumulator) {
        let Boundary { out, distance, .. } = *boundary;
        let (frame, image) = (&self.frame, out.start.image);
        // SAFETY: the boundary's image and vertices are in range.
        let add =
            |vertex: u32, d_position| unsafe { d_positions.add_wide(self.mesh.offset(image, vertex), d_position) };
        match boundary.cause {
            Cause::Rim { line, edge } => {
                let Edge { below, above } = edge;
                // Both parts sum to the same area. That along the normal does not also push the ends along the edge.
                let is_short = (below.point.z == 1.0)
                    & (above.point.z == 1.0)
                    & (length_squared(normal(&edge)) < TRUSTED_LENGTH * TRUSTED_LENGTH);
                let part = if is_short { Vec2::X } else { projected(normal(&edge)) };
                let d_pixels = line.turn_back(part) * (line.direction * d_area);
                let d_clip = d_pixels * Vec2::new(frame.width as f32, frame.height as f32) * 0.5;
                let d_w = -d_pixels.dot(self.point(out, distance));
                let inverse_w = float::recip(edge.crossing().y);
                let spread =
                    |vertex, weight: f32| add(vertex, [d_clip.x * weight, d_clip.y * weight, 0.0, d_w * weight]);
                spread(below.vertex, above.point.y * inverse_w * below.scale);
                spread(above.vertex, -below.point.y * inverse_w * above.scale);
            }
            Cause::Crease { triangles, at, pace } => {
                for side in 0..2 {
                    let (triangle, sign) = if side == 0 { (triangles[0], -1.0) } else { (triangles[1], 1.0) };
                    // SAFETY: the boundary's image is in range, and a crease lies between valid triangles.
                    let vertices = unsafe { self.mesh.listed(triangle) };
                    // SAFETY: as above.
                    let sample = unsafe { self.sample(out, at, vertices) };
                    let d = sample.backward(&Fragment { depth: sign * pace * d_area, ..Fragment::default() });
                    add(vertices[0], [d[0], d[1], d[2], d[3]]);
                    add(vertices[1], [d[4], d[5], d[6], d[7]]);
                    add(vertices[2], [d[8], d[9], d[10], d[11]]);
                }
            }
        }
    }
}
