//! The CPU back end: tasks under rayon, and a pool that spares large buffers their page faults.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gradiance_kernels::kernel::Entry;
use rayon::prelude::*;

use super::thread_state::in_pool;
use crate::host_memory::host_could_hold;

/// Runs all tasks of a kernel. Given several variants of it, each is used by one thread at a time.
///
/// # Safety
/// As for [`Entry::run_task`], for every variant.
pub(crate) unsafe fn run<K: Entry>(variants: &[K]) {
    let tasks = variants[0].tasks();
    let workers = if variants.len() > 1 { variants.len() } else { workers_for(tasks) };
    // SAFETY: the caller's contract; `share_out` hands each task out once.
    share_out(tasks, workers, &|worker, task| unsafe { variants[worker % variants.len()].run_task(task) });
}

pub(crate) fn workers_for(tasks: usize) -> usize {
    if tasks <= 1 { 1 } else { rayon::current_num_threads().min(tasks) }
}

/// How long a caller stays awake for the last tasks of other threads.
const MAX_SPIN: Duration = Duration::from_micros(500);

fn share_out(tasks: usize, workers: usize, run: &(dyn Fn(usize, usize) + Sync)) {
    let next = AtomicUsize::new(0);
    // Runs of tasks keep a thread's accesses sequential, and are short enough to even out the load.
    let batch = (tasks / (workers * 32)).max(1);
    let work = |worker| {
        while let first = next.fetch_add(batch, Ordering::Relaxed)
            && first < tasks
        {
            (first..tasks.min(first + batch)).for_each(|task| run(worker, task));
        }
    };
    if workers == 1 {
        return work(0);
    }
    // The caller works too, rather than sleep while the pool wakes.
    let busy = AtomicUsize::new(workers - 1);
    in_pool(|| {
        rayon::in_place_scope(|scope| {
            for worker in 1..workers {
                let (work, busy) = (&work, &busy);
                scope.spawn(move |_| {
                    work(worker);
                    busy.fetch_sub(1, Ordering::Relaxed);
                });
            }
            work(0);
            // The scope would put a thread from outside the pool to sleep, and the pool would doze off while it wakes.
            let start = Instant::now();
            let is_outside = rayon::current_thread_index().is_none();
            while is_outside && busy.load(Ordering::Relaxed) > 0 && start.elapsed() < MAX_SPIN {
                std::thread::yield_now();
            }
        })
    });
}

/// Bytes that one thread copies at a time.
const PIECE: usize = 4 << 20;

pub(super) fn copy(source: &[u8], target: &mut [u8]) {
    let pieces = target.par_chunks_mut(PIECE).zip(source.par_chunks(PIECE));
    in_pool(|| pieces.for_each(|(target, source)| target.copy_from_slice(source)));
}

/// The system allocator is quick below this.
const MIN_POOLED_BYTES: usize = 64 << 10;
const MAX_IDLE_BLOCKS: usize = 64;
const MAX_IDLE_BYTES: usize = 512 << 20;

#[derive(Default)]
pub(super) struct Pool {
    /// Freed blocks, oldest first.
    idle: Mutex<VecDeque<Block>>,
    reserved: AtomicUsize,
}

struct Block {
    start: *mut u8,
    layout: Layout,
}

// SAFETY: a block owns plain bytes.
unsafe impl Send for Block {}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and nobody else holds it.
        unsafe { alloc::dealloc(self.start, self.layout) }
    }
}

/// Pooled sizes are rounded up by at most an eighth, so that sizes that depend on the data find a block too.
fn layout_for(bytes: usize) -> Option<Layout> {
    let step = if bytes < MIN_POOLED_BYTES { 1 } else { 1 << (bytes.ilog2() - 3) };
    Layout::from_size_align(bytes.checked_next_multiple_of(step)?, 16).ok()
}

impl Pool {
    fn idle(&self) -> MutexGuard<'_, VecDeque<Block>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reserved_bytes(&self) -> usize {
        self.reserved.load(Ordering::Relaxed) + self.idle().iter().map(|block| block.layout.size()).sum::<usize>()
    }

    pub fn release_unused(&self) {
        self.idle().clear();
    }

    /// `bytes` is not 0. The memory is initialised, to unspecified values.
    pub fn allocate(&self, bytes: usize) -> Option<*mut u8> {
        let layout = layout_for(bytes).filter(|_| host_could_hold(bytes))?;
        let reused = {
            let mut idle = self.idle();
            idle.iter().rposition(|block| block.layout == layout).and_then(|place| idle.remove(place))
        };
        // SAFETY: the layout's size is not 0.
        let fresh = || Some(unsafe { alloc::alloc_zeroed(layout) }).filter(|start| !start.is_null());
        let start = reused.map(|block| std::mem::ManuallyDrop::new(block).start).or_else(fresh).or_else(|| {
            self.release_unused();
            fresh()
        })?;
        if cfg!(feature = "emulator") {
            // SAFETY: the block is ours. As NaN or -1, an element that a kernel forgets fails its test.
            unsafe { start.write_bytes(0xff, bytes) };
        }
        self.reserved.fetch_add(layout.size(), Ordering::Relaxed);
        Some(start)
    }

    /// # Safety
    /// `start` must come from `allocate(bytes)`, and be used no more.
    pub unsafe fn free(&self, start: *mut u8, bytes: usize) {
        let Some(layout) = layout_for(bytes) else { return };
        self.reserved.fetch_sub(layout.size(), Ordering::Relaxed);
        let block = Block { start, layout };
        if (MIN_POOLED_BYTES..=MAX_IDLE_BYTES).contains(&bytes) {
            let mut idle = self.idle();
            idle.push_back(block);
            while idle.len() > MAX_IDLE_BLOCKS
                || idle.iter().map(|block| block.layout.size()).sum::<usize>() > MAX_IDLE_BYTES
            {
                idle.pop_front();
            }
        }
    }
}
