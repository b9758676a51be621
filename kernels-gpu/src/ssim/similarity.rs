//! The similarity and its adjoint.

use super::stage::{Place, Stage, Total};
use crate::arithmetic::elementary::sign;
use crate::buffer::{Input, Output, Sink, Write};
use crate::math::float::{self, mul_add, mul_rounded};

/// What keeps the two quotients finite where the images are black, or flat.
const LUMINANCE_FLOOR: f32 = 1e-4;
const CONTRAST_FLOOR: f32 = 9e-4;

/// From `E[x]`, `E[y]`, `E[x² + y²]` and `E[xy]`: the similarity, and the factors of 1, `x` and `y` in its derivative
/// by an `x` of weight 1 in the window.
#[inline(always)]
fn similarity([mean_x, mean_y, squares, product]: [f32; 4]) -> (f32, [f32; 3]) {
    // The differences cancel, so both devices must round them alike.
    let mean_product = mul_rounded(mean_x, mean_y);
    let mean_squares = mul_add(mean_x, mean_x, mul_rounded(mean_y, mean_y));
    let luminance = mul_add(2.0, mean_product, LUMINANCE_FLOOR);
    let contrast = mul_add(2.0, product - mean_product, CONTRAST_FLOOR);
    let per_luminance = float::recip(mean_squares + LUMINANCE_FLOOR);
    let per_contrast = float::recip(squares - mean_squares + CONTRAST_FLOOR);
    let (luminance, contrast) = (luminance * per_luminance, contrast * per_contrast);
    let by_product = 2.0 * luminance * per_contrast;
    let by_squares = -by_product * contrast;
    let through_luminance = 2.0 * contrast * per_luminance * (mean_y - luminance * mean_x);
    (luminance * contrast, [through_luminance - by_squares * mean_x - by_product * mean_y, by_squares, by_product])
}

/// The forward pass. Its total is that of the map.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Compare {
    pub x: Input<f32>,
    pub y: Input<f32>,
    /// May be absent.
    pub map: Output<f32>,
    /// In the shape of the images, and 0 outside the map; or all absent.
    pub slopes: [Output<f32>; 3],
    /// If present, the slopes are multiplied by `d_map + mean_scale * d_mean`.
    pub d_map: Input<f32>,
    /// One float, or absent for 0.
    pub d_mean: Input<f32>,
    pub mean_scale: f32,
    pub total: Total,
}

impl Compare {
    const MAP: u32 = 1;
    const SLOPES: u32 = 2;
    const D_MAP: u32 = 4;
}

impl Stage for Compare {
    const SOURCES: usize = 2;
    const QUANTITIES: usize = 4;
    const RUNS_BACKWARDS: bool = false;
    const RESIDENT_BLOCKS: u32 = 3;

    #[inline(always)]
    fn paths(&self) -> u32 {
        let bit = |is_present, bit| if is_present { bit } else { 0 };
        bit(self.map.is_present(), Self::MAP)
            | bit(self.slopes[0].is_present(), Self::SLOPES)
            | bit(self.d_map.is_present(), Self::D_MAP)
    }

    #[inline(always)]
    fn sources(&self) -> [Input<f32>; 3] {
        [self.x, self.y, Input::ABSENT]
    }

    #[inline(always)]
    fn quantities([x, y, _]: [f32; 3]) -> [f32; 4] {
        [x, y, mul_add(x, x, mul_rounded(y, y)), mul_rounded(x, y)]
    }

    #[inline(always)]
    unsafe fn factor(&self) -> f32 {
        // SAFETY: it has one float.
        if self.d_mean.is_present() { self.mean_scale * unsafe { self.d_mean.read(0) } } else { 0.0 }
    }

    #[inline(always)]
    unsafe fn fetch<const L: usize>(&self, _: usize) -> [[f32; L]; 2] {
        [[0.0; L]; 2]
    }

