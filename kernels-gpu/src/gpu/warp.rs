//! Exchanges within a warp. All 32 lanes must reach each call together: a lane without work passes a neutral value.

use super::{gpu_only, thread};
use crate::math::Word;

pub const SIZE: u32 = 32;

#[inline(always)]
pub fn lane_id() -> u32 {
    thread::thread_idx() % SIZE
}

/// One warp-wide instruction with a 32-bit result.
#[cfg(target_os = "cuda")]
macro_rules! collective {
    ($text:literal $(, $argument:expr)*) => {{
        let result: u32;
        // SAFETY: the instruction only moves register values between the lanes of this warp.
        unsafe { core::arch::asm!($text, out(reg32) result, $(in(reg32) $argument,)* options(nomem, nostack)) };
        result
    }};
}

macro_rules! shuffles {
    ($($(#[$doc:meta])* $name:ident: $text:literal, $source:expr;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T: Word>(value: T, operand: u32) -> T {
            let bits = value.to_word();
            gpu_only!(
                ptx: T::from_word(collective!($text, bits, operand)),
                emulated: {
                    let source: fn(u32, u32) -> u32 = $source;
                    T::from_word(*emulator::exchange(bits).get(source(lane_id(), operand) as usize).unwrap_or(&bits))
                },
            )
        }
    )*};
}

shuffles! {
    /// The value of lane `operand % 32`.
    shuffle: "shfl.sync.idx.b32 {}, {}, {}, 31, -1;", |_, source| source % SIZE;
    /// The value of the lane `operand` below, or this lane's if there is none.
    shuffle_up: "shfl.sync.up.b32 {}, {}, {}, 0, -1;", |lane, distance| lane.wrapping_sub(distance);
    /// The value of the lane `operand` above, or this lane's if there is none.
    shuffle_down: "shfl.sync.down.b32 {}, {}, {}, 31, -1;", |lane, distance| lane + distance;
    /// The value of lane `lane_id() ^ operand`.
    shuffle_xor: "shfl.sync.bfly.b32 {}, {}, {}, 31, -1;", |lane, mask| lane ^ mask;
}

/// A bit for each lane whose `condition` holds.
#[inline(always)]
pub fn ballot(condition: bool) -> u32 {
    gpu_only!(
        ptx: collective!("{{ .reg .pred p; setp.ne.u32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, -1; }}", condition as u32),
        emulated: emulator::lanes_holding(condition as u32, 1),
    )
}

/// Orders the warp's shared-memory accesses.
#[inline(always)]
pub fn sync_warp() {
    gpu_only!(
        // SAFETY: a barrier has no operands; as a compiler fence it may clobber memory.
        ptx: unsafe { core::arch::asm!("bar.warp.sync -1;", options(nostack)) },
        emulated: { emulator::exchange(0); },
    )
}

/// The sum over the warp, in every lane.
#[inline(always)]
pub fn sum(mut value: f32) -> f32 {
    for level in 0..5 {
        value += shuffle_xor(value, 1 << level);
    }
    value
}

/// The bits that are set in any lane.
#[inline(always)]
pub fn any_bits(mut bits: u32) -> u32 {
    for level in 0..5 {
        bits |= shuffle_xor(bits, 1 << level);
    }
    bits
}

/// The sum over the lanes up to this one, which wraps.
#[inline(always)]
pub fn running_total(mut value: u32) -> u32 {
    for level in 0..5 {
        let below = shuffle_up(value, 1 << level);
        value = value.wrapping_add(if lane_id() >= 1 << level { below } else { 0 });
    }
    value
}

