//! The GPU driver. A thread issues all loads of its items, then computes, then stores.
//!
//! Neighbouring threads take neighbouring items, so accesses coalesce at any alignment and no size is special.

use super::formula::{Map, apply_all};
use super::operands::{Access, MapKernel, Operand, path};
use super::tiling::{Chunk, THREADS};
use super::value::{MAX_LANES, MAX_ROWS, Value, Values, Visitor};
use crate::buffer::add_exclusive;
use crate::gpu::form::{self, has_path};
use crate::gpu::{block, memory, shared::Shared, thread, warp};
use crate::math::half;

const MAX_ITEMS: usize = 8;

/// `[lane][item]`. Every index is a constant once loops are unrolled, so the used part lives in registers.
type Rows = [[u32; MAX_ITEMS]; MAX_ROWS];

/// What a thread works on.
struct Share {
    chunk: Chunk,
    /// Its place in the group, whose size is `1 << group_shift`.
    member: u32,
    group_shift: u32,
    items: usize,
    /// Added to positions in place of `chunk.first`, which folds it into one multiplication.
    origin: u32,
    /// The chunk's length, or 0 in a group past the last chunk. `None` if every position is live.
    live_len: Option<u32>,
}

impl Share {
    #[inline(always)]
    fn position(&self, item: usize) -> u32 {
        ((item as u32) << self.group_shift) + self.member + self.origin
    }

    #[inline(always)]
    fn is_live(&self, item: usize) -> bool {
        self.live_len.is_none_or(|len| self.position(item) < len)
    }

    /// The address of position 0.
    #[inline(always)]
    fn start(&self, operand: &Operand) -> *mut u8 {
        match self.live_len {
            None => memory::offset(operand.start, self.chunk.outer[0], operand.outer_strides[0] as u32),
            Some(_) => operand.locate(&self.chunk, false),
        }
    }

    /// Whether an operand's `access` is this. Whole chunks test a bit instead: with nothing in common with the other
    /// copy of the code, the compiler does not move all tests ahead of their first load.
    #[inline(always)]
    fn is(&self, operand: &Operand, access: Access) -> bool {
        if self.live_len.is_none() { operand.access as u32 & access as u32 != 0 } else { operand.access == access }
    }

    /// Items past the end stand for the last one, which spares a branch around each load.
    #[inline(always)]
    fn clamped_position(&self, item: usize) -> u32 {
        if self.live_len.is_none() { self.position(item) } else { self.position(item).min(self.chunk.len - 1) }
    }
}

/// # Safety
/// The operands must cover the tiling as their `access` says, and the grid and form be the kernel's.
#[inline(always)]
pub unsafe fn run<M: Map>(kernel: &MapKernel<M>) {
    const { assert!(M::ITEMS <= MAX_ITEMS && M::In::LANES <= MAX_ROWS && M::Out::LANES <= MAX_ROWS) };
    let tiling = &kernel.tiling;
    let index = thread::thread_idx();
    let items = M::ITEMS;
    let group_shift = tiling.group_shift;
    // The usual block has a whole chunk to itself. Its copy of the code needs no bounds, and far less addressing.
    let (row, along) = tiling.row_and_index(thread::block_idx());
    if !has_path(path::BOUNDED) || has_path(path::WHOLE) && along < tiling.whole_chunks {
        let chunk = Chunk { outer: [row, 0, 0], deep: false, index: along, first: 0, len: THREADS * items as u32 };
        let origin = along * chunk.len;
        let share = Share { chunk, member: index, group_shift: THREADS.ilog2(), items, origin, live_len: None };
        // SAFETY: the caller's contract, and the chunk is this block's.
        return unsafe { work(kernel, &share) };
    }
    let number = thread::block_idx() * (THREADS >> group_shift) + (index >> group_shift);
    let chunk = tiling.chunk(number.min(tiling.chunks - 1));
    let live_len = Some(if number < tiling.chunks { chunk.len } else { 0 });
    let share = Share { chunk, member: index & ((1 << group_shift) - 1), group_shift, items, origin: 0, live_len };
    // SAFETY: the caller's contract, and the chunk is this group's unless none of it is live.
    unsafe { work(kernel, &share) }
}

/// # Safety
/// As for [`run`], and the share must be this thread's.
#[inline(always)]
unsafe fn work<M: Map>(kernel: &MapKernel<M>, share: &Share) {
    // SAFETY: the caller's contract, and the visitors hold the kernel's own operands.
    unsafe {
        let mut inputs = [[0; MAX_ITEMS]; MAX_ROWS];
        if share.live_len.is_none() && kernel.tiling.plain_inputs {
            M::In::visit(&mut Load { operands: &kernel.inputs, share, rows: &mut inputs, plain: true }, 0, 0);
        } else {
            M::In::visit(&mut Load { operands: &kernel.inputs, share, rows: &mut inputs, plain: false }, 0, 0);
            M::In::visit(&mut Widen { operands: &kernel.inputs, items: M::ITEMS, rows: &mut inputs }, 0, 0);
        }
        let mut outputs = [[0; MAX_ITEMS]; MAX_ROWS];
        apply_all(&kernel.map.with_variant(form::variant()), &inputs, &mut outputs, M::ITEMS);
        let transpose = warp::TripleTranspose::for_this_lane();
        M::Out::visit(&mut Store { operands: &kernel.outputs, share, rows: &outputs, transpose }, 0, 0);
        if has_path(path::SUMS) && kernel.tiling.block_sums {
            thread::sync_threads();
            M::Out::visit(&mut CollectSums { operands: &kernel.outputs, share }, 0, 0);
        }
    }
}

