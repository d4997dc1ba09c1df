//! The clock region: what turns ticks into time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Ring, store_all};
use crate::calibration::Calibration;
use crate::clock::{Clock, counter_rate_since};

const UNIX: usize = 3;
const RATE: usize = 4;
const NEXT_MEASUREMENT: usize = 5;
const RAW: usize = 6;
const CLOCK_COST: usize = 7;

impl Ring<'_> {
    /// What turns the ring's ticks into time.
    pub fn calibration(&self) -> Calibration {
        let [source, tick, monotonic, unix, ticks_per_second] =
            std::array::from_fn(|index| self.clock[index].load(Relaxed));
        Calibration {
            source,
            tick,
            monotonic,
            raw: self.clock[RAW].load(Relaxed),
            unix,
            ticks_per_second,
        }
    }

    pub(crate) fn set_calibration(&self, clock: &Calibration) {
        let words = [
            clock.source,
            clock.tick,
            clock.monotonic,
            clock.unix,
            clock.ticks_per_second,
        ];
        store_all(self.clock, words);
        self.clock[RAW].store(clock.raw, Relaxed);
    }

    /// The tick at which a lease ends that begins now. With a scripted clock it never ends, since reading that
    /// clock could advance it.
    pub fn lease_end(&self, clock: Clock, lease: Duration) -> u64 {
        match clock {
            Clock::Scripted(_) => u64::MAX,
            _ => clock.now().saturating_add(self.calibration().ticks(lease)),
        }
    }

    /// Measures the rate and reads the date again each time the recording has doubled in length, so that
    /// the ring holds good ones whenever the process dies.
    pub fn refine_calibration(&self, clock: Clock, tick: u64) {
        if matches!(clock, Clock::Counter) && self.claim_measurement(tick) {
            let known = self.calibration();
            let rate = counter_rate_since((known.tick, known.raw));
            // A large change means that the machine slept in between.
            if known.raw != 0
                && rate.abs_diff(known.ticks_per_second) < known.ticks_per_second / 500
            {
                self.clock[RATE].store(rate, Relaxed);
            }
            self.update_date(clock);
        }
    }

    /// Ties the ticks to the present date, which a step of the clock or a suspend has moved against them.
    pub(crate) fn update_date(&self, clock: Clock) {
        let (tick, unix) = match clock {
            Clock::Scripted(_) => return,
            _ => clock.paired_with(libc::CLOCK_REALTIME),
        };
        let known = self.calibration();
        if known.source != Calibration::SCRIPTED {
            // The date is one word, so no reader sees half of a change.
            let at_start = Calibration { tick, ..known }.advance(unix, known.tick);
            self.clock[UNIX].store(at_start, Relaxed);
        }
    }

    /// The ticks that a reading of the clock takes, or 0 if unknown.
    pub fn clock_cost(&self) -> f64 {
        self.clock[CLOCK_COST].load(Relaxed) as f64 / 1000.0
    }

    pub(crate) fn set_clock_cost(&self, ticks: f64) {
        self.clock[CLOCK_COST].store((ticks * 1000.0) as u64, Relaxed);
    }

    /// Whether the caller should measure the rate: the recording is twice as old as at the last time.
    fn claim_measurement(&self, tick: u64) -> bool {
        let next = &self.clock[NEXT_MEASUREMENT];
        let due = next.load(Relaxed);
        tick >= due && {
            let age = tick.saturating_sub(self.calibration().tick);
            next.compare_exchange(due, tick.saturating_add(age), Relaxed, Relaxed)
                .is_ok()
        }
    }
}
