//! What the supervisor's threads tell the overhead budget of their work, and what it tells them to leave out.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use fdr_ring::{Settings, os};

/// The threads poll at their full pace from this budget on. All their waking then takes a tenth of it.
const FULL_PACE_BUDGET: f64 = 0.16;
const MAX_SLOWDOWN: f64 = 10.0;

/// A source of records that the budget may turn down.
#[derive(Default)]
pub struct Dial {
    is_present: AtomicBool,
    is_down: AtomicBool,
    count: AtomicU64,
}

impl Dial {
    /// Says that the source exists, and obeys.
    pub fn connect(&self) {
        self.is_present.store(true, Relaxed);
    }

    /// Whether it is at its full rate, if it exists.
    pub fn is_up(&self) -> Option<bool> {
        self.is_present.load(Relaxed).then(|| !self.is_down())
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    pub fn set(&self, is_up: bool) {
        self.is_down.store(!is_up, Relaxed);
    }

    /// Counts what has happened, whether it was recorded or not.
    pub fn add(&self, count: u64) {
        self.count.fetch_add(count, Relaxed);
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Load {
    /// The share of the program's time that recording may add.
    pub budget: Option<f64>,
    /// Turned down, a rule's perf events are closed. Even one that is off makes each switch and each new thread dearer.
    pub events: Dial,
    /// Turned down, threads are polled. It counts turns on a CPU.
    pub switches: Dial,
    /// Turned down, there are no CPU samples.
    pub clock: Dial,
    pub hz: AtomicU32,
    /// Turned down, fewer minor faults are sampled. It counts those faults.
    pub faults: Dial,
    /// The CPU time of the threads that poll.
    pub nanoseconds: AtomicU64,
}

impl Load {
    /// It lasts as long as the ring's mapping.
    pub fn leaked(settings: &Settings) -> &'static Self {
        Box::leak(Box::new(Self {
            budget: settings.overhead_percent.map(|percent| percent / 100.0),
            ..Self::default()
        }))
    }

    /// What the budget makes of a thread's polling period.
    pub fn period(&self, at_full_pace: Duration) -> Duration {
        let slowdown = self.budget.map_or(1.0, |budget| FULL_PACE_BUDGET / budget);
        at_full_pace.mul_f64(slowdown.clamp(1.0, MAX_SLOWDOWN))
    }

    /// Adds this thread's CPU time since the last call with `charged`.
    pub fn charge(&self, charged: &mut u64) {
        if self.budget.is_some() {
            let now = os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID);
            let used = now.saturating_sub(std::mem::replace(charged, now));
            self.nanoseconds.fetch_add(used, Relaxed);
        }
    }
}
