//! Which calls of the function count, and which of them are slow or typical.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, LogSet, Thread};
use rustc_hash::FxHashSet;

use super::{CallKey, MIN_TYPICAL, Slow, exact};
use crate::Error;
use crate::statistics::{Sampler, quantiles};
use crate::timed_call::{SlowestCalls, TimedCall};

/// Recognises the calls that are compared: the outermost calls of the function.
pub(super) struct Roots {
    pub function: u32,
    /// Calls that are treated as absent: incomplete ones, and those around a [`Slow::Exact`] call. An
    /// exception can leave a call open for good, and all later calls would then seem nested in it.
    ignored: FxHashSet<CallKey>,
}

impl Roots {
    /// Whether this entry, outside any call that counts, begins one.
    #[inline]
    pub(super) fn begin_at(&self, log: usize, entry: &Entry<'_>) -> bool {
        entry.function == self.function && !self.ignored.contains(&(log, entry.id))
    }

    #[inline]
    fn place(&self, entry: &Entry<'_>, parent: &Place) -> Place {
        let is_root = !parent.is_within && self.begin_at(parent.log, entry);
        Place {
            log: parent.log,
            is_root,
            is_within: parent.is_within || is_root,
        }
    }
}

#[derive(Clone, Copy)]
struct Place {
    log: usize,
    is_root: bool,
    is_within: bool,
}

impl Place {
    fn outside(log: usize) -> Self {
        Self {
            log,
            is_root: false,
            is_within: false,
        }
    }
}

enum Rule {
    Above(u64),
    One(Option<CallKey>),
}

pub(super) struct Population {
    pub roots: Roots,
    pub calls: u64,
    pub median_ticks: u64,
    longest_typical: u64,
    rule: Rule,
}

pub(super) enum Class {
    Slow,
    Typical,
    Neither,
}

impl Population {
    pub(super) fn of(logs: &LogSet, function: u32, slow: Slow) -> Result<Self, Error> {
        let asked = if let Slow::AbovePercentile(fraction) = slow {
            fraction.clamp(0.0, 1.0)
        } else {
            0.5
        };
        let fractions = [0.25, 0.5, 0.9, asked, 1.0];
        let (exact, around) = match slow {
            Slow::Exact {
                pid,
                tid,
                start_tick,
                end_tick,
            } => exact::find(logs, function, (pid, tid), start_tick..=end_tick)?,
            _ => Default::default(),
        };
        let mut roots = Roots {
            function,
            ignored: around.into_iter().collect(),
        };
        let sampler = DurationSampler::new(&roots);
        let mut found = quantiles(logs, &sampler, &fractions)?;
        let incomplete = sampler
            .incomplete
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        if sampler.has_nested.into_inner() && !incomplete.is_empty() {
            roots.ignored.extend(incomplete);
            found = quantiles(logs, &DurationSampler::new(&roots), &fractions)?;
        }
        let (calls, ticks) = found
            .pop()
            .map_or((0, vec![0; fractions.len()]), |((), calls, ticks)| {
                (calls, ticks)
            });
        let [quartile, median, p90, percentile, max] = std::array::from_fn(|index| ticks[index]);
        let outlier = median.saturating_add(median.max((median - quartile).saturating_mul(8)));

        let choose = |rank: usize, accepts: &(dyn Fn(u32, &Call<'_>) -> bool + Sync)| {
            let choosers = logs.fold_calls(|log| Chooser {
                roots: &roots,
                accepts,
                log,
                thread: (0, 0),
                top: SlowestCalls::new(rank),
            })?;
            let ranked = SlowestCalls::merge(choosers.into_iter().map(|chooser| chooser.top));
            let chosen = ranked.last().filter(|_| ranked.len() == rank);
            Ok::<_, Error>(Rule::One(
                chosen.map(|call: &TimedCall| (call.log, call.id)),
            ))
        };
        let rule = match slow {
            // So few calls have no outliers, but there is still a slowest one to take apart.
            Slow::Outliers if (1..=MIN_TYPICAL).contains(&calls) => choose(1, &|_, _| true)?,
            Slow::Outliers => Rule::Above(outlier),
            Slow::AboveTicks(ticks) => Rule::Above(ticks),
            // In a small sample the percentile is the slowest call itself.
            Slow::AbovePercentile(_) if percentile == max && max > median => Rule::Above(max - 1),
            Slow::AbovePercentile(_) => Rule::Above(percentile),
            Slow::Exact { .. } => Rule::One(exact),
            Slow::Ranked(rank) if rank as u64 > calls => Rule::One(None),
            Slow::Ranked(rank) => choose(rank, &|_, _| true)?,
            Slow::WithArgument(value) => {
                choose(1, &|_, call| call.arguments.iter().next() == Some(value))?
            }
            Slow::At { tick, tid } => choose(1, &|thread, call| {
                tid.is_none_or(|tid| tid == thread)
                    && (call.start_tick..=call.end_tick).contains(&tick)
            })?,
        };
        // When one call is chosen, other outliers must still not count as typical.
        Ok(Self {
            roots,
            calls,
            median_ticks: median,
            longest_typical: p90.min(outlier),
            rule,
        })
    }

    pub(super) fn threshold_ticks(&self) -> Option<u64> {
        match self.rule {
            Rule::Above(ticks) => Some(ticks),
            Rule::One(_) => None,
        }
    }

    #[inline]
    pub(super) fn classify(&self, log: usize, call: &Call<'_>) -> Class {
        match (call.duration_ticks(), &self.rule) {
            (Some(ticks), &Rule::Above(threshold)) if ticks > threshold => Class::Slow,
            (Some(_), &Rule::One(chosen)) if chosen == Some((log, call.id)) => Class::Slow,
            (Some(ticks), _) if ticks <= self.longest_typical && !call.cut_short => Class::Typical,
            _ => Class::Neither,
        }
    }
}

/// Samples the durations of the outermost calls, and notes incomplete calls, which may enclose others.
struct DurationSampler<'r> {
    roots: &'r Roots,
    incomplete: Mutex<FxHashSet<CallKey>>,
    has_nested: AtomicBool,
}