struct Load<'a> {
    operands: &'a [Operand],
    share: &'a Share,
    rows: &'a mut Rows,
    /// No operand is absent or of 16 bits, so the loads need no branch between them.
    plain: bool,
}

impl Visitor for Load<'_> {
    #[inline(always)]
    unsafe fn visit<V: Value>(&mut self, operand: usize, first_lane: usize) {
        let operand = &self.operands[operand];
        let share = self.share;
        let start = share.start(operand);
        let address = |item| memory::offset(start, share.clamped_position(item), operand.step);
        let rows = &mut self.rows[first_lane..];
        // SAFETY: every address is that of an item of the chunk, and `access` says what lies there.
        unsafe {
            if !self.plain && share.is(operand, Access::Absent) {
            } else if V::SCALAR_BYTES == 1 {
                for item in 0..share.items {
                    rows[0][item] = memory::load::<u8>(address(item)).into();
                }
            } else if !self.plain && has_path(path::BF16 | path::F16) && share.is(operand, Access::Half) {
                for item in 0..share.items {
                    for lane in 0..V::WIDTH {
                        rows[lane][item] = memory::load_half_word(address(item).cast::<u16>().wrapping_add(lane));
                    }
                }
            } else if V::WIDTH == 4 && share.is(operand, Access::Wide) {
                for item in 0..share.items {
                    [rows[0][item], rows[1][item], rows[2][item], rows[3][item]] = memory::load(address(item).cast());
                }
            } else {
                for item in 0..share.items {
                    for lane in 0..V::WIDTH {
                        rows[lane][item] = memory::load(address(item).cast::<u32>().wrapping_add(lane));
                    }
                }
            }
        }
    }
}

struct Widen<'a> {
    operands: &'a [Operand],
    items: usize,
    rows: &'a mut Rows,
}

impl Widen<'_> {
    #[inline(always)]
    fn convert<V: Value>(&mut self, first_lane: usize, convert: impl Fn(u32) -> u32) {
        for lane in first_lane..first_lane + V::WIDTH {
            for item in 0..self.items {
                self.rows[lane][item] = convert(self.rows[lane][item]);
            }
        }
    }
}

impl Visitor for Widen<'_> {
    #[inline(always)]
    unsafe fn visit<V: Value>(&mut self, operand: usize, first_lane: usize) {
        let operand = &self.operands[operand];
        if has_path(path::BF16) {
            self.convert::<V>(first_lane, |word| memory::shift_left(word, operand.widen));
        }
        if has_path(path::F16) && operand.is_f16 {
            self.convert::<V>(first_lane, |word| half::from_f16(word).to_bits());
        }
    }
}

struct Store<'a> {
    operands: &'a [Operand],
    share: &'a Share,
    rows: &'a Rows,
    transpose: warp::TripleTranspose,
}

impl Visitor for Store<'_> {
    #[inline(always)]
    unsafe fn visit<V: Value>(&mut self, index: usize, first_lane: usize) {
        let operand = &self.operands[index];
        let share = self.share;
        let rows = &self.rows[first_lane..];
        // SAFETY: the operand covers the chunk as its `access` says, and that is the same in the whole grid.
        unsafe {
            // The usual case comes first, since each test stalls the warp.
            if V::WIDTH > 1 && share.is(operand, Access::Wide) {
                store_wide::<V, false>(operand, share, rows, self.transpose);
            } else if share.is(operand, Access::Absent) {
            } else if V::SCALAR_BYTES == 1 {
                store_items::<V, u8>(operand, share, rows, |address, word| memory::store(address, word as u8));
            } else if has_path(path::SUMS) && share.is(operand, Access::ChunkSum) {
                store_sum::<V>(operand, share, rows, block_sums(index));
            } else if has_path(path::BF16 | path::F16) && share.is(operand, Access::Half) {
                let is_f16 = has_path(path::F16) && operand.is_f16;
                let narrow = |value| if is_f16 { half::to_f16(value) } else { half::to_bf16(value) };
                store_items::<V, u16>(operand, share, rows, |address, word| {
                    memory::store(address, narrow(f32::from_bits(word)))
                });
            } else if V::WIDTH > 1 && has_path(path::ADDS) && share.is(operand, Access::WideAdd) {
                store_wide::<V, true>(operand, share, rows, self.transpose);
            } else if has_path(path::ADDS) && share.is(operand, Access::Add) {
                store_items::<V, u32>(operand, share, rows, |address, word| put::<1, true>(address, [word]));
            } else {
                store_items::<V, u32>(operand, share, rows, |address, word| put::<1, false>(address, [word]));
            }
        }
    }
}

