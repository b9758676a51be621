//! Perspective-correct barycentrics, their pixel derivatives and depth, from unsnapped corners.
//!
//! Laine et al., "Modular Primitives for High-Performance Differentiable Rendering", ACM TOG 39(6), 2020, section 3.3.

use glam::{Vec2, Vec3};

use crate::math::float::{self, mul_add, mul_rounded};
use crate::math::vector::cross_backward;
use crate::raster::scene::{Corners, Frame, cross_rounded, unit_scale};

/// The float outputs at one pixel, or their gradients.
#[derive(Clone, Copy, Default)]
pub struct Fragment {
    pub bary: [f32; 2],
    pub bary_da: [f32; 4],
    pub depth: f32,
}

impl Fragment {
    #[inline(always)]
    pub fn to_array(self) -> [f32; 7] {
        let Self { bary: [a, b], bary_da: [c, d, e, f], depth } = self;
        [a, b, c, d, e, f, depth]
    }

    #[inline(always)]
    pub fn from_fn(scalar: impl Fn(usize) -> f32) -> Self {
        Self { bary: [scalar(0), scalar(1)], bary_da: [scalar(2), scalar(3), scalar(4), scalar(5)], depth: scalar(6) }
    }
}

/// A triangle as seen from the centre of one pixel.
pub struct Sample {
    centre: Vec2,
    pixel_size: Vec2,
    scale: f32,
    /// `(x - centre.x w, y - centre.y w, w)` of each corner, times `scale`.
    corners: [Vec3; 3],
    z: [f32; 3],
    /// For each edge, the derivatives of its function along x and y, and then its value.
    edges: [Vec3; 3],
    /// Their sum.
    total: Vec3,
}

#[inline(always)]
fn finite_or_zero(value: f32) -> f32 {
    if value.is_finite() { value } else { 0.0 }
}

impl Sample {
    /// `centre` is as [`Frame::centre`] gives it.
    #[inline(always)]
    pub fn new(corners: &Corners, frame: &Frame, centre: [f32; 2]) -> Self {
        let pixel_size = Vec2::from(frame.pixel_size);
        let centre = Vec2::from(centre) * pixel_size;
        let scale = unit_scale(corners);
        let shifted = |[x, y, _, w]: [f32; 4]| Vec3::new(mul_add(-centre.x, w, x), mul_add(-centre.y, w, y), w) * scale;
        let [a, b, c] = [shifted(corners[0]), shifted(corners[1]), shifted(corners[2])];
        let edges = [cross_rounded(b, c), cross_rounded(c, a), cross_rounded(a, b)];
        let z = [corners[0][2] * scale, corners[1][2] * scale, corners[2][2] * scale];
        Self { centre, pixel_size, scale, corners: [a, b, c], z, edges, total: edges[0] + edges[1] + edges[2] }
    }

    #[inline(always)]
    fn weighted(&self, [a, b, c]: [f32; 3]) -> f32 {
        mul_add(self.edges[0].z, a, mul_add(self.edges[1].z, b, mul_rounded(self.edges[2].z, c)))
    }

    /// The depth, and the inverse of the determinant of the corners.
    #[inline(always)]
    fn depth(&self) -> (f32, f32) {
        let inverse = float::recip(self.weighted([self.corners[0].z, self.corners[1].z, self.corners[2].z]));
        (self.weighted(self.z) * inverse, inverse)
    }

    /// The depth, and how it changes from one column and from one row to the next, with the same bits on both devices.
    #[inline(always)]
    pub fn depth_plane(&self) -> (f32, Vec2) {
        let inverse = 1.0 / self.weighted([self.corners[0].z, self.corners[1].z, self.corners[2].z]);
        let depth = mul_rounded(self.weighted(self.z), inverse);
        // Taking the depth away changes nothing but the rounding, which would swamp the slope near the far plane.
        let rise = |k: usize| mul_add(-depth, self.corners[k].z, self.z[k]);
        let slope = |[a, b, c]: [f32; 3], size: f32| {
            mul_rounded(mul_add(a, rise(0), mul_add(b, rise(1), mul_rounded(c, rise(2)))) * inverse, size)
        };
        let [a, b, c] = self.edges;
        (depth, Vec2::new(slope([a.x, b.x, c.x], self.pixel_size.x), slope([a.y, b.y, c.y], self.pixel_size.y)))
    }