impl<'r> DurationSampler<'r> {
    fn new(roots: &'r Roots) -> Self {
        Self {
            roots,
            incomplete: Mutex::default(),
            has_nested: AtomicBool::new(false),
        }
    }
}

impl Sampler for DurationSampler<'_> {
    type Key = ();
    type Frame = Place;

    fn root(&self, log: usize, _: &Thread) -> Place {
        Place::outside(log)
    }

    #[inline]
    fn enter(&self, entry: &Entry<'_>, parent: &Place) -> Place {
        self.roots.place(entry, parent)
    }

    #[inline]
    fn sample(&self, call: &Call<'_>, place: &Place, _: &Place) -> Option<((), u64)> {
        if call.function != self.roots.function || call.status == CallStatus::EntryLost {
            return None;
        }
        if call.status != CallStatus::Complete {
            self.incomplete
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert((place.log, call.id));
        } else if !place.is_root && !self.has_nested.load(Relaxed) {
            self.has_nested.store(true, Relaxed);
        }
        Some(((), call.duration_ticks().filter(|_| place.is_root)?))
    }
}

/// Finds the slowest outermost calls for which `accepts(tid, call)` holds.
struct Chooser<'r> {
    roots: &'r Roots,
    accepts: &'r (dyn Fn(u32, &Call<'_>) -> bool + Sync),
    log: usize,
    thread: (u32, u32),
    top: SlowestCalls,
}

impl<'a> CallVisitor<'a> for Chooser<'_> {
    type Frame = Place;

    fn begin_thread(&mut self, thread: &'a Thread) -> Place {
        self.thread = (thread.pid(), thread.tid());
        Place::outside(self.log)
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut Place) -> Place {
        self.roots.place(entry, parent)
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, place: Place, _: &mut Place) {
        if place.is_root
            && call.status == CallStatus::Complete
            && (self.accepts)(self.thread.1, call)
        {
            self.top.offer(self.log, self.thread, call);
        }
    }
}
