//! Finds the samples that were taken inside slow calls and inside typical ones.

use std::ops::RangeInclusive;

use fdr_indexer::{Call, CallVisitor, Entry, LogSet, Sample, SampleKind, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Evidence;
use crate::Error;
use crate::explain::MIN_TYPICAL;
use crate::explain::population::{Class, Population};
use crate::off_cpu::Schedule;
use crate::tree::stacks::Recorded;
use crate::tree::{Amount, ThreadKey};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SlowAndTypical {
    pub slow: Evidence,
    pub typical: Evidence,
}

/// The samples of one kind in the calls that are compared.
pub(super) struct CallSamples<'a> {
    pub kind: SampleKind,
    /// Their `calls` are 0.
    pub stacks: Vec<(Recorded<'a>, SlowAndTypical)>,
    pub all: SlowAndTypical,
    pub uncovered_calls: u64,
    /// No typical call takes longer.
    pub longest_typical_ns: u64,
    /// The traced functions that were open around the calls.
    pub callers: FxHashSet<u32>,
}

impl<'a> CallSamples<'a> {
    /// `None` if the logs have no samples of this kind at all.
    pub(super) fn of(
        logs: &'a LogSet,
        population: &Population,
        kind: SampleKind,
    ) -> Result<Option<Self>, Error> {
        let indices: Vec<_> = (0..logs.logs().len())
            .map(|log| SampleIndex::of(logs, log, kind))
            .collect();
        if indices.iter().all(|by_thread| by_thread.threads.is_empty()) {
            return Ok(None);
        }
        let schedules: Vec<_> = (logs.logs().iter().enumerate())
            .map(|(index, log)| Schedule::in_common_ticks(logs, index, log).unwrap_or_default())
            .collect();
        let mut visitors = logs.fold_calls(|log| SampleCollector {
            population,
            log,
            by_thread: &indices[log],
            schedule: &schedules[log],
            ids: (0, 0),
            thread: &[],
            covered: None,
            classes: Default::default(),
            longest_typical: 0,
            callers: FxHashSet::default(),
        })?;

        // As in `explain`, so few typical calls are no basis for a comparison.
        let typical_calls = visitors
            .iter()
            .map(|visitor| visitor.classes[TYPICAL].calls);
        if typical_calls.sum::<u64>() < MIN_TYPICAL {
            for visitor in &mut visitors {
                visitor.classes[TYPICAL] = Found::default();
            }
        }

        let (mut all, mut uncovered_calls) = (SlowAndTypical::default(), 0);
        let mut stacks = FxHashMap::<Recorded<'a>, SlowAndTypical>::default();
        for SampleCollector { classes, .. } in &visitors {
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
                let ticks = visitors
                    .iter()
                    .map(|visitor| visitor.classes[class].on_cpu_ticks);
                logs.clock().nanoseconds(ticks.fold(0, u64::saturating_add))
            };
            let slow = stacks.values_mut().map(|sides| &mut sides.slow);
            scale_down(&mut all.slow, slow, most(SLOW));
            let typical = stacks.values_mut().map(|sides| &mut sides.typical);
            scale_down(&mut all.typical, typical, most(TYPICAL));
        }
        let longest_typical = visitors
            .iter()
            .map(|visitor| visitor.longest_typical)
            .max()
            .filter(|&ticks| ticks > 0);
        Ok(Some(Self {
            kind,
            stacks: stacks.into_iter().collect(),
            all,
            uncovered_calls,
            callers: visitors
                .iter()
                .flat_map(|visitor| &visitor.callers)
                .copied()
                .collect(),
            longest_typical_ns: longest_typical
                .map_or(u64::MAX, |ticks| logs.clock().nanoseconds(ticks)),
        }))
    }
}

/// Scales `all` and its `parts` down to at most `most` nanoseconds. A sample stands for whole periods,
/// which may have begun long before its call.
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
type TimedSample<'a> = (u64, Recorded<'a>, Amount);

/// One log's samples of one kind.
struct SampleIndex<'a> {
    /// Each in order of time.
    threads: FxHashMap<ThreadKey, Vec<TimedSample<'a>>>,
    /// For each process, when its samples were being taken.
    spans: FxHashMap<u32, RangeInclusive<u64>>,
    /// Older samples were overwritten.
    kept_from: u64,
}

impl<'a> SampleIndex<'a> {
    fn of(logs: &'a LogSet, index: usize, kind: SampleKind) -> Self {
        let log = &logs.logs()[index];
        let mut by_thread = Self {
            threads: FxHashMap::default(),
            spans: FxHashMap::default(),
            kept_from: u64::MAX,
        };
        for sample in log.samples() {
            let tick = logs.common_tick(index, sample.tick);
            by_thread.kept_from = by_thread.kept_from.min(tick);
            if sample.kind == kind {
                by_thread.add(logs, index, tick, &sample);
            }
        }
        if log.losses().overwritten_samples == 0 {
            by_thread.kept_from = 0;
        }
        by_thread
            .threads
            .values_mut()
            .for_each(|samples| samples.sort_by_key(|&(tick, ..)| tick));
        by_thread
    }

    fn add(&mut self, logs: &LogSet, log: usize, tick: u64, sample: &Sample<'a>) {
        let stack = Recorded {
            frames: sample.frames,
            log: log as u32,
            is_cut: sample.cut,
            leaf: None,
        };
        let amount = Amount::of(sample);
        self.threads
            .entry((sample.pid, sample.tid, sample.incarnation))
            .or_default()
            .push((tick, stack, amount));
        // CPU sampling may be on for only part of a run. A time without allocations says nothing of the
        // kind, so they cover the whole run.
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
    samples: Vec<&'t [TimedSample<'a>]>,
}

struct SampleCollector<'t, 'a> {
    population: &'t Population,
    log: usize,
    by_thread: &'t SampleIndex<'a>,
    schedule: &'t Schedule,
    /// The thread's pid and tid.
    ids: (u32, u32),
    thread: &'t [TimedSample<'a>],
    covered: Option<&'t RangeInclusive<u64>>,
    classes: [Found<'t, 'a>; 2],
    longest_typical: u64,
    callers: FxHashSet<u32>,
}

/// Where an open call is, relative to the calls that are compared.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Apart,
    /// One has ended inside it.
    Around,
    /// It is one, or lies in one.
    Within,
}

impl SampleCollector<'_, '_> {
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
        if call.start_tick >= self.by_thread.kept_from && self.covered.is_some_and(overlaps) {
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

impl<'c> CallVisitor<'c> for SampleCollector<'_, '_> {
    type Frame = Relation;

    fn begin_thread(&mut self, thread: &'c Thread) -> Relation {
        let samples =
            self.by_thread
                .threads
                .get(&(thread.pid(), thread.tid(), thread.incarnation()));
        self.thread = samples.map_or(&[], Vec::as_slice);
        self.ids = (thread.pid(), thread.tid());
        self.covered = self.by_thread.spans.get(&thread.pid());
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
