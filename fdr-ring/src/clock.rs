//! The source of ticks, and the measurement of its rate.

use std::time::Duration;

pub use crate::counter::counter;
use crate::os;
use crate::ring::{Calibration, NANOSECONDS_PER_SECOND, Ring};
use crate::settings::ScriptedClock;

/// How long the first measurement takes. It is good to about 0.01%.
const FIRST_MEASUREMENT_NANOSECONDS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub enum Clock {
    /// The CPU's invariant counter.
    Counter,
    Monotonic,
    Scripted(ScriptedClock),
}

impl Clock {
    pub fn choose(scripted: Option<ScriptedClock>) -> Self {
        match scripted {
            Some(script) => Self::Scripted(script),
            None if crate::counter::is_invariant() => Self::Counter,
            None => Self::Monotonic,
        }
    }

    /// The clock of a ring that another process has made.
    pub fn of(calibration: &Calibration) -> Self {
        if calibration.source == Calibration::COUNTER {
            Self::Counter
        } else {
            Self::Monotonic
        }
    }

    #[inline]
    pub fn now(self) -> u64 {
        match self {
            Self::Counter => counter(),
            Self::Monotonic => os::nanoseconds(libc::CLOCK_MONOTONIC),
            Self::Scripted((now, _)) => now(),
        }
    }

    /// The tick at which a lease ends that begins now. Reading a script's clock could move it on, so there it never does.
    pub fn end_of(self, lease: Duration, ring: &Ring) -> u64 {
        match self {
            Self::Scripted(_) => u64::MAX,
            _ => self.now().saturating_add(ring.calibration().ticks(lease)),
        }
    }

    /// Whether a lease holds that ends at `tick`. One that was given up ends at 0.
    pub fn is_before(self, tick: u64) -> bool {
        tick != 0 && (matches!(self, Self::Scripted(_)) || self.now() < tick)
    }

    /// One moment, as a tick and in `CLOCK_MONOTONIC` nanoseconds.
    pub fn with_monotonic(self) -> (u64, u64) {
        match self {
            Self::Counter => counter_and_monotonic(),
            Self::Monotonic => {
                let now = self.now();
                (now, now)
            }
            // A script has no place in real time, and its logs should not differ from run to run.
            Self::Scripted(_) => (0, 0),
        }
    }

    pub fn calibrate(self) -> Calibration {
        let (tick, monotonic) = self.with_monotonic();
        let source = match self {
            Self::Counter => Calibration::COUNTER,
            Self::Monotonic => Calibration::MONOTONIC,
            Self::Scripted(_) => Calibration::SCRIPTED,
        };
        let mut calibration = Calibration {
            source,
            tick,
            monotonic,
            unix: os::nanoseconds(libc::CLOCK_REALTIME),
            ticks_per_second: NANOSECONDS_PER_SECOND,
        };
        match self {
            Self::Counter => {
                let end = monotonic + FIRST_MEASUREMENT_NANOSECONDS;
                while Self::Monotonic.now() < end {}
                calibration.ticks_per_second = counter_rate_since(&calibration);
            }
            Self::Monotonic => {}
            Self::Scripted((_, rate)) => {
                (calibration.unix, calibration.ticks_per_second) = (0, rate)
            }
        }
        calibration
    }

    /// Measures the rate again each time the recording has doubled in length, so that the ring
    /// holds a good one whenever the process dies.
    pub fn refine(self, ring: &Ring, tick: u64) {
        if matches!(self, Self::Counter) && ring.claim_measurement(tick) {
            let known = ring.calibration();
            let rate = counter_rate_since(&known);
            // A larger change than NTP can cause means that the machine slept in between.
            if rate.abs_diff(known.ticks_per_second) < known.ticks_per_second / 500 {
                ring.set_tick_rate(rate);
            }
        }
    }
}

/// The tick at a time between two readings of both clocks, so that no error in the rate adds up.
pub fn tick_between(from: (u64, u64), to: (u64, u64), nanoseconds: u64) -> u64 {
    let ticks = u128::from(to.0.saturating_sub(from.0));
    let whole = u128::from(to.1.saturating_sub(from.1).max(1));
    from.0 + (ticks * u128::from(nanoseconds.saturating_sub(from.1)) / whole) as u64
}

fn counter_rate_since(start: &Calibration) -> u64 {
    let (tick, monotonic) = counter_and_monotonic();
    let ticks = u128::from(tick.saturating_sub(start.tick));
    let nanoseconds = monotonic.saturating_sub(start.monotonic).max(1);
    (ticks * u128::from(NANOSECONDS_PER_SECOND) / u128::from(nanoseconds)) as u64
}

/// Reads both clocks at one moment: the least disturbed of a few tries.
fn counter_and_monotonic() -> (u64, u64) {
    let (mut narrowest, mut pair) = (u64::MAX, (0, 0));
    for _ in 0..5 {
        let before = counter();
        let monotonic = Clock::Monotonic.now();
        let width = counter().wrapping_sub(before);
        if width <= narrowest {
            (narrowest, pair) = (width, (before.wrapping_add(width / 2), monotonic));
        }
    }
    pair
}
