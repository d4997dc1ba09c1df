//! Converts between ticks and time.

use std::time::Duration;

pub const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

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

    /// What a clock reads at `tick`, if it read `nanoseconds` at [`Self::tick`].
    pub(crate) fn advance(&self, nanoseconds: u64, tick: u64) -> u64 {
        let ticks = i128::from(tick) - i128::from(self.tick);
        let rate = i128::from(self.ticks_per_second.max(1));
        let time = i128::from(nanoseconds) + ticks * i128::from(NANOSECONDS_PER_SECOND) / rate;
        time.clamp(0, u64::MAX.into()) as u64
    }
}