    /// The pixel derivatives of barycentric `k`, whose value is `bary`.
    #[inline(always)]
    fn derivatives(&self, k: usize, bary: f32, inverse_total: f32) -> Vec2 {
        (self.edges[k].truncate() - bary * self.total.truncate()) * self.pixel_size * inverse_total
    }

    #[inline(always)]
    pub fn fragment(&self) -> Fragment {
        let inverse = float::recip(self.total.z);
        // Snapping can admit a centre just outside.
        let clamped = |k: usize| finite_or_zero(float::clamp(self.edges[k].z * inverse, 0.0, 1.0));
        let sum = clamped(0) + clamped(1);
        let shrink = if sum > 1.0 { float::recip(sum) } else { 1.0 };
        let bary = [clamped(0) * shrink, clamped(1) * shrink];
        let u = self.derivatives(0, bary[0], inverse);
        let v = self.derivatives(1, bary[1], inverse);
        Fragment {
            bary,
            bary_da: [finite_or_zero(u.x), finite_or_zero(u.y), finite_or_zero(v.x), finite_or_zero(v.y)],
            depth: finite_or_zero(float::clamp(self.depth().0, -1.0, 1.0)),
        }
    }

    /// Adjoint of [`Sample::fragment`] without its clamps: the gradient of the three corners, one after another.
    #[inline(always)]
    pub fn backward(&self, upstream: &Fragment) -> [f32; 12] {
        let inverse = float::recip(self.total.z);
        let bary = [self.edges[0].z * inverse, self.edges[1].z * inverse, self.edges[2].z * inverse];
        let mut d_edges = [Vec3::ZERO; 3];
        let mut d_total = Vec3::ZERO;
        for k in 0..2 {
            let d_derivatives = Vec2::new(upstream.bary_da[2 * k], upstream.bary_da[2 * k + 1]);
            let d_slopes = d_derivatives * self.pixel_size * inverse;
            d_edges[k] = d_slopes.extend((upstream.bary[k] - d_slopes.dot(self.total.truncate())) * inverse);
            d_total -= bary[k] * d_edges[k];
            d_total.z -= d_derivatives.dot(self.derivatives(k, bary[k], inverse)) * inverse;
        }

        let (depth, inverse_determinant) = self.depth();
        let (depth, d_weighted_z) =
            if upstream.depth == 0.0 { (0.0, 0.0) } else { (depth, upstream.depth * inverse_determinant) };
        let mut d_corners = [Vec3::ZERO; 3];
        for k in 0..3 {
            let (from, to) = ((k + 1) % 3, (k + 2) % 3);
            let mut d_edge = d_edges[k] + d_total;
            d_edge.z += d_weighted_z * (self.z[k] - depth * self.corners[k].z);
            let (d_from, d_to) = cross_backward(self.corners[from], self.corners[to], d_edge);
            d_corners[from] += d_from;
            d_corners[to] += d_to;
        }

        let mut gradient = [0.0; 12];
        let mut sum = 0.0;
        for k in 0..3 {
            let d_corner = d_corners[k];
            let d_z = d_weighted_z * self.edges[k].z;
            let d_w = d_corner.z - self.centre.dot(d_corner.truncate()) - depth * d_z;
            for axis in 0..4 {
                gradient[4 * k + axis] = [d_corner.x, d_corner.y, d_z, d_w][axis] * self.scale;
            }
            // Whatever is not finite at this corner has spread to `d_w`.
            sum += gradient[4 * k + 3];
        }
        // A sliver admitted by snapping passes nothing. An upstream NaN does pass, so that a diverged fit shows.
        let [a, b, c, d, e, f, g] = upstream.to_array();
        let overflowed = !sum.is_finite() & (a + b + c + d + e + f + g).is_finite();
        let inside = (bary[0] >= -1.0) & (bary[1] >= -1.0) & (bary[2] >= -1.0) & inverse.is_finite();
        for value in &mut gradient {
            *value = if inside & !overflowed { *value } else { 0.0 };
        }
        gradient
    }
}
