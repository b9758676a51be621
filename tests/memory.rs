//! Training leaves memory flat, and a lack of it is an error. A program of its own, since it replaces the allocator.

#[path = "support/training.rs"]
mod training;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gradiance::autodiff::{Adam, Group, Parameter, Var};
use gradiance::shading::Lambert;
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

fn devices() -> impl Iterator<Item = Device> {
    [Device::cpu()].into_iter().chain(cfg!(feature = "gpu-tests").then(|| Device::cuda(0).unwrap()))
}

/// `train` takes so many steps, and gives the last loss.
fn assert_flat(device: &Device, mut train: impl FnMut(usize) -> gradiance::Result<f32>) -> gradiance::Result<()> {
    let first_loss = train(100)?;
    let host = LIVE_BYTES.load(Relaxed);
    let pool = device.reserved_bytes()?;
    let last_loss = train(10_000)?;
    // A leak of one byte a step would show. Rayon's queues come and go by a block or two.
    assert!(LIVE_BYTES.load(Relaxed) < host + 8192, "host memory grew on {device:?}");
    assert_eq!(device.reserved_bytes()?, pool, "on {device:?}");
    assert!(last_loss < first_loss.max(1e-5));
    Ok(())
}

#[test]
fn ten_thousand_steps_leave_memory_flat() -> gradiance::Result<()> {
    let _turn = TURN.lock();
    for device in devices() {
        // The CPU's image is just large enough to be pooled.
        let mut training = training::Training::new(&device, 4096, 1)?;
        assert_flat(&device, |steps| training.run(steps).and_then(|_| training.loss.item()))?;
    }
    Ok(())
}

#[test]
fn ten_thousand_steps_on_the_tape_leave_memory_flat() -> gradiance::Result<()> {
    let _turn = TURN.lock();
    for device in devices() {
        let normals = Var::from(device.upload(&Vec3::AXES, [3])?);
        let seen = Var::from(device.upload(&[0.1, 0.2], [2])?);
        let light = Parameter::new(device.full(Vec3::ONE, [1])?);
        let mut adam = Adam::new([Group::new(0.002).with(&light)])?;
        let mut step = || {
            let shaded = Lambert::of(&normals, &light).run()?;
            // The backward pass never reaches this entry, so only dropping frees it.
            let _unused = shaded.exp();
            let error = shaded.slice(0, ..2) - &seen;
            let loss = (&error * &error).sum();
            adam.step(&loss.backward()?).map(|()| loss)
        };
        assert_flat(&device, |steps| (1..steps).try_for_each(|_| step().map(drop)).and_then(|()| step()?.item()))?;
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
