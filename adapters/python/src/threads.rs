//! Threads for work on the CPU, in a forked process too.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Runs `work` without the GIL.
///
/// A fork, such as a data loader's worker, inherits rayon's pool without its threads and would wait for them forever.
/// So it gets a pool of its own.
pub fn run<R: Send>(py: Python<'_>, work: impl FnOnce() -> R + Send) -> PyResult<R> {
    static FIRST_USER: OnceLock<u32> = OnceLock::new();
    let process = std::process::id();
    if *FIRST_USER.get_or_init(|| process) == process {
        return Ok(py.detach(work));
    }
    let pool = pool_of(process)?;
    Ok(py.detach(|| pool.install(work)))
}

fn pool_of(process: u32) -> PyResult<Arc<ThreadPool>> {
    // An ancestor's pool stays listed, since it cannot be shut down.
    static POOLS: Mutex<Vec<(u32, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, pool)) = pools.last().filter(|(owner, _)| *owner == process) {
        return Ok(pool.clone());
    }
    let pool = Arc::new(ThreadPoolBuilder::new().build().map_err(|error| PyRuntimeError::new_err(error.to_string()))?);
    pools.push((process, pool.clone()));
    Ok(pool)
}
