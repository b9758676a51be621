//! Refusing more of the host's memory than there is.
//!
//! A system that overcommits, as many containers do, grants any request, and kills the process that then uses it.

use crate::error::{Error, Result};

/// Requests up to this many bytes are not worth asking the system about.
const SMALL: usize = 1 << 26;

/// Memory and swap together, within the limit of a container or a scheduler's job. `None` if the system does not say.
#[cfg(target_os = "linux")]
fn capacity() -> Option<u64> {
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
    let own = sysinfo::get_current_pid().ok()?;
    let mut system = System::new().ok()?;
    system.refresh_memory();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[own]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let limits = system.process(own).and_then(|process| process.cgroup_limits());
    let memory = limits.map_or(system.total_memory(), |limits| limits.total_memory);
    (memory > 0).then(|| memory.saturating_add(system.total_swap()))
}

#[cfg(not(target_os = "linux"))]
fn capacity() -> Option<u64> {
    None
}

/// Whether the host has `bytes` at all, in use or not. It is public for `gradiance-io` alone.
#[doc(hidden)]
pub fn host_could_hold(bytes: usize) -> bool {
    static CAPACITY: std::sync::LazyLock<Option<u64>> = std::sync::LazyLock::new(capacity);
    bytes <= SMALL || CAPACITY.is_none_or(|capacity| bytes as u64 <= capacity)
}

/// A vector whose length a caller chose, so that too long a one is an error and not an abort.
pub(crate) fn host_zeros<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>> {
    let bytes = count.saturating_mul(size_of::<T>());
    let zeros = if host_could_hold(bytes) { bytemuck::allocation::try_zeroed_vec(count).ok() } else { None };
    zeros.ok_or_else(|| Error::OutOfMemory { device: "the host".into(), bytes })
}
