//! Tells how long a call waited for a CPU, from readings of its thread's `schedstat`.
//!
//! That file has a sum, to which each wait is added as it ends. No wait spans a call's entry or exit, since the
//! thread runs then. So the closer the readings lie to those two, the better the call's share is known.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use fdr_ring::Trigger;

use crate::context::Context;
use crate::namespaces::{Ids, Namespaces};

/// Those that have broken a rule come first.
const MAX_THREADS: usize = 64;
const MAX_READINGS: usize = 2048;
/// Reading the files may take one part in so many of the time, and so may listing the threads.
const READING_SHARE: u64 = 4;
const LISTING_SHARE: u64 = 20;

/// The sum of a thread's waits, at some moment between two ticks.
#[derive(Clone, Copy)]
struct Reading {
    began: u64,
    ended: u64,
    waited: u64,
}

struct SchedStat {
    ids: Ids,
    /// Open only while there is work, and never inside the program, which may count on its descriptors.
    file: Option<File>,
    /// Oldest first.
    readings: VecDeque<Reading>,
}

pub struct RunDelays {
    context: Context,
    namespaces: Namespaces<'static>,
    /// By incarnation.
    schedstats: HashMap<u64, SchedStat>,
    /// The incarnations of the threads that have broken a rule, the latest last.
    slow: VecDeque<u64>,
    /// The ring's newest incarnation at the last two listings. A slot may be half claimed at the first.
    listed: [u64; 2],
    next_listing: u64,
    next_reading: u64,
}

impl RunDelays {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            namespaces: context.namespaces(),
            schedstats: HashMap::new(),
            slow: VecDeque::new(),
            listed: [0; 2],
            next_listing: 0,
            next_reading: 0,
        }
    }

    /// Takes a reading of each thread, unless the last one was too recent.
    pub fn read_all(&mut self) {
        let (clock, newest) = (self.context.clock, self.context.ring.newest_incarnation());
        let start = clock.now();
        let after = |start: u64, share| start + share * clock.now().saturating_sub(start);
        if self.listed != [newest; 2] && start >= self.next_listing {
            self.list();
            (self.listed, self.next_listing) =
                ([self.listed[1], newest], after(start, LISTING_SHARE));
        }
        let start = clock.now();
        if start >= self.next_reading {
            let keeps_file = !self.context.host.is_program;
            (self.schedstats).retain(|_, it| it.read(self.context, keeps_file).is_some());
            // A preemption among the readings must not put the next ones off.
            let longest = Duration::from_micros(40) * self.schedstats.len() as u32;
            let latest = start + self.context.ring.calibration().ticks(longest);
            self.next_reading = after(start, READING_SHARE).min(latest);
        }
    }

    fn list(&mut self) {
        let mut threads = self.namespaces.threads();
        threads.sort_by_key(|(it, _)| !self.slow.contains(&it.owner.incarnation));
        let mut previous = std::mem::take(&mut self.schedstats);
        for (thread, ids) in threads.into_iter().take(MAX_THREADS) {
            let incarnation = thread.owner.incarnation;
            let schedstat = previous.remove(&incarnation).unwrap_or(SchedStat {
                ids,
                file: None,
                readings: VecDeque::new(),
            });
            self.schedstats.insert(incarnation, schedstat);
        }
    }

    /// Closes the files. The next work begins with a new listing.
    pub fn rest(&mut self) {
        self.schedstats.values_mut().for_each(|it| it.file = None);
        (self.listed, self.next_listing) = ([0; 2], 0);
    }

    /// Has the trigger's thread read from now on. Returns our ids for it, if it has been read so far.
    pub fn watch(&mut self, trigger: &Trigger) -> Option<Ids> {
        let incarnation = trigger.owner.incarnation;
        self.slow.retain(|&it| it != incarnation);
        if self.slow.len() == MAX_THREADS {
            self.slow.pop_front();
        }
        self.slow.push_back(incarnation);
        let ids = self.schedstats.get(&incarnation).map(|it| it.ids);
        if ids.is_none() {
            self.listed = [0; 2];
        }
        ids
    }

    /// The ticks for which the trigger's call waited. `taken` says how many the supervisor took from it within a range.
    pub fn of_call(&mut self, trigger: &Trigger, taken: impl Fn(Range<u64>) -> u64) -> u64 {
        let Some(schedstat) = self.schedstats.get_mut(&trigger.owner.incarnation) else {
            return 0;
        };
        if (schedstat.readings.back()).is_some_and(|last| last.began < trigger.end) {
            schedstat.read(self.context, false);
        }
        waits_in(
            schedstat.readings.make_contiguous(),
            trigger.start..trigger.end,
            taken,
        )
    }
}

