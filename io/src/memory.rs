//! Asking for memory ahead of work that would abort without it.

use crate::error::{Parsed, ensure};

/// Fails unless the system would grant `bytes` now. It is public for `gradiance-cli` alone.
#[doc(hidden)]
pub fn require_memory(bytes: u64, what: std::fmt::Arguments<'_>) -> Parsed<()> {
    let mut probe = Vec::<u8>::new();
    let fits = usize::try_from(bytes)
        .is_ok_and(|bytes| gradiance::host_could_hold(bytes) && probe.try_reserve_exact(bytes).is_ok());
    // An allocation that is never used would be optimised away.
    std::hint::black_box(&probe);
    ensure!(fits, "there is not enough memory for {what}, which would take about {} MiB", bytes >> 20);
    Ok(())
}
