//! The values that a map takes and gives, taken apart into 32-bit lanes.

use glam::{Vec2, Vec3};

pub const MAX_LANES: usize = 4;

/// A value's lanes, padded.
pub type Lanes = [u32; MAX_LANES];

/// One operand's element. Four floats are `[f32; 4]`: glam's `Vec4` is a SIMD type, which stops loops vectorising.
pub trait Value: Copy {
    const WIDTH: usize;
    /// Bytes in a scalar: 1 for masks, else 4.
    const SCALAR_BYTES: usize;

    fn from_lanes(lanes: Lanes) -> Self;
    fn to_lanes(self) -> Lanes;
}

/// Sees each operand of a [`Values`] in turn.
pub trait Visitor {
    /// `operand` counts operands and `lane` counts lanes, from the first operand.
    ///
    /// # Safety
    /// The operands that the visitor holds must cover its items as their `access` says, with values of `V`.
    unsafe fn visit<V: Value>(&mut self, operand: usize, lane: usize);
}

/// A value, or a tuple of these.
pub trait Values: Copy {
    const OPERANDS: usize;
    const LANES: usize;

    /// # Safety
    /// As for [`Visitor::visit`], for each operand.
    unsafe fn visit(visitor: &mut impl Visitor, operand: usize, lane: usize);

    /// Builds the values from `rows[lane][item]`, one row for each lane.
    fn read<const N: usize>(rows: &[[u32; N]], item: usize) -> Self;
    fn write<const N: usize>(self, rows: &mut [[u32; N]], item: usize);
}

/// Rows for the lanes of all inputs, or of all outputs.
pub const MAX_ROWS: usize = 28;

macro_rules! values {
    ($($type:ty, $width:literal, $bytes:literal: |$lanes:pat_param| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Value for $type {
            const WIDTH: usize = $width;
            const SCALAR_BYTES: usize = $bytes;

            #[inline(always)]
            fn from_lanes($lanes: Lanes) -> Self {
                $from
            }

            #[inline(always)]
            fn to_lanes(self) -> Lanes {
                let $value = self;
                $to
            }
        }
    )*};
}

values! {
    u8, 1, 1: |[x, ..]| x as u8, |mask| [mask.into(), 0, 0, 0];
    i32, 1, 4: |[x, ..]| x as i32, |index| [index as u32, 0, 0, 0];
    f32, 1, 4: |[x, ..]| f32::from_bits(x), |x| [x.to_bits(), 0, 0, 0];
    Vec2, 2, 4: |[x, y, ..]| Vec2::new(f32::from_bits(x), f32::from_bits(y)), |v| [v.x.to_bits(), v.y.to_bits(), 0, 0];
    Vec3, 3, 4: |[x, y, z, _]| Vec3::new(f32::from_bits(x), f32::from_bits(y), f32::from_bits(z)),
        |v| [v.x.to_bits(), v.y.to_bits(), v.z.to_bits(), 0];
    [f32; 4], 4, 4: |[x, y, z, w]| [f32::from_bits(x), f32::from_bits(y), f32::from_bits(z), f32::from_bits(w)],
        |v| [v[0].to_bits(), v[1].to_bits(), v[2].to_bits(), v[3].to_bits()];
}

impl<V: Value> Values for V {
    const OPERANDS: usize = 1;
    const LANES: usize = V::WIDTH;

    #[inline(always)]
    unsafe fn visit(visitor: &mut impl Visitor, operand: usize, lane: usize) {
        // SAFETY: the caller's contract.
        unsafe { visitor.visit::<V>(operand, lane) }
    }

    #[inline(always)]
    fn read<const N: usize>(rows: &[[u32; N]], item: usize) -> Self {
        let last = V::WIDTH - 1;
        V::from_lanes([rows[0][item], rows[1.min(last)][item], rows[2.min(last)][item], rows[last][item]])
    }

    #[inline(always)]
    fn write<const N: usize>(self, rows: &mut [[u32; N]], item: usize) {
        let lanes = self.to_lanes();
        for lane in 0..V::WIDTH {
            rows[lane][item] = lanes[lane];
        }
    }
}

macro_rules! tuples {
    ($(($($member:ident $index:tt),*))*) => {$(
        #[allow(unused_assignments, reason = "the counters run past the last member")]
        impl<$($member: Values),*> Values for ($($member,)*) {
            const OPERANDS: usize = 0 $(+ $member::OPERANDS)*;
            const LANES: usize = 0 $(+ $member::LANES)*;

            #[inline(always)]
            unsafe fn visit(visitor: &mut impl Visitor, mut operand: usize, mut lane: usize) {
                $(
                    // SAFETY: the caller's contract.
                    unsafe { $member::visit(visitor, operand, lane) };
                    operand += $member::OPERANDS;
                    lane += $member::LANES;
                )*
            }

            #[inline(always)]
            fn read<const N: usize>(rows: &[[u32; N]], item: usize) -> Self {
                let mut lane = 0;
                ($({
                    let member = $member::read(&rows[lane..], item);
                    lane += $member::LANES;
                    member
                },)*)
            }

            #[inline(always)]
            fn write<const N: usize>(self, rows: &mut [[u32; N]], item: usize) {
                let mut lane = 0;
                $(
                    self.$index.write(&mut rows[lane..], item);
                    lane += $member::LANES;
                )*
            }
        }
    )*};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