impl SchedStat {
    fn read(&mut self, context: Context, keeps_file: bool) -> Option<()> {
        let ((pid, tid), mut text) = (self.ids, [0; 64]);
        let open = || File::open(format!("/proc/{pid}/task/{tid}/schedstat")).ok();
        let file = self.file.take().or_else(open)?;
        let began = context.clock.now();
        let length = file.read_at(&mut text, 0).ok()?;
        let ended = context.clock.now();
        self.file = keeps_file.then_some(file);
        let field = str::from_utf8(&text[..length]).ok()?.split(' ').nth(1)?;
        let waited = (context.ring.calibration()).ticks(Duration::from_nanos(field.parse().ok()?));
        // Of the readings without a change, the first and the last say all.
        let mut latest = self.readings.iter().rev().take(2);
        if latest.len() == 2 && latest.all(|it| it.waited == waited) {
            self.readings.pop_back();
        } else if self.readings.len() == MAX_READINGS {
            self.readings.pop_front();
        }
        self.readings.push_back(Reading {
            began,
            ended,
            waited,
        });
        Some(())
    }
}

/// Between two readings that are not both inside the `call`, a wait counts only as far as it cannot have been outside,
/// or as the supervisor has `taken` the thread's CPU inside.
fn waits_in(readings: &[Reading], call: Range<u64>, taken: impl Fn(Range<u64>) -> u64) -> u64 {
    let share = |pair: &[Reading]| {
        let (from, to) = (pair[0].began, pair[1].ended);
        let (start, end) = (from.max(call.start), to.min(call.end));
        let grown = pair[1].waited.saturating_sub(pair[0].waited);
        if start >= end {
            return 0;
        }
        let fitting = grown.min(end - call.start);
        // A wait that ended just before the call may have begun at any time.
        let certain = match from < call.start {
            true => 0,
            false => fitting.min(grown.saturating_sub(to - end)),
        };
        certain.max(fitting.min(taken(start..end)))
    };
    readings.windows(2).map(share).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(readings: &[(u64, u64)], call: Range<u64>, taken: u64) -> u64 {
        let reading = |&(tick, waited): &(u64, u64)| Reading {
            began: tick,
            ended: tick,
            waited,
        };
        waits_in(&Vec::from_iter(readings.iter().map(reading)), call, |_| {
            taken
        })
    }

    #[test]
    fn a_call_that_sleeps_through_our_work_has_not_waited() {
        assert_eq!(waits(&[(0, 7), (50, 7), (120, 7)], 10..110, 100), 0);
    }

    #[test]
    fn a_long_wait_counts_though_it_ends_between_the_last_readings() {
        assert_eq!(waits(&[(0, 0), (100, 0), (115, 98)], 10..110, 0), 93);
    }

    #[test]
    fn waits_beside_the_call_do_not_count() {
        assert_eq!(
            waits(&[(0, 0), (20, 400), (100, 400), (300, 550)], 10..110, 0),
            0
        );
    }

    #[test]
    fn a_wait_from_before_the_first_reading_does_not_count() {
        assert_eq!(waits(&[(9, 0), (100, 60), (111, 60)], 10..110, 0), 0);
    }

    #[test]
    fn our_own_work_places_a_wait_that_the_readings_do_not() {
        assert_eq!(waits(&[(12, 0), (300, 90)], 10..110, 95), 90);
    }
}
