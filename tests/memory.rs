//! Training leaves memory flat. A program of its own, since it counts all of the process's allocations.

#[path = "support/training.rs"]
mod training;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gradiance::Device;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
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
    // The CPU's image is just large enough to be pooled.
    for device in [Device::cpu()].into_iter().chain(cfg!(feature = "cuda").then(|| Device::cuda(0).unwrap())) {
        let mut training = training::Training::new(&device, 4096, 1)?;
        training.run(100)?;
        let (host, pool, loss) = (LIVE_BYTES.load(Relaxed), device.reserved_bytes()?, training.loss.item()?);
        training.run(10_000)?;
        // A leak of one byte a step would show. Rayon's queues come and go by a block or two.
        assert!(LIVE_BYTES.load(Relaxed) < host + 8192, "host memory grew on {device:?}");
        assert_eq!(device.reserved_bytes()?, pool, "on {device:?}");
        assert!(training.loss.item()? < loss.max(1e-5));
    }
    Ok(())
}