    #[inline(always)]
    unsafe fn finish<const L: usize>(
        &self,
        place: Place,
        blurred: [[f32; L]; 4],
        _: [[f32; L]; 2],
        factor: f32,
        has_path: impl Fn(u32) -> bool,
    ) -> [f32; L] {
        let (mut values, mut slopes) = ([0.0; L], [[0.0; L]; 3]);
        // SAFETY: the caller's contract; the map and its gradient are touched only inside the map.
        unsafe {
            if place.is_in_map {
                for lane in 0..L {
                    let moments = [blurred[0][lane], blurred[1][lane], blurred[2][lane], blurred[3][lane]];
                    (values[lane], [slopes[0][lane], slopes[1][lane], slopes[2][lane]]) = similarity(moments);
                }
                if has_path(Self::MAP) {
                    self.map.write_array(place.map_index, values);
                }
                if has_path(Self::D_MAP) {
                    let d_map = self.d_map.read_array::<L>(place.map_index);
                    for slope in &mut slopes {
                        for lane in 0..L {
                            slope[lane] *= d_map[lane] + factor;
                        }
                    }
                }
            }
            if has_path(Self::SLOPES) {
                for plane in 0..3 {
                    self.slopes[plane].write_array(place.index, slopes[plane]);
                }
            }
        }
        values
    }

    #[inline(always)]
    fn total(&self) -> Total {
        self.total
    }
}

/// The backward pass, from the slopes of [`Compare`]. It can add the gradient of `|x - y|`, whose sum is its total.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Spread {
    pub x: Input<f32>,
    pub y: Input<f32>,
    pub slopes: [Input<f32>; 3],
    /// The slopes are multiplied by this, and by the one float of `d_mean` if that is present.
    pub scale: f32,
    pub d_mean: Input<f32>,
    /// Must be wanted.
    pub d_x: Sink,
    /// Its scale is also the weight of `|x - y|` in the gradient.
    pub total: Total,
}

impl Spread {
    const ADDS: u32 = 1;
}

impl Stage for Spread {
    const SOURCES: usize = 3;
    const QUANTITIES: usize = 3;
    const RUNS_BACKWARDS: bool = true;
    const RESIDENT_BLOCKS: u32 = 2;

    #[inline(always)]
    fn paths(&self) -> u32 {
        if self.d_x.write == Write::Add { Self::ADDS } else { 0 }
    }

    #[inline(always)]
    fn sources(&self) -> [Input<f32>; 3] {
        self.slopes
    }

    #[inline(always)]
    fn quantities([of_one, of_x, of_y]: [f32; 3]) -> [f32; 4] {
        [of_one, of_x, of_y, 0.0]
    }

    #[inline(always)]
    unsafe fn factor(&self) -> f32 {
        // SAFETY: it has one float.
        if self.d_mean.is_present() { self.scale * unsafe { self.d_mean.read(0) } } else { self.scale }
    }

    #[inline(always)]
    unsafe fn fetch<const L: usize>(&self, index: usize) -> [[f32; L]; 2] {
        // SAFETY: the caller's contract.
        unsafe { [self.x.read_array(index), self.y.read_array(index)] }
    }

    #[inline(always)]
    unsafe fn finish<const L: usize>(
        &self,
        place: Place,
        [of_one, of_x, of_y, _]: [[f32; L]; 4],
        [x, y]: [[f32; L]; 2],
        factor: f32,
        has_path: impl Fn(u32) -> bool,
    ) -> [f32; L] {
        let (mut d_x, mut distances) = ([0.0; L], [0.0; L]);
        for lane in 0..L {
            let difference = x[lane] - y[lane];
            let slope = mul_add(of_y[lane], y[lane], mul_add(of_x[lane], x[lane], of_one[lane]));
            d_x[lane] = factor * slope + self.total.scale * sign(difference);
            distances[lane] = difference.abs();
        }
        let write = if has_path(Self::ADDS) { Write::Add } else { Write::Set };
        // SAFETY: the caller's contract, and the gradient is wanted.
        unsafe { Sink { write, ..self.d_x }.put(place.index, d_x) };
        distances
    }

    #[inline(always)]
    fn total(&self) -> Total {
        self.total
    }
}
