//! Filling empty texels, after the pull-push of Gortler et al., "The Lumigraph", SIGGRAPH 1996.
//!
//! [`Pull`] gives each texel of the next level the number and the mean of the known texels under it, up to 1 × 1.
//! [`Push`] comes back down, and gives each empty texel the bilinear blend of the level above. If any of those four
//! texels is known, it blends the known ones alone, so that a value never comes from much further than it must.
//! Both adjoints gather too.

use crate::buffer::{Input, Output, Sink};
use crate::kernel::ItemKernel;
use crate::math::{Divisor, float};

/// How many known texels lie under each of one level `[B, height, width]`, which has fewer than 2³¹.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Coverage {
    pub texels: usize,
    pub height: Divisor,
    pub width: Divisor,
    /// Present for level 0 alone.
    pub mask: Input<u8>,
    /// Present for the other levels.
    pub counts: Output<f32>,
}

#[derive(Clone, Copy)]
struct Texel {
    image: u32,
    row: u32,
    column: u32,
}

impl Coverage {
    #[inline(always)]
    fn texel(&self, index: usize) -> Texel {
        let (line, column) = self.width.div_rem32(index as u32);
        let (image, row) = self.height.div_rem32(line);
        Texel { image, row, column }
    }

    /// The index of a texel if it is inside. A row or column before the first has wrapped around.
    #[inline(always)]
    fn index(&self, Texel { image, row, column }: Texel) -> Option<usize> {
        let height = self.height.get() as u32;
        let width = self.width.get() as u32;
        ((row < height) & (column < width)).then(|| ((image * height + row) * width + column) as usize)
    }

    /// # Safety
    /// The index must be in range, and its count have been written.
    #[inline(always)]
    unsafe fn count(&self, index: usize) -> f32 {
        // SAFETY: the caller's contract.
        unsafe {
            if self.mask.is_present() { f32::from(self.mask.read(index).min(1)) } else { self.counts.read(index) }
        }
    }
}

/// Texels of one level, each with a weight.
#[derive(Clone, Copy)]
struct Blend<const N: usize> {
    indices: [u32; N],
    weights: [f32; N],
}

impl<const N: usize> Blend<N> {
    const EMPTY: Self = Self { indices: [0; N], weights: [0.0; N] };

    /// Texels of weight 0 do not count, even if they are NaN.
    ///
    /// # Safety
    /// `values` must have `channels` floats for each texel of the level.
    #[inline(always)]
    unsafe fn of(&self, values: Input<f32>, channels: usize, channel: usize) -> f32 {
        let mut sum = 0.0;
        for tap in 0..N {
            // SAFETY: the caller's contract; an unused tap has index 0.
            let value = unsafe { values.read(self.indices[tap] as usize * channels + channel) };
            sum += if self.weights[tap] > 0.0 { self.weights[tap] * value } else { 0.0 };
        }
        sum
    }
}

/// Two levels, of which the second has half the sides of the first, rounded up.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rung {
    pub fine: Coverage,
    pub coarse: Coverage,
    pub channels: usize,
}

impl Rung {
    /// What a fine texel is filled from. Bit 0 of a tap's number steps to the other column, and bit 1 to the other row.
    ///
    /// # Safety
    /// The texel must be inside, and the coarse counts have been written.
    #[inline(always)]
    unsafe fn parents(&self, child: Texel) -> Blend<4> {
        let side = |fine: u32, steps: usize| (fine / 2 + steps as u32 * 2 * (fine % 2)).wrapping_sub(steps as u32);
        let mut blend = Blend::<4>::EMPTY;
        let mut known = [0.0; 4];
        for tap in 0..4 {
            let parent = Texel { row: side(child.row, tap / 2), column: side(child.column, tap % 2), ..child };
            let index = self.coarse.index(parent);
            blend.indices[tap] = index.unwrap_or(0) as u32;
            blend.weights[tap] = if index.is_some() { [9.0, 3.0, 3.0, 1.0][tap] } else { 0.0 };
            // SAFETY: the caller's contract.
            known[tap] = if unsafe { self.coarse.count(index.unwrap_or(0)) } > 0.0 { blend.weights[tap] } else { 0.0 };
        }
        let total = |[a, b, c, d]: [f32; 4]| a + b + c + d;
        let weights = if total(known) > 0.0 { known } else { blend.weights };
        let scale = float::recip(total(weights));
        Blend { weights: weights.map(|weight| weight * scale), ..blend }
    }
}

/// Writes the coarse counts, and the coarse values for as many channels as there are.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pull {
    pub rung: Rung,
    pub fine: Input<f32>,
    pub coarse: Output<f32>,
}

