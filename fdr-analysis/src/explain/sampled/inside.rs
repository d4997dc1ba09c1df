//! Finds the samples that were taken inside slow calls and inside typical ones.

use std::ops::RangeInclusive;

use fdr_indexer::{Call, CallVisitor, Entry, LogSet, Sample, SampleKind, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Evidence;
use crate::Error;
use crate::explain::FEWEST_TYPICAL;
use crate::explain::population::{Class, Population};
use crate::off_cpu::Schedule;
use crate::tree::Amount;
use crate::tree::stacks::Recorded;

/// A pid, a tid and an incarnation.
type ThreadKey = (u32, u32, u64);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sides {
    pub slow: Evidence,
    pub typical: Evidence,
}

/// The samples of one kind in the calls that are compared.
pub(super) struct Inside<'a> {
    pub kind: SampleKind,
    /// Their `calls` are 0.
    pub stacks: Vec<(Recorded<'a>, Sides)>,
    pub all: Sides,
    pub uncovered_calls: u64,
    /// No typical call takes longer.
    pub longest_typical_ns: u64,
    /// The traced functions that were open around the calls.
    pub callers: FxHashSet<u32>,
}

impl<'a> Inside<'a> {
    /// `None` if the logs have no samples of this kind at all.
    pub(super) fn of(
        logs: &'a LogSet,
        population: &Population,
        kind: SampleKind,
    ) -> Result<Option<Self>, Error> {
        let timelines: Vec<_> = (0..logs.logs().len())
            .map(|log| Timeline::of(logs, log, kind))
            .collect();
        if timelines.iter().all(|timeline| timeline.threads.is_empty()) {
            return Ok(None);
        }
        let schedules: Vec<_> = (logs.logs().iter().enumerate())
            .map(|(index, log)| Schedule::in_set(logs, index, log).unwrap_or_default())
            .collect();
        let mut finders = logs.fold_calls(|log| Finder {
            population,
            log,
            timeline: &timelines[log],
            schedule: &schedules[log],
            ids: (0, 0),
            thread: &[],
            covered: None,
            classes: Default::default(),
            longest_typical: 0,
            callers: FxHashSet::default(),
        })?;

        // As for traced time, so few calls are not compared with.
        let typical_calls = finders.iter().map(|finder| finder.classes[TYPICAL].calls);
        if typical_calls.sum::<u64>() < FEWEST_TYPICAL {
            for finder in &mut finders {
                finder.classes[TYPICAL] = Found::default();
            }
        }

        let (mut all, mut uncovered_calls) = (Sides::default(), 0);
        let mut stacks = FxHashMap::<Recorded<'a>, Sides>::default();
        for Finder { classes, .. } in &finders {
            let (slow, typical) = (&classes[SLOW], &classes[TYPICAL]);
            uncovered_calls += slow.calls - slow.covered_calls;
            all.slow.calls += slow.covered_calls;
            all.typical.calls += typical.covered_calls;
            for (found, is_slow) in [(slow, true), (typical, false)] {
                for &(_, stack, amount) in found.samples.iter().copied().flatten() {
                    for sides in [&mut all, stacks.entry(stack).or_default()] {
                        let side = if is_slow {
                            &mut sides.slow
                        } else {
                            &mut sides.typical
                        };
                        side.add_samples(Evidence {
                            calls: 0,
                            stacks: 1,
                            amount,
                        });
                    }
                }
            }
        }
        if kind == SampleKind::Cpu {
            let most = |class: usize| {
                let ticks = finders
                    .iter()
                    .map(|finder| finder.classes[class].on_cpu_ticks);
                logs.clock().nanoseconds(ticks.fold(0, u64::saturating_add))
            };
            let slow = stacks.values_mut().map(|sides| &mut sides.slow);
            scale_down(&mut all.slow, slow, most(SLOW));
            let typical = stacks.values_mut().map(|sides| &mut sides.typical);
            scale_down(&mut all.typical, typical, most(TYPICAL));
        }
        let longest_typical = finders
            .iter()
            .map(|finder| finder.longest_typical)
            .max()
            .filter(|&ticks| ticks > 0);
        Ok(Some(Self {
            kind,
            stacks: stacks.into_iter().collect(),
            all,
            uncovered_calls,
            callers: finders
                .iter()
                .flat_map(|finder| &finder.callers)
                .copied()
                .collect(),
            longest_typical_ns: longest_typical
                .map_or(u64::MAX, |ticks| logs.clock().nanoseconds(ticks)),
        }))
    }
}

/// Shrinks `all` and its `parts` to `most` nanoseconds, if they have more. A sample stands for whole
/// periods, which may have begun long before its call did.
fn scale_down<'e>(all: &mut Evidence, parts: impl Iterator<Item = &'e mut Evidence>, most: u64) {
    let sampled = u128::from(all.amount.value);
    if sampled > u128::from(most) {
        for Evidence { amount, .. } in parts {
            amount.value = (u128::from(amount.value) * u128::from(most) / sampled) as u64;
        }
        all.amount.value = most;
    }
}

/// A sample, with its tick on the logs' common clock.
type Taken<'a> = (u64, Recorded<'a>, Amount);