/// Sets or adds words in one access.
///
/// # Safety
/// The words must be this thread's, and aligned to their joint size.
#[inline(always)]
unsafe fn put<const N: usize, const ADD: bool>(address: *mut u32, words: [u32; N]) {
    // SAFETY: the caller's contract.
    unsafe {
        if ADD {
            add_exclusive(address.cast(), words.map(f32::from_bits));
        } else {
            memory::store(address.cast(), words);
        }
    }
}

#[inline(always)]
fn store_items<V: Value, S>(operand: &Operand, share: &Share, rows: &[[u32; MAX_ITEMS]], put: impl Fn(*mut S, u32)) {
    let start = share.start(operand);
    for item in 0..share.items {
        if share.is_live(item) {
            let address = memory::offset(start, share.position(item), operand.step).cast::<S>();
            for lane in 0..V::WIDTH {
                put(address.wrapping_add(lane), rows[lane][item]);
            }
        }
    }
}

/// # Safety
/// The operand must be wide and cover the share's chunk, and the whole warp call it.
#[inline(always)]
unsafe fn store_wide<V: Value, const ADD: bool>(
    operand: &Operand,
    share: &Share,
    rows: &[[u32; MAX_ITEMS]],
    transpose: warp::TripleTranspose,
) {
    let start = share.start(operand);
    for item in 0..share.items {
        let lane = |lane: usize| rows[lane][item];
        let address = memory::offset(start, share.position(item), operand.step);
        // SAFETY: the items are this warp's, and a wide operand is contiguous or aligned as its width needs.
        unsafe {
            if V::WIDTH == 3 {
                let first_word = (share.position(item) - warp::lane_id()) * 3 + warp::lane_id();
                let first = memory::offset(start, first_word, 4).cast::<u32>();
                let words = transpose.apply([lane(0), lane(1), lane(2)]);
                for turn in 0..3 {
                    if share.live_len.is_none_or(|len| first_word + turn as u32 * warp::SIZE < len * 3) {
                        put::<1, ADD>(first.wrapping_add(turn * warp::SIZE as usize), [words[turn]]);
                    }
                }
            } else if !share.is_live(item) {
            } else if V::WIDTH == 4 {
                put::<4, ADD>(address.cast(), [lane(0), lane(1), lane(2), lane(3)]);
            } else {
                put::<2, ADD>(address.cast(), [lane(0), lane(1)]);
            }
        }
    }
}

/// The host makes a summing group a whole block, or at most a warp.
///
/// # Safety
/// The operand must have a sum for each chunk, `partials` be its own, and the whole block call it.
#[inline(always)]
unsafe fn store_sum<V: Value>(operand: &Operand, share: &Share, rows: &[[u32; MAX_ITEMS]], partials: Shared<f32>) {
    let target = operand.locate(&share.chunk, true).cast::<f32>();
    let mut sums = [0.0; MAX_LANES];
    for lane in 0..V::WIDTH {
        for item in 0..share.items {
            sums[lane] += if share.is_live(item) { f32::from_bits(rows[lane][item]) } else { 0.0 };
        }
    }
    // SAFETY: the whole block is here, `partials` are this operand's, and the chunk's slot is this group's.
    unsafe {
        if 1 << share.group_shift == THREADS {
            return block::deposit(partials, &sums[..V::WIDTH]);
        }
        let mut distance = 1 << share.group_shift >> 1;
        while distance != 0 {
            for lane in 0..V::WIDTH {
                sums[lane] += warp::shuffle_xor(sums[lane], distance);
            }
            distance >>= 1;
        }
        if share.member == 0 && share.is_live(0) {
            for lane in 0..V::WIDTH {
                memory::store(target.wrapping_add(lane), sums[lane]);
            }
        }
    }
}

/// Where an output's sums over each warp wait for the barrier.
#[inline(always)]
fn block_sums(output: usize) -> Shared<f32> {
    Shared::at(output as u32 * block::sum_bytes(THREADS, MAX_LANES as u32))
}

/// Completes the sums over whole blocks. Warp `i` takes output `i`.
struct CollectSums<'a> {
    operands: &'a [Operand],
    share: &'a Share,
}

impl Visitor for CollectSums<'_> {
    #[inline(always)]
    unsafe fn visit<V: Value>(&mut self, index: usize, _: usize) {
        let operand = &self.operands[index];
        let lane = self.share.member.wrapping_sub(index as u32 * warp::SIZE);
        if lane < V::WIDTH as u32 && self.share.is(operand, Access::ChunkSum) {
            let target = operand.locate(&self.share.chunk, true).cast::<f32>().wrapping_add(lane as usize);
            // SAFETY: the barrier has passed, and the chunk's slot is this block's.
            unsafe { memory::store(target, block::collect(block_sums(index), V::WIDTH as u32, THREADS, lane)) }
        }
    }
}
