//! Vector helpers with their adjoints.

use glam::Vec3;

use super::float;

/// Squared length below which a vector has no direction.
const MIN_LENGTH_SQUARED: f32 = 1e-36;
/// The share of the size of its terms that rounding may leave of a sum that cancels.
const CANCELLATION: f32 = 16.0 * f32::EPSILON;

/// A normalised vector, with what its adjoint needs. Lengths outside `[1e-18, 1.8e19]` give zero, with zero gradient.
#[derive(Clone, Copy)]
pub struct Unit {
    pub direction: Vec3,
    pub inverse_length: f32,
}

impl Unit {
    #[inline(always)]
    pub fn of(vector: Vec3) -> Self {
        Self::unless_below(vector, MIN_LENGTH_SQUARED)
    }

    /// Of a sum whose terms' magnitudes add up to `size`. Zero if they cancel, and leave only rounding error.
    #[inline(always)]
    pub fn of_sum(sum: Vec3, size: f32) -> Self {
        let error = CANCELLATION * size;
        Self::unless_below(sum, (error * error).max(MIN_LENGTH_SQUARED))
    }

    #[inline(always)]
    fn unless_below(vector: Vec3, least_squared: f32) -> Self {
        let length_squared = vector.dot(vector);
        let inverse_length = if length_squared < least_squared { 0.0 } else { float::rsqrt(length_squared) };
        Self { direction: vector * inverse_length, inverse_length }
    }

    /// Maps the gradient of `direction` to that of the vector.
    #[inline(always)]
    pub fn backward(self, d_direction: Vec3) -> Vec3 {
        (d_direction - self.direction * self.direction.dot(d_direction)) * self.inverse_length
    }
}

/// Adjoint of `a × b`: the gradients of `a` and `b`.
#[inline(always)]
pub fn cross_backward(a: Vec3, b: Vec3, d_out: Vec3) -> (Vec3, Vec3) {
    (b.cross(d_out), d_out.cross(a))
}

/// `vector` if `keep`, else zero. Scalar selects, which vectorise where a branch would not.
#[inline(always)]
pub fn keep_if(keep: bool, vector: Vec3) -> Vec3 {
    let lane = |value| if keep { value } else { 0.0 };
    Vec3::new(lane(vector.x), lane(vector.y), lane(vector.z))
}
