//! How `ctl` and `top` find a running recorder.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fdr_supervisor::Remote;

/// A process that has just been launched, as in `fdr record ... & fdr ctl $! pause`, has no ring yet.
const TIME_TO_START: Duration = Duration::from_secs(2);

/// Opens the ring of a process, which may still be starting.
pub fn reach(pid: u32) -> Result<Remote> {
    Remote::exit_if_cut_short();
    let start = Instant::now();
    let is_visible = || File::open(format!("/proc/{pid}/maps")).is_ok();
    loop {
        // The program of `fdr record --exec` may not have mapped the ring, or not show who holds it.
        let beside = |error| Remote::supervisor_beside(pid).map_or(Err(error), Remote::find);
        match Remote::find(pid).or_else(beside) {
            Err(_) if start.elapsed() < TIME_TO_START && is_visible() => {
                std::thread::sleep(Duration::from_millis(10));
            }
            found => return found.with_context(|| format!("cannot reach process {pid}")),
        }
    }
}
