//! Waits for a thread of the supervisor that writes samples or context switches with a delay. Its watermark is the
//! tick up to which it has written everything.

use std::time::{Duration, Instant};

use crate::clock::Clock;
use crate::ring::Ring;

const TIMEOUT: Duration = Duration::from_millis(500);
/// A writer that is this far behind has died, or is stopped.
const MAX_LAG: Duration = Duration::from_secs(2);

/// Returns once the `watermark` has reached the present moment, or there is none.
pub fn wait_for(ring: &Ring, watermark: impl Fn() -> Option<u64>) {
    if watermark().is_none() {
        return;
    }
    let (now, start) = (Clock::of(&ring.calibration()).now(), Instant::now());
    let behind = now.saturating_sub(ring.calibration().ticks(MAX_LAG))..now;
    while watermark().is_some_and(|tick| behind.contains(&tick)) && start.elapsed() < TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
    }
}
