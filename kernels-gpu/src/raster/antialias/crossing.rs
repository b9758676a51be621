//! Where a silhouette edge passes between the centres of two neighbouring pixels.
//!
//! Laine et al., "Modular Primitives for High-Performance Differentiable Rendering", ACM TOG 39(6), 2020, section 3.5,
//! in homogeneous coordinates so that it holds behind the eye. Every decision rounds alike on both devices.

use glam::{Vec2, Vec3};

use crate::buffer::Input;
use crate::math::float::{self, mul_add, mul_rounded};
use crate::raster::pair_list::Pair;
use crate::raster::scene::{Frame, Mesh, Place, cross_rounded, unit_scale};

/// How far past a centre an edge may lie, in pixels, since coverage was decided on snapped corners.
const SLACK: f32 = 1.0 / 16.0;
/// The gradient sees each edge lengthened across the pair by this many pixels, which bounds it for short edges.
const LENGTHENING: f32 = 1e-3;

/// A mesh and what the rasteriser made of it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rendering {
    pub mesh: Mesh,
    pub frame: Frame,
    /// `[triangles, 3]`.
    pub wings: Input<i32>,
    /// One for each pixel.
    pub triangles: Input<i32>,
    /// One for each pixel.
    pub depths: Input<f32>,
}

/// Homogeneous pixel coordinates `(along, across, w)`, with the front centre at (0, 0) and the back one at (1, 0).
#[derive(Clone, Copy)]
struct PairSpace {
    half_size: Vec2,
    centre: Vec2,
    scale: f32,
    in_column: bool,
    direction: f32,
}

impl PairSpace {
    #[inline(always)]
    fn locate(&self, [x, y, _, w]: [f32; 4]) -> Vec3 {
        let w = mul_rounded(w, self.scale);
        let x = mul_add(-self.centre.x, w, x * (self.half_size.x * self.scale));
        let y = mul_add(-self.centre.y, w, y * (self.half_size.y * self.scale));
        let (along, across) = if self.in_column { (y, x) } else { (x, y) };
        Vec3::new(self.direction * along, across, w)
    }

    /// Adjoint of [`PairSpace::locate`].
    #[inline(always)]
    fn backward(&self, d_point: Vec3) -> [f32; 4] {
        let along = self.direction * d_point.x;
        let across = d_point.y;
        let d_offset = if self.in_column { Vec2::new(across, along) } else { Vec2::new(along, across) };
        let d_clip = d_offset * self.half_size * self.scale;
        [d_clip.x, d_clip.y, 0.0, (d_point.z - self.centre.dot(d_offset)) * self.scale]
    }
}

/// The determinant, exactly 0 if two of the points are equal, and not finite if one of them is not.
#[inline(always)]
fn orientation(p: Vec3, q: Vec3, r: Vec3) -> f32 {
    let normal = cross_rounded(q - p, r - p);
    mul_add(p.x, normal.x, mul_add(p.y, normal.y, mul_rounded(p.z, normal.z)))
}

pub struct Crossing {
    pub image: u32,
    /// The pixel whose triangle owns the edge.
    pub front: u32,
    pub back: u32,
    /// The edge's ends.
    pub vertices: [u32; 2],
    ends: [Vec3; 2],
    space: PairSpace,
    /// From the front centre to the edge, in pixels.
    distance: f32,
}

