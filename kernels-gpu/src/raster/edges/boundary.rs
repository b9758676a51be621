//! What parts two neighbouring pixels, where it passes between their centres, and how the vertices move it.
//!
//! A boundary of length `l` and normal `n` parts `|n.x| l` pairs in rows and `|n.y| l` in columns. If each pair takes
//! the part of its velocity `v` that lies along the pair, they sum to the area that it sweeps, `(v · n) l`.

use glam::Vec2;

use super::walk::{Edge, Fate, Line, Walk};
use crate::accumulator::Accumulator;
use crate::buffer::Input;
use crate::math::float::{self, mul_add, mul_rounded};
use crate::raster::rasterize::{Fragment, Sample};
use crate::raster::scene::{Frame, Mesh, Place, cross_rounded};

/// A shorter edge, in pixels, says little of the direction of the outline that it is a part of.
const TRUSTED_LENGTH: f32 = 2.0;
/// A crease is sought by halving the way between two centres this often.
const HALVINGS: u32 = 4;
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
    /// The pixel after this one in its row or column, if it has one.
    #[inline(always)]
    fn next(&self, place: Place, in_column: bool) -> Option<Place> {
        let next =
            Place { row: place.row + u32::from(in_column), column: place.column + u32::from(!in_column), ..place };
        ((next.row < self.frame.height) & (next.column < self.frame.width)).then_some(next)
    }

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
    /// The line's image must be in range.
    #[inline(always)]
    unsafe fn sample(&self, line: Line, distance: f32, triangle: u32) -> Option<([u32; 3], Sample)> {
        // SAFETY: the caller's contract.
        let (vertices, corners) = unsafe { self.mesh.fetch(line.start.image, triangle)? };
        Some((vertices, Sample::new(&corners, &self.frame, self.point(line, distance).into())))
    }

    /// The triangle that a line's surface has at a distance, with its depth and slope there.
    ///
    /// # Safety
    /// The line's image must be in range.
    #[inline(always)]
    unsafe fn probe(&self, line: Line, distance: f32) -> Option<(u32, (f32, Vec2))> {
        // SAFETY: the caller's contract.
        unsafe {
            let triangle = self.walk(line, distance, u32::MAX).triangle;
            Some((triangle, self.sample(line, distance, triangle)?.1.depth_plane()))
        }
    }

    /// The boundary between a pixel and the next in its row or column, if they show different surfaces.
    ///
    /// # Safety
    /// The pixel must be in range.
    #[inline(always)]
    pub unsafe fn boundary(&self, pixel: usize, in_column: bool) -> Option<Boundary> {
        let frame = &self.frame;
        let second = (pixel + if in_column { frame.width as usize } else { 1 }).min(frame.pixels as usize - 1);
        // SAFETY: both pixels are in range, and so is their image.
        unsafe {
            let triangles = [self.triangles.read(pixel) as u32, self.triangles.read(second) as u32];
            if triangles[0] == triangles[1] {
                return None;
            }
            let out = Line { start: frame.locate(pixel as u32), in_column, triangle: triangles[0], direction: 1.0 };
            let home = Line { start: self.next(out.start, in_column)?, triangle: triangles[1], direction: -1.0, ..out };
            let there = self.walk(out, 1.0, home.triangle);
            if there.fate == Fate::Arrives {
                return None;
            }
            let back = self.walk(home, 1.0, out.triangle);
            let first_in_front = match (there.fate, back.fate) {
                (_, Fate::Arrives) | (Fate::Absent, Fate::Absent | Fate::Hides) | (Fate::Hides, Fate::Absent) => {
                    return None;
                }
                (Fate::Ends, Fate::Ends) => self.depths.read(pixel) < self.depths.read(second),
                (fate, _) => fate == Fate::Ends,
            };
            let (line, front, other_line, other) =
                if first_in_front { (out, there, home, back) } else { (home, back, out, there) };
            let reach = if front.fate == Fate::Ends { float::clamp(front.distance, 0.0, 1.0) } else { 1.0 };
            // A surface may sink into the other just before it ends.
            let sinks = other.fate == Fate::Hides
                && (front.fate == Fate::Hides
                    || self
                        .probe(other_line, 1.0 - reach)
                        .is_some_and(|(_, (depth, _))| front.rim.depth() > depth + DEPTH_ROUNDING));
            if sinks
                && let Some(crease) =
                    self.crease(out, home, if first_in_front { [0.0, reach] } else { [1.0 - reach, 1.0] })
            {
                return Some(crease);
            }
            (front.fate == Fate::Ends).then_some(Boundary {
                out,
                cause: Cause::Rim { line, edge: front.rim },
                distance: if first_in_front { reach } else { 1.0 - reach },
                share: projected(normal(&front.rim)).x,
            })
        }
    }

    /// Where the surfaces of two opposite lines meet, between two distances along the first.
    ///
    /// # Safety
    /// The lines' image must be in range.
    #[inline(always)]
    unsafe fn crease(&self, out: Line, home: Line, [mut low, mut high]: [f32; 2]) -> Option<Boundary> {
        let mut halvings = 0;
        loop {
            let at = mul_rounded(low + high, 0.5);
            // SAFETY: the caller's contract.
            let ((first, near), (second, far)) = unsafe { (self.probe(out, at)?, self.probe(home, 1.0 - at)?) };
            let (gap, gap_slope) = (far.0 - near.0, out.turn(far.1 - near.1));
            (low, high) = if gap > 0.0 { (at, high) } else { (low, at) };
            halvings += 1;
            if halvings < HALVINGS {
                continue;
            }
            // Between planes closer to parallel than the depths resolve, rounding chose what is seen.
            let resolution = f32::EPSILON * near.0;
            let resolved = length_squared(gap_slope) > resolution * resolution;
            // If they meet more than a pixel away, it was the near plane that cut one of them.
            let meet = gap * gap <= length_squared(gap_slope);
            let distance = at - gap / gap_slope.x;
            let pace = gap_slope.x.abs() / length_squared(gap_slope);
            return (resolved & meet & pace.is_finite() & !distance.is_nan()).then_some(Boundary {
                out,
                cause: Cause::Crease { triangles: [first, second], at, pace },
                distance: float::clamp(distance, low, high),
                share: projected(gap_slope).x,
            });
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
                    // SAFETY: the boundary's image is in range.
                    let Some((vertices, sample)) = (unsafe { self.sample(out, at, triangle) }) else { continue };
                    let d = sample.backward(&Fragment { depth: sign * pace * d_area, ..Fragment::default() });
                    add(vertices[0], [d[0], d[1], d[2], d[3]]);
                    add(vertices[1], [d[4], d[5], d[6], d[7]]);
                    add(vertices[2], [d[8], d[9], d[10], d[11]]);
                }
            }
        }
    }
}