/// One log's samples of one kind.
struct Timeline<'a> {
    /// Each in order of time.
    threads: FxHashMap<ThreadKey, Vec<Taken<'a>>>,
    /// For each process, when its samples were being taken.
    spans: FxHashMap<u32, RangeInclusive<u64>>,
    /// Older samples were overwritten.
    kept_from: u64,
}

impl<'a> Timeline<'a> {
    fn of(logs: &'a LogSet, index: usize, kind: SampleKind) -> Self {
        let log = &logs.logs()[index];
        let mut timeline = Self {
            threads: FxHashMap::default(),
            spans: FxHashMap::default(),
            kept_from: u64::MAX,
        };
        for sample in log.samples() {
            let tick = logs.common_tick(index, sample.tick);
            timeline.kept_from = timeline.kept_from.min(tick);
            if sample.kind == kind {
                timeline.add(logs, index, tick, &sample);
            }
        }
        if log.losses().overwritten_samples == 0 {
            timeline.kept_from = 0;
        }
        timeline
            .threads
            .values_mut()
            .for_each(|samples| samples.sort_by_key(|&(tick, ..)| tick));
        timeline
    }

    fn add(&mut self, logs: &LogSet, log: usize, tick: u64, sample: &Sample<'a>) {
        let stack = Recorded {
            frames: sample.frames,
            log: log as u32,
            is_cut: sample.cut,
        };
        let amount = Amount::of(sample);
        self.threads
            .entry((sample.pid, sample.tid, sample.incarnation))
            .or_default()
            .push((tick, stack, amount));
        // A program may sample itself for a while. But it may well allocate nothing for most of its run.
        let reach = if sample.kind == SampleKind::Cpu {
            logs.clock().ticks(amount.value)
        } else {
            u64::MAX
        };
        let (from, to) = (tick.saturating_sub(reach), tick.saturating_add(reach));
        let span = self.spans.entry(sample.pid).or_insert(from..=to);
        *span = from.min(*span.start())..=to.max(*span.end());
    }
}

const SLOW: usize = 0;
const TYPICAL: usize = 1;

#[derive(Default)]
struct Found<'t, 'a> {
    calls: u64,
    covered_calls: u64,
    /// Their time, without that in which the thread is known to have been off the CPU.
    on_cpu_ticks: u64,
    samples: Vec<&'t [Taken<'a>]>,
}

struct Finder<'t, 'a> {
    population: &'t Population,
    log: usize,
    timeline: &'t Timeline<'a>,
    schedule: &'t Schedule,
    /// The thread's pid and tid.
    ids: (u32, u32),
    thread: &'t [Taken<'a>],
    covered: Option<&'t RangeInclusive<u64>>,
    classes: [Found<'t, 'a>; 2],
    longest_typical: u64,
    callers: FxHashSet<u32>,
}

/// How an open call stands to the calls that count.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Apart,
    /// One has ended inside it.
    Around,
    /// It is one, or lies in one.
    Within,
}

impl Finder<'_, '_> {
    fn add(&mut self, call: &Call<'_>) {
        let found = &mut self.classes[match self.population.classify(self.log, call) {
            Class::Slow => SLOW,
            Class::Typical => {
                self.longest_typical = self.longest_typical.max(call.elapsed_ticks());
                TYPICAL
            }
            Class::Neither => return,
        }];
        found.calls += 1;
        let overlaps = |span: &RangeInclusive<u64>| {
            call.start_tick <= *span.end() && call.end_tick >= *span.start()
        };
        if call.start_tick >= self.timeline.kept_from && self.covered.is_some_and(overlaps) {
            found.covered_calls += 1;
            let split = self
                .schedule
                .split(self.ids, call.start_tick, call.elapsed_ticks());
            let ticks = split.running.saturating_add(split.unknown);
            found.on_cpu_ticks = found.on_cpu_ticks.saturating_add(ticks);
            let before = |limit| self.thread.partition_point(|&(tick, ..)| tick < limit);
            let within = before(call.start_tick)..before(call.end_tick);
            found.samples.extend(
                self.thread
                    .get(within)
                    .filter(|samples| !samples.is_empty()),
            );
        }
    }
}

impl<'c> CallVisitor<'c> for Finder<'_, '_> {
    type Frame = Relation;

    fn begin_thread(&mut self, thread: &'c Thread) -> Relation {
        let samples =
            self.timeline
                .threads
                .get(&(thread.pid(), thread.tid(), thread.incarnation()));
        self.thread = samples.map_or(&[], Vec::as_slice);
        self.ids = (thread.pid(), thread.tid());
        self.covered = self.timeline.spans.get(&thread.pid());
        Relation::Apart
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'c>, parent: &mut Relation) -> Relation {
        if *parent == Relation::Within || self.population.roots.begin_at(self.log, entry) {
            Relation::Within
        } else {
            Relation::Apart
        }
    }

    #[inline]
    fn leave(&mut self, call: &Call<'c>, own: Relation, parent: &mut Relation) {
        match (own, *parent) {
            (Relation::Apart, _) | (_, Relation::Within) => return,
            (Relation::Within, _) => self.add(call),
            (Relation::Around, _) => _ = self.callers.insert(call.function),
        }
        *parent = Relation::Around;
    }
}
