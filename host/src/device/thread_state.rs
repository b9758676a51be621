//! What a thread is in the middle of: a recording, a rehearsal, or a stretch without gradients.

use std::cell::Cell;
use std::ffi::c_void;
use std::thread::LocalKey;

/// A thread's recording in progress.
#[derive(Clone, Copy)]
pub(super) struct Recorder {
    /// The device's identity.
    pub device: *const (),
    /// On CUDA: the ledger's number, and the stream that takes the recorded work.
    pub graph: Option<(u64, *mut c_void)>,
}

thread_local! {
    pub(super) static RECORDER: Cell<Option<Recorder>> = const { Cell::new(None) };
    pub(super) static IS_REHEARSING: Cell<bool> = const { Cell::new(false) };
    /// Whether calls on variables go on the tape.
    pub(crate) static IS_TRACKING: Cell<bool> = const { Cell::new(true) };
}

/// Runs `work` with this value in `key`, and puts the old one back even after a panic.
pub(crate) fn with_value<T: Copy, R>(key: &'static LocalKey<Cell<T>>, value: T, work: impl FnOnce() -> R) -> R {
    struct Restore<T: Copy + 'static>(&'static LocalKey<Cell<T>>, T);

    impl<T: Copy> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    let _restore = Restore(key, key.replace(value));
    work()
}

/// Wraps each use of rayon. A thread of its pool that waits takes on unrelated jobs, which must not see this state.
pub(crate) fn in_pool<R>(work: impl FnOnce() -> R) -> R {
    with_value(&RECORDER, None, || with_value(&IS_REHEARSING, false, || with_value(&IS_TRACKING, true, work)))
}
