//! Waits for a thread of the supervisor that fills a part of the ring some time after the fact.

use std::time::{Duration, Instant};

use crate::clock::Clock;
use crate::ring::Ring;

const PATIENCE: Duration = Duration::from_millis(500);
/// A writer that is this far behind has died, or is stopped.
const LONGEST_LAG: Duration = Duration::from_secs(2);

/// Returns once the `horizon` has reached the present moment, or there is none.
pub fn wait_for(ring: &Ring, horizon: impl Fn() -> Option<u64>) {
    if horizon().is_none() {
        return;
    }
    let (now, start) = (Clock::of(&ring.calibration()).now(), Instant::now());
    let behind = now.saturating_sub(ring.calibration().ticks(LONGEST_LAG))..now;
    while horizon().is_some_and(|tick| behind.contains(&tick)) && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}
