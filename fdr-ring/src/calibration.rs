//! Converts between ticks and time.

use std::time::Duration;

/// 10^9.
pub const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// One moment on four clocks, and the rate of the recorder's.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    /// The code of the clock that gives the ticks.
    pub source: u64,
    /// The moment, on that clock.
    pub tick: u64,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub monotonic: u64,
    /// `CLOCK_MONOTONIC_RAW`, which NTP does not slew. 0 if unknown.
    pub raw: u64,
    /// By the date as it was last read. 0 if unknown.
    pub unix: u64,
    /// The rate, as last measured.
    pub ticks_per_second: u64,
}

impl Calibration {
    pub(crate) const COUNTER: u64 = 1;
    /// The `source` for `CLOCK_MONOTONIC`.
    pub const MONOTONIC: u64 = 2;
    pub(crate) const SCRIPTED: u64 = 3;

    /// `CLOCK_MONOTONIC` at `tick`, in nanoseconds.
    pub fn monotonic_at(&self, tick: u64) -> u64 {
        self.advance(self.monotonic, tick)
    }

    /// Unix nanoseconds at `tick`, or 0 if unknown.
    pub(crate) fn unix_at(&self, tick: u64) -> u64 {
        if self.unix == 0 {
            0
        } else {
            self.advance(self.unix, tick)
        }
    }

    /// Converts a duration to ticks, saturating.
    pub fn ticks(&self, time: Duration) -> u64 {
        let scaled = time.as_nanos().saturating_mul(self.ticks_per_second.into());
        (scaled / u128::from(NANOSECONDS_PER_SECOND))
            .try_into()
            .unwrap_or(u64::MAX)
    }

    /// Converts ticks to a duration, saturating.
    pub fn duration(&self, ticks: u64) -> Duration {
        let scaled = u128::from(ticks) * u128::from(NANOSECONDS_PER_SECOND);
        Duration::from_nanos(
            (scaled / u128::from(self.ticks_per_second.max(1)))
                .try_into()
                .unwrap_or(u64::MAX),
        )
    }

    /// What a clock reads at `tick`, if it read `nanoseconds` at [`Self::tick`].
    pub(crate) fn advance(&self, nanoseconds: u64, tick: u64) -> u64 {
        let ticks = i128::from(tick) - i128::from(self.tick);
        let rate = i128::from(self.ticks_per_second.max(1));
        let time = i128::from(nanoseconds) + ticks * i128::from(NANOSECONDS_PER_SECOND) / rate;
        time.clamp(0, u64::MAX.into()) as u64
    }
}
