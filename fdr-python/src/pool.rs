//! Runs work without the GIL, on threads that belong to this process.

use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors;

/// With the pid that started it. A child of `fork`, as in `multiprocessing`, inherits none of a
/// pool's threads, and would wait for ever on rayon's global one.
static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);

/// Taken under the GIL, so that no `fork` from Python finds it locked.
pub fn get(_: Python<'_>) -> PyResult<&'static ThreadPool> {
    let mut known = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let pid = std::process::id();
    if let Some((_, pool)) = known.filter(|&(owner, _)| owner == pid) {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new()
        .build()
        .map_err(|cause| PyRuntimeError::new_err(format!("cannot start threads: {cause}")))?;
    Ok(known.insert((pid, Box::leak(Box::new(pool)))).1)
}

/// Runs `work` on all cores while other Python threads go on, and raises its error.
pub fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> fdr_report::Result<T> + Send,
) -> PyResult<T> {
    let pool = get(py)?;
    py.detach(|| pool.install(work)).map_err(errors::raise)
}
