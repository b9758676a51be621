//! Training leaves memory flat, and a lack of it is an error. A program of its own, since it replaces the allocator.

#[path = "support/training.rs"]
mod training;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gradiance::{Device, Error, Triangle, Vec3, mesh};

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The tests take turns, since one counts what all threads allocate.
static TURN: Mutex<()> = Mutex::new(());

/// Allocations of this size and more are those that grow with a mesh.
const LARGE: usize = 16 << 10;

thread_local! {
    /// How many more large allocations succeed.
    static ALLOWANCE: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Counting;

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE && ALLOWANCE.replace(ALLOWANCE.get().saturating_sub(1)) == 0 {
            return std::ptr::null_mut();
        }
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn ten_thousand_steps_leave_memory_flat() -> gradiance::Result<()> {
    let _turn = TURN.lock();
    // The CPU's image is just large enough to be pooled.
    for device in [Device::cpu()].into_iter().chain(cfg!(feature = "gpu-tests").then(|| Device::cuda(0).unwrap())) {
        let mut training = training::Training::new(&device, 4096, 1)?;
        training.run(100)?;
        let host = LIVE_BYTES.load(Relaxed);
        let pool = device.reserved_bytes()?;
        let loss = training.loss.item()?;
        training.run(10_000)?;
        // A leak of one byte a step would show. Rayon's queues come and go by a block or two.
        assert!(LIVE_BYTES.load(Relaxed) < host + 8192, "host memory grew on {device:?}");
        assert_eq!(device.reserved_bytes()?, pool, "on {device:?}");
        assert!(training.loss.item()? < loss.max(1e-5));
    }
    Ok(())
}

#[test]
fn meshes_are_refused_whichever_allocation_fails() {
    let _turn = TURN.lock();
    let positions: Vec<_> = (0..30_000).map(|vertex| Vec3::splat((vertex / 2) as f32)).collect();
    let indices: Vec<_> = (0..20_000).map(|first| Triangle([first, first + 1, first + 2])).collect();
    let weld = || mesh::weld(&positions, &indices, 0.1).map(drop);
    let adjacency = || mesh::Adjacency::new(&Device::cpu(), &indices, positions.len()).map(drop);
    for build in [&weld as &dyn Fn() -> _, &adjacency] {
        let attempt = |allowance| {
            ALLOWANCE.set(allowance);
            let result = build();
            ALLOWANCE.set(usize::MAX);
            result
        };
        let refusals: Vec<_> = (0..).map_while(|allowance| attempt(allowance).err()).collect();
        assert!(
            refusals.len() >= 3 && refusals.iter().all(|error| matches!(error, Error::OutOfMemory { .. })),
            "{refusals:?}"
        );
    }
}
