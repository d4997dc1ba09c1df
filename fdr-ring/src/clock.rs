//! The source of ticks, and the measurement of its rate.

use crate::calibration::{Calibration, NANOSECONDS_PER_SECOND};
pub use crate::counter::counter;
use crate::os;
use crate::settings::ScriptedClock;

/// How long the first measurement takes. It is good to about 0.01%.
const FIRST_MEASUREMENT_NANOSECONDS: u64 = 1_000_000;

/// What the rate is measured against. `CLOCK_MONOTONIC` may be 8% off while NTP slews it.
const RATE_CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_RAW;

/// [`Calibration::source`] for [`Clock::Raw`].
const RAW_SOURCE: u64 = 4;

/// Where ticks come from.
#[derive(Clone, Copy)]
pub enum Clock {
    /// The CPU's invariant counter.
    Counter,
    /// `CLOCK_MONOTONIC_RAW`, where there is no such counter.
    Raw,
    /// `CLOCK_MONOTONIC`: the clock of perf's records, and of the first release's rings on a machine without a
    /// counter.
    Monotonic,
    /// A function of the program's, for logs that are the same in every run.
    Scripted(ScriptedClock),
}

impl Clock {
    /// The scripted clock if there is one, and otherwise the cheapest that is reliable here.
    pub fn choose(scripted: Option<ScriptedClock>) -> Self {
        match scripted {
            Some(script) => Self::Scripted(script),
            None if crate::counter::is_reliable() => Self::Counter,
            None => Self::Raw,
        }
    }

    /// The clock of a ring that another process has made.
    pub fn of(calibration: &Calibration) -> Self {
        match calibration.source {
            Calibration::COUNTER => Self::Counter,
            RAW_SOURCE => Self::Raw,
            _ => Self::Monotonic,
        }
    }

    /// The present tick.
    #[inline]
    pub fn now(&self) -> u64 {
        // A table of jumps is mispredicted after each system call.
        match self {
            Self::Counter => counter(),
            other => other.now_by_call(),
        }
    }

    #[inline(never)]
    fn now_by_call(&self) -> u64 {
        match *self {
            Self::Counter => counter(),
            Self::Raw => os::nanoseconds(RATE_CLOCK),
            Self::Monotonic => os::nanoseconds(libc::CLOCK_MONOTONIC),
            Self::Scripted((now, _)) => now(),
        }
    }

    /// Whether a lease holds that ends at `tick`. One that was given up ends at 0.
    pub fn is_before(self, tick: u64) -> bool {
        tick != 0 && (matches!(self, Self::Scripted(_)) || self.now() < tick)
    }

    /// One moment, as a tick and in `CLOCK_MONOTONIC` nanoseconds.
    pub fn with_monotonic(self) -> (u64, u64) {
        match self {
            Self::Counter | Self::Raw => self.paired_with(libc::CLOCK_MONOTONIC),
            Self::Monotonic => {
                let now = self.now();
                (now, now)
            }
            // A script has no place in real time, and its logs should not differ from run to run.
            Self::Scripted(_) => (0, 0),
        }
    }

    /// Relates the ticks to real time. For the counter, it measures the rate for a millisecond.
    pub fn calibrate(self) -> Calibration {
        let (tick, monotonic) = self.with_monotonic();
        let source = match self {
            Self::Counter => Calibration::COUNTER,
            Self::Raw => RAW_SOURCE,
            Self::Monotonic => Calibration::MONOTONIC,
            Self::Scripted(_) => Calibration::SCRIPTED,
        };
        let mut calibration = Calibration {
            source,
            tick,
            monotonic,
            raw: 0,
            unix: os::nanoseconds(libc::CLOCK_REALTIME),
            ticks_per_second: NANOSECONDS_PER_SECOND,
        };
        match self {
            Self::Counter => {
                let start = self.paired_with(RATE_CLOCK);
                let end = os::nanoseconds(libc::CLOCK_MONOTONIC) + FIRST_MEASUREMENT_NANOSECONDS;
                while Self::Monotonic.now() < end {}
                calibration.ticks_per_second = counter_rate_since(start);
                let later = calibration.duration(start.0.saturating_sub(tick));
                calibration.raw = start.1.saturating_sub(later.as_nanos() as u64);
            }
            Self::Raw => calibration.raw = tick,
            Self::Monotonic => {}
            Self::Scripted((_, rate)) => {
                (calibration.unix, calibration.ticks_per_second) = (0, rate)
            }
        }
        calibration
    }

    /// Reads both clocks at one moment: the least disturbed of a few tries.
    pub(crate) fn paired_with(self, clock: libc::clockid_t) -> (u64, u64) {
        let (mut narrowest, mut pair) = (u64::MAX, (0, 0));
        for _ in 0..5 {
            let before = self.now();
            let time = os::nanoseconds(clock);
            let width = self.now().wrapping_sub(before);
            if width <= narrowest {
                (narrowest, pair) = (width, (before.wrapping_add(width / 2), time));
            }
        }
        pair
    }
}

/// The tick at a time between two readings of both clocks, so that no error in the rate adds up.
pub fn tick_between(from: (u64, u64), to: (u64, u64), nanoseconds: u64) -> u64 {
    let ticks = u128::from(to.0.saturating_sub(from.0));
    let whole = u128::from(to.1.saturating_sub(from.1).max(1));
    from.0 + (ticks * u128::from(nanoseconds.saturating_sub(from.1)) / whole) as u64
}

/// The counter's ticks per second, measured from a tick and the `CLOCK_MONOTONIC_RAW` of that moment.
pub(crate) fn counter_rate_since(start: (u64, u64)) -> u64 {
    let (tick, raw) = Clock::Counter.paired_with(RATE_CLOCK);
    let ticks = u128::from(tick.saturating_sub(start.0));
    let nanoseconds = raw.saturating_sub(start.1).max(1);
    (ticks * u128::from(NANOSECONDS_PER_SECOND) / u128::from(nanoseconds)) as u64
}
