//! The clock region: what turns ticks into time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Ring, store_all};

pub const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

const UNIX: usize = 3;
const RATE: usize = 4;
const NEXT_MEASUREMENT: usize = 5;
const RAW: usize = 6;
const CLOCK_COST: usize = 7;

/// One moment on four clocks, and the rate of the recorder's.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    pub source: u64,
    pub tick: u64,
    pub monotonic: u64,
    /// `CLOCK_MONOTONIC_RAW`, which NTP does not slew. 0 if unknown.
    pub raw: u64,
    /// By the date as it was last read. 0 if unknown.
    pub unix: u64,
    pub ticks_per_second: u64,
}

impl Calibration {
    pub const COUNTER: u64 = 1;
    pub const MONOTONIC: u64 = 2;
    pub const SCRIPTED: u64 = 3;

    /// `CLOCK_MONOTONIC` at `tick`, in nanoseconds.
    pub fn monotonic_at(&self, tick: u64) -> u64 {
        self.advance(self.monotonic, tick)
    }

    /// Unix nanoseconds at `tick`, or 0 if unknown.
    pub fn unix_at(&self, tick: u64) -> u64 {
        if self.unix == 0 {
            0
        } else {
            self.advance(self.unix, tick)
        }
    }

    pub fn ticks(&self, time: Duration) -> u64 {
        let scaled = time.as_nanos().saturating_mul(self.ticks_per_second.into());
        (scaled / u128::from(NANOSECONDS_PER_SECOND))
            .try_into()
            .unwrap_or(u64::MAX)
    }

    pub fn duration(&self, ticks: u64) -> Duration {
        let scaled = u128::from(ticks) * u128::from(NANOSECONDS_PER_SECOND);
        Duration::from_nanos(
            (scaled / u128::from(self.ticks_per_second.max(1)))
                .try_into()
                .unwrap_or(u64::MAX),
        )
    }

    fn advance(&self, nanoseconds: u64, tick: u64) -> u64 {
        let ticks = i128::from(tick) - i128::from(self.tick);
        let rate = i128::from(self.ticks_per_second.max(1));
        let time = i128::from(nanoseconds) + ticks * i128::from(NANOSECONDS_PER_SECOND) / rate;
        time.clamp(0, u64::MAX.into()) as u64
    }
}

impl Ring<'_> {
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

    pub fn set_calibration(&self, clock: &Calibration) {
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

    /// Takes note that the date at `tick` is `unix`. It is one word, so no reader sees half of a change.
    pub fn set_date(&self, tick: u64, unix: u64) {
        let known = self.calibration();
        let at_start = Calibration { tick, ..known }.advance(unix, known.tick);
        self.clock[UNIX].store(at_start, Relaxed);
    }

    pub fn set_tick_rate(&self, ticks_per_second: u64) {
        self.clock[RATE].store(ticks_per_second, Relaxed);
    }

    /// The ticks that a reading of the clock takes, or 0 if unknown.
    pub fn clock_cost(&self) -> f64 {
        self.clock[CLOCK_COST].load(Relaxed) as f64 / 1000.0
    }

    pub fn set_clock_cost(&self, ticks: f64) {
        self.clock[CLOCK_COST].store((ticks * 1000.0) as u64, Relaxed);
    }

    /// Whether the caller should measure the rate: the recording is twice as old as at the last time.
    pub fn claim_measurement(&self, tick: u64) -> bool {
        let next = &self.clock[NEXT_MEASUREMENT];
        let due = next.load(Relaxed);
        tick >= due && {
            let age = tick.saturating_sub(self.calibration().tick);
            next.compare_exchange(due, tick.saturating_add(age), Relaxed, Relaxed)
                .is_ok()
        }
    }
}
