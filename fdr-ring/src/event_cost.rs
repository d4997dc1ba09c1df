//! Measures what an event costs, in ticks, from the events that follow each other most closely.

use std::hint::black_box;

use crate::clock::Clock;
use crate::ring::{BufferCopy, Record};

/// The steps from one event to the next that are timed together, since some counters advance in jumps.
const STEPS: u32 = 4;
/// What an event costs in a tight loop, at the least and at the most, in readings of the clock.
const TIGHT_COST: (f64, f64) = (1.2, 3.0);
/// Records are timed in chunks that fill a page, so that each has its share of cache misses and page faults.
const CHUNK_RECORDS: usize = 513;
/// A shorter chunk says nothing about those.
const MIN_CHUNK_STEPS: u32 = 64;
/// A chunk whose mean step is this many times the shortest includes the program's own work.
const MAX_SPREAD: f64 = 2.0;
const BINS: usize = 128;

/// The ticks that a reading takes, in the least disturbed of a few tries.
pub fn clock_cost(clock: Clock) -> f64 {
    const READINGS: u32 = 500;
    let tries = (0..8).map(|_| {
        let (start, mut left) = (clock.now(), READINGS);
        while left > 1 {
            black_box(clock.now());
            left -= 1;
        }
        clock.now().saturating_sub(start)
    });
    tries.min().unwrap_or(0) as f64 / f64::from(READINGS)
}

/// The steps from one event to the next that are short enough to be all the recorder's.
pub struct EventCost {
    clock_cost: f64,
    shortest: f64,
    /// A histogram of the chunks' mean steps, up to [`Self::ceiling`].
    bins: [u64; BINS],
}

impl EventCost {
    /// `clock_cost` is what [`clock_cost`] gives.
    pub fn new(clock_cost: f64) -> Self {
        Self {
            clock_cost,
            shortest: f64::INFINITY,
            bins: [0; BINS],
        }
    }

    /// Times a buffer's entries and exits.
    pub fn add(&mut self, copy: &BufferCopy) {
        let Some((.., records)) = copy.parts() else {
            return;
        };
        let ticks = records.filter_map(|(tick, record)| {
            use Record::{Entry, Exit, TailExit};
            matches!(record, Entry { .. } | Exit { .. } | TailExit { .. }).then_some(tick)
        });
        let mut ticks = ticks.peekable();
        while ticks.peek().is_some() {
            self.add_chunk(ticks.by_ref().take(CHUNK_RECORDS));
        }
    }

    fn add_chunk(&mut self, ticks: impl Iterator<Item = u64>) {
        let mut laps = ticks.step_by(STEPS as usize);
        let Some(first) = laps.next() else {
            return;
        };
        let (mut last, mut steps) = (first, 0);
        for tick in laps {
            if tick > last {
                self.shortest = self.shortest.min((tick - last) as f64 / f64::from(STEPS));
            }
            (last, steps) = (tick, steps + STEPS);
        }
        let mean = last.saturating_sub(first) as f64 / f64::from(steps);
        if steps >= MIN_CHUNK_STEPS && mean > 0.0 && mean < self.ceiling() {
            self.bins[((mean / self.ceiling() * BINS as f64) as usize).min(BINS - 1)] += 1;
        }
    }

    fn ceiling(&self) -> f64 {
        TIGHT_COST.1 * self.clock_cost
    }

    /// The cost in a tight loop that nothing disturbs.
    pub fn minimum(&self) -> f64 {
        // A longer step is mostly the program's own work: it has no short function.
        let seen = Some(self.shortest).filter(|&step| step <= self.ceiling());
        seen.unwrap_or(0.0).max(TIGHT_COST.0 * self.clock_cost)
    }

    /// The cost in the median chunk that is a tight loop, or else [`Self::minimum`].
    pub(crate) fn typical(&self) -> f64 {
        let middle = |bin: usize| (bin as f64 + 0.5) / BINS as f64 * self.ceiling();
        let mut tight = (0..BINS).filter(|&bin| middle(bin) <= MAX_SPREAD * self.minimum());
        let (all, mut below) = (tight.clone().map(|bin| self.bins[bin]).sum::<u64>(), 0);
        let median = tight.find(|&bin| {
            below += self.bins[bin];
            2 * below > all
        });
        median.map_or(self.minimum(), middle)
    }
}

#[cfg(test)]
mod tests {
    use super::EventCost;

    #[test]
    fn chunks_that_hold_work_do_not_count() {
        let mut cost = EventCost::new(10.0);
        cost.add_chunk((0..200).map(|event| event * 500));
        assert_eq!((cost.minimum(), cost.typical()), (12.0, 12.0));
        for step in [13, 17, 17, 29, 29, 29, 29] {
            cost.add_chunk((0..200).map(|event| event * step));
        }
        assert_eq!((cost.minimum(), cost.typical().round()), (13.0, 17.0));
    }
}