impl ItemKernel for Pull {
    fn items(&self) -> usize {
        self.rung.coarse.texels
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let Rung { fine, coarse, channels } = self.rung;
        let parent = coarse.texel(index);
        let mut blend = Blend::<4>::EMPTY;
        let mut total = 0.0;
        // SAFETY: `index` checks the children, and the parent is this item's.
        unsafe {
            for tap in 0..4 {
                let row = 2 * parent.row + tap as u32 / 2;
                let child = fine.index(Texel { row, column: 2 * parent.column + tap as u32 % 2, ..parent });
                let count = fine.count(child.unwrap_or(0));
                blend.indices[tap] = child.unwrap_or(0) as u32;
                blend.weights[tap] = if child.is_some() { count } else { 0.0 };
                total += blend.weights[tap];
            }
            coarse.counts.write(index, total);
            let scale = float::recip(total.max(1.0));
            blend.weights = blend.weights.map(|count| count * scale);
            for channel in 0..channels {
                self.coarse.write(index * channels + channel, blend.of(self.fine, channels, channel));
            }
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Push {
    pub rung: Rung,
    pub coarse: Input<f32>,
    /// The values of the known texels, or absent if `fine` has them.
    pub known: Input<f32>,
    pub fine: Output<f32>,
}

impl ItemKernel for Push {
    fn items(&self) -> usize {
        self.rung.fine.texels
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let Rung { fine, channels, .. } = self.rung;
        let first = index * channels;
        // SAFETY: the texel is this item's, and its parents are in range.
        unsafe {
            if fine.count(index) == 0.0 {
                let parents = self.rung.parents(fine.texel(index));
                for channel in 0..channels {
                    self.fine.write(first + channel, parents.of(self.coarse, channels, channel));
                }
            } else if self.known.is_present() {
                for place in first..first + channels {
                    self.fine.write(place, self.known.read(place));
                }
            }
        }
    }
}

/// Sets each coarse texel's gradient from those of the empty texels that it fills.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PushBackward {
    pub rung: Rung,
    pub d_fine: Input<f32>,
    pub d_coarse: Output<f32>,
}

impl ItemKernel for PushBackward {
    fn items(&self) -> usize {
        self.rung.coarse.texels
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let Rung { fine, coarse, channels } = self.rung;
        let parent = coarse.texel(index);
        let first = index * channels;
        // SAFETY: `index` checks the children, and the parent is this item's.
        unsafe {
            for place in first..first + channels {
                self.d_coarse.write(place, 0.0);
            }
            for down in 0..4 {
                let row = (2 * parent.row + down).wrapping_sub(1);
                let mut children = Blend::<4>::EMPTY;
                let mut is_used = false;
                for across in 0..4 {
                    let child = Texel { row, column: (2 * parent.column + across as u32).wrapping_sub(1), ..parent };
                    let Some(place) = fine.index(child).filter(|&place| fine.count(place) == 0.0) else { continue };
                    let weights = self.rung.parents(child).weights;
                    let tap = usize::from(across % 3 == 0);
                    children.indices[across] = place as u32;
                    children.weights[across] = if down % 3 == 0 { weights[2 + tap] } else { weights[tap] };
                    is_used = true;
                }
                for channel in 0..if is_used { channels } else { 0 } {
                    let sum = self.d_coarse.read(first + channel) + children.of(self.d_fine, channels, channel);
                    self.d_coarse.write(first + channel, sum);
                }
            }
        }
    }
}

/// Gives each known texel its share of its parent's gradient on top of its own, and each empty one 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PullBackward {
    pub rung: Rung,
    pub d_coarse: Input<f32>,
    /// The gradient of the filled level, or absent if `d_fine` has it and is added to.
    pub d_filled: Input<f32>,
    pub d_fine: Sink,
}

impl ItemKernel for PullBackward {
    fn items(&self) -> usize {
        self.rung.fine.texels
    }

    #[inline(always)]
    unsafe fn item(&self, index: usize) {
        let Rung { fine, coarse, channels } = self.rung;
        let child = fine.texel(index);
        let parent = coarse.index(Texel { row: child.row / 2, column: child.column / 2, ..child }).unwrap_or(0);
        // SAFETY: the texel is this item's, and its parent is in range.
        unsafe {
            let count = fine.count(index);
            let share = count * float::recip(coarse.count(parent));
            for channel in 0..channels {
                let place = index * channels + channel;
                let own = if self.d_filled.is_present() { self.d_filled.read(place) } else { 0.0 };
                let sum = own + share * self.d_coarse.read(parent * channels + channel);
                self.d_fine.put(place, [if count > 0.0 { sum } else { 0.0 }]);
            }
        }
    }
}