impl Rendering {
    /// The silhouette that a pair is to blend across, if any.
    ///
    /// # Safety
    /// The pair's first pixel must be in range.
    #[inline(always)]
    pub unsafe fn crossing(&self, Pair(pair): Pair) -> Option<Crossing> {
        let mesh = &self.mesh;
        let frame = &self.frame;
        let first = pair >> 1;
        let in_column = pair & 1 == 1;
        let place = frame.locate(first);
        let next =
            Place { row: place.row + u32::from(in_column), column: place.column + u32::from(!in_column), ..place };
        if (next.row == frame.height) | (next.column == frame.width) {
            return None;
        }
        let second = first + if in_column { frame.width } else { 1 };
        // SAFETY: both pixels are in range.
        let seen =
            |pixel: u32| unsafe { (self.triangles.read(pixel as usize) as u32, self.depths.read(pixel as usize)) };
        let (first_triangle, first_depth) = seen(first);
        let (second_triangle, second_depth) = seen(second);
        let first_in_front =
            (second_triangle >= mesh.triangles) | ((first_triangle < mesh.triangles) & (first_depth < second_depth));
        let (front, back, triangle, place, direction) = if first_in_front {
            (first, second, first_triangle, place, 1.0)
        } else {
            (second, first, second_triangle, next, -1.0)
        };
        // SAFETY: the image is in range, and `fetch` checks the triangle before its wings are read.
        let ((vertices, corners), wings) =
            unsafe { (mesh.fetch(place.image, triangle)?, self.wings.read_array::<3>(triangle as usize * 3)) };

        let space = PairSpace {
            half_size: Vec2::new(frame.width as f32, frame.height as f32) * 0.5,
            centre: frame.centre(place).into(),
            scale: unit_scale(&corners),
            in_column,
            direction,
        };
        let points = [space.locate(corners[0]), space.locate(corners[1]), space.locate(corners[2])];
        let area = orientation(points[0], points[1], points[2]);
        let positive = area > 0.0;
        // The line from the front centre to the back one leaves through the edge that runs from one side to the other.
        let starts = |k: usize| (points[k].y < 0.0) == positive;
        let edge = |k: usize| {
            let (from, to) = ((k + 1) % 3, (k + 2) % 3);
            (starts(from) & !starts(to), [vertices[from], vertices[to]], [points[from], points[to]], wings[k] as u32)
        };
        let second_or_third = if edge(1).0 { edge(1) } else { edge(2) };
        let (leaves, vertices, ends, wing) = if edge(0).0 { edge(0) } else { second_or_third };

        let line = cross_rounded(ends[0], ends[1]);
        let rise = -line.x;
        let run = line.y;
        let ahead_of_eye = if positive { rise > 0.0 } else { rise < 0.0 };
        if !(leaves & (area != 0.0) & area.is_finite() & ahead_of_eye & (rise.abs() >= run.abs())) {
            return None;
        }
        if wing < mesh.vertices {
            // SAFETY: the image and the wing are in range.
            let side = orientation(space.locate(unsafe { mesh.position(place.image, wing) }), ends[0], ends[1]);
            let surface_goes_on = if positive { side < 0.0 } else { side > 0.0 };
            if surface_goes_on & side.is_finite() {
                return None;
            }
        }
        let distance = line.z / rise;
        let crossing = Crossing { image: place.image, front, back, vertices, ends, space, distance };
        ((distance > -SLACK) & (distance < 1.0 + SLACK)).then_some(crossing)
    }
}

impl Crossing {
    /// The pixel whose square the edge cuts, and the multiple of (front colour - back colour) that it receives.
    #[inline(always)]
    pub fn blend(&self) -> (u32, f32) {
        let weight = float::clamp(self.distance, 0.0, 1.0) - 0.5;
        (if weight > 0.0 { self.back } else { self.front }, weight)
    }

    /// Whether the weight has reached a bound, and so passes no gradient.
    #[inline(always)]
    pub fn is_saturated(&self) -> bool {
        (self.distance <= 0.0) | (self.distance >= 1.0)
    }

    /// Maps the gradient of the weight to those of the edge's ends, through the crossing of the lengthened edge.
    #[inline(always)]
    pub fn backward(&self, d_weight: f32) -> [[f32; 4]; 2] {
        let [from, to] = self.ends;
        let line = cross_rounded(from, to);
        let w_product = from.z * to.z;
        let lengthening = if w_product == 0.0 {
            0.0
        } else if (line.x < 0.0) == (w_product > 0.0) {
            LENGTHENING
        } else {
            -LENGTHENING
        };
        let inverse_rise = float::recip(lengthening * w_product - line.x);
        let d_offset = d_weight * inverse_rise;
        let d_rise = -d_offset * (line.z * inverse_rise);
        let d_from = Vec3::new(d_offset * to.y, -d_offset * to.x - d_rise * to.z, d_rise * (to.y + lengthening * to.z));
        let d_to = Vec3::new(
            -d_offset * from.y,
            d_offset * from.x + d_rise * from.z,
            d_rise * (lengthening * from.z - from.y),
        );
        [self.space.backward(d_from), self.space.backward(d_to)]
    }
}
