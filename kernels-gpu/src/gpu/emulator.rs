//! Runs a GPU schedule on the CPU, so that tests cover it without a GPU.
//!
//! Each thread is a coroutine that runs until it meets a barrier or a warp exchange. Blocks run one after another,
//! and so do warps, as far as the barriers let them: a missing barrier shows as a wrong result. It panics on a
//! shared-memory access out of bounds, a misaligned access, and an exchange that only part of a warp reaches.

use core::cell::{Cell, RefCell};
use std::{thread_local, vec, vec::Vec};

use corosensei::{Coroutine, CoroutineResult, Yielder, stack::DefaultStack};

use super::form::Form;
use super::warp;
use crate::kernel::Kernel;

const LANES: usize = warp::SIZE as usize;
const STACK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Wait {
    Exchange(u32),
    Barrier,
    Returned,
}

thread_local! {
    static BLOCK: Cell<u32> = const { Cell::new(0) };
    static THREAD: Cell<u32> = const { Cell::new(0) };
    static FORM: Cell<Form> = const { Cell::new(Form { paths: 0, variant: 0 }) };
    static CLOCK: Cell<u64> = const { Cell::new(0) };
    static YIELDER: Cell<*const Yielder<(), Wait>> = const { Cell::new(core::ptr::null()) };
    static EXCHANGED: Cell<[u32; LANES]> = const { Cell::new([0; LANES]) };
    static STAGED: RefCell<[[u32; 8]; LANES]> = const { RefCell::new([[0; 8]; LANES]) };
    static SHARED: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// Runs the whole grid.
///
/// # Safety
/// As for [`Kernel::gpu`].
pub unsafe fn run<K: Kernel>(kernel: &K) {
    FORM.set(kernel.form());
    // SAFETY: the caller's contract.
    run_grid(kernel.blocks(), K::THREADS, K::SHARED_BYTES, &|| unsafe { kernel.gpu() });
}

fn run_grid(blocks: usize, threads: u32, shared_bytes: u32, body: &dyn Fn()) {
    // SAFETY: every coroutine is finished or dropped before this function returns.
    let body: &'static dyn Fn() = unsafe { core::mem::transmute(body) };
    // Backwards, so that nothing comes to rely on the order of blocks.
    for block in (0..blocks as u32).rev() {
        BLOCK.set(block);
        SHARED.set(vec![u32::MAX; shared_bytes as usize / 4]);
        let spawn = |_| {
            let stack = STACKS.with_borrow_mut(Vec::pop);
            let stack = stack.unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("no memory for a stack"));
            Coroutine::with_stack(stack, move |yielder, ()| {
                YIELDER.set(yielder);
                body();
            })
        };
        let mut coroutines: Vec<_> = (0..threads).map(spawn).collect();
        let mut at_barrier = true;
        while at_barrier {
            let warps = coroutines.chunks_mut(LANES).enumerate();
            at_barrier = warps.fold(false, |any, (warp, lanes)| run_warp(warp, lanes) | any);
        }
        STACKS.with_borrow_mut(|stacks| stacks.extend(coroutines.into_iter().map(Coroutine::into_stack)));
    }
}

/// Runs a warp to the next barrier, and says whether any lane waits there.
fn run_warp(warp: usize, lanes: &mut [Coroutine<(), Wait, ()>]) -> bool {
    loop {
        let waits: [Wait; LANES] = core::array::from_fn(|lane| {
            THREAD.set((warp * LANES + lane) as u32);
            let result = (!lanes[lane].done()).then(|| lanes[lane].resume(()));
            YIELDER.set(core::ptr::null());
            result.and_then(CoroutineResult::as_yield).unwrap_or(Wait::Returned)
        });
        if !waits.iter().any(|wait| matches!(wait, Wait::Exchange(_))) {
            return waits.contains(&Wait::Barrier);
        }
        EXCHANGED.set(waits.map(|wait| match wait {
            Wait::Exchange(value) => value,
            _ => panic!("only part of a warp reached an exchange: {waits:?}"),
        }));
    }
}

fn wait(reason: Wait) {
    let yielder = YIELDER.get();
    // SAFETY: the pointer is null or set by the running coroutine, on whose stack it lives.
    unsafe { yielder.as_ref() }.expect("a GPU intrinsic in a CPU schedule").suspend(reason);
    YIELDER.set(yielder);
}

pub(super) fn is_running() -> bool {
    !YIELDER.get().is_null()
}

pub(super) fn thread_idx() -> u32 {
    THREAD.get()
}

pub(super) fn block_idx() -> u32 {
    BLOCK.get()
}

pub(super) fn form() -> Form {
    FORM.get()
}

pub(super) fn nanoseconds() -> u64 {
    CLOCK.replace(CLOCK.get() + 1000)
}

pub(super) fn sync_threads() {
    wait(Wait::Barrier);
}

/// Every lane's `value`.
pub(super) fn exchange(value: u32) -> [u32; LANES] {
    wait(Wait::Exchange(value));
    EXCHANGED.get()
}

/// What `read` makes of every lane's `words`.
pub(super) fn exchange_words<R>(words: [u32; 8], read: impl FnOnce(&[[u32; 8]; LANES]) -> R) -> R {
    STAGED.with_borrow_mut(|staged| staged[thread_idx() as usize % LANES] = words);
    exchange(0);
    let result = STAGED.with_borrow(read);
    // No lane may stage its next words before all have read these.
    exchange(0);
    result
}

/// A bit for each lane whose `value` is `wanted`.
pub(super) fn lanes_holding(value: u32, wanted: u32) -> u32 {
    exchange(value).iter().rev().fold(0, |mask, &other| mask << 1 | u32::from(other == wanted))
}

pub(super) fn shared<R>(address: u32, bytes: u32, access: impl FnOnce(&mut [u32]) -> R) -> R {
    assert!(address.is_multiple_of(bytes), "misaligned shared-memory access");
    SHARED.with_borrow_mut(|words| access(&mut words[address as usize / 4..][..bytes as usize / 4]))
}