/// Sums each of up to 32 `values` over the warp. Lane `i < values.len()` gets the total of `values[i]`.
///
/// Each step halves the values that a lane still carries, so 16 sums take 16 shuffles rather than 80.
#[inline(always)]
pub fn sum_each(values: &[f32]) -> f32 {
    let mut carried: [f32; 32] = core::array::from_fn(|slot| values.get(slot).copied().unwrap_or(0.0));
    for level in 0..5 {
        let upper = lane_id() >> level & 1 == 1;
        let left = values.len().div_ceil(1 << level);
        for pair in 0..16 {
            let even = carried[2 * pair];
            let odd = carried[2 * pair + 1];
            if 2 * pair + 1 < left {
                carried[pair] =
                    (if upper { odd } else { even }) + shuffle_xor(if upper { even } else { odd }, 1 << level);
            } else if 2 * pair < left {
                carried[pair] = even + shuffle_xor(even, 1 << level);
            }
        }
    }
    carried[0]
}

/// Sums `values` over each run of adjacent lanes with equal `key`. True in the first lane of a run, which holds
/// its sums; it costs only as many steps as the longest run needs.
#[inline(always)]
pub fn merge_runs<const N: usize>(key: u32, values: &mut [f32; N]) -> bool {
    merge_marked_runs(shuffle_up(key, 1) != key, values)
}

/// Like [`merge_runs`], for runs that begin at lane 0 and wherever `starts_run` holds.
#[inline(always)]
pub fn merge_marked_runs(starts_run: bool, values: &mut [f32]) -> bool {
    let lane = lane_id();
    let starts_run = starts_run | (lane == 0);
    let followers = !ballot(starts_run);
    let lanes_after = (followers >> lane >> 1).trailing_ones();
    let (mut distance, mut long_runs) = (1, followers);
    while long_runs != 0 {
        for value in values.iter_mut() {
            let other = shuffle_down(*value, distance);
            // A select, not a product with 0, so that NaN stays within its run.
            *value += if distance <= lanes_after { other } else { 0.0 };
        }
        long_runs &= long_runs >> distance;
        distance *= 2;
    }
    starts_run
}

/// Regroups a triple in each lane so that result `j` of lane `l` is word `32 j + l` of all 96. Storing those fills
/// whole sectors, where storing the triples touches each sector three times.
#[derive(Clone, Copy)]
pub struct TripleTranspose {
    /// The lane whose `x`, `y` and `z` this one wants.
    sources: [u32; 3],
    rotation: u32,
}

impl TripleTranspose {
    #[inline(always)]
    pub fn for_this_lane() -> Self {
        // Word 32 j + l is component (l - j) mod 3 of lane (32 j + l) / 3, so each component is wanted exactly once.
        let lane = lane_id();
        let rotation = lane_id() % 3;
        let source = |component: u32| ((rotation + 3 - component) % 3 * SIZE + lane) / 3;
        Self { sources: [source(0), source(1), source(2)], rotation }
    }

    #[inline(always)]
    pub fn apply<T: Word>(self, triple: [T; 3]) -> [T; 3] {
        let fetch = |component: usize| shuffle(triple[component], self.sources[component]).to_word();
        let (x, y, z) = (fetch(0), fetch(1), fetch(2));
        let pick = |first, second, third| {
            T::from_word(select(self.rotation == 0, first, select(self.rotation == 1, second, third)))
        };
        [pick(x, y, z), pick(z, x, y), pick(y, z, x)]
    }
}

/// One [`TripleTranspose`].
#[inline(always)]
pub fn transpose3<T: Word>(triple: [T; 3]) -> [T; 3] {
    TripleTranspose::for_this_lane().apply(triple)
}

/// An `if` that the compiler cannot turn into a branch, on which the lanes would part.
#[inline(always)]
pub fn select(condition: bool, when_true: u32, when_false: u32) -> u32 {
    super::per_target!(
        ptx: super::ptx_value!(
            "{{ .reg .pred p; setp.ne.u32 p, {1}, 0; selp.b32 {0}, {2}, {3}, p; }}",
            reg32, condition as u32, when_true, when_false
        ),
        host: if condition { when_true } else { when_false },
    )
}
