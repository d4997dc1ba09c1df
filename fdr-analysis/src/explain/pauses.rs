//! Which pauses, on any thread, the slow calls overlap, and whether typical calls do too.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fdr_indexer::{Call, CallVisitor, Entry, LogSet, Thread};
use rustc_hash::FxHashMap;

use super::population::{Class, Population};
use crate::phases::Phases;
use crate::{Error, TimedCall};

/// How the calls overlap the pauses of one name, in the cycles of one name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PauseOverlap {
    /// The cycles' name.
    pub cycle: String,
    /// The pauses' name.
    pub name: String,
    /// How many slow calls overlap one.
    pub slow_calls: u64,
    /// For how long, on average over those.
    pub mean_ticks: u64,
    /// How many typical calls overlap one.
    pub typical_calls: u64,
    /// The slow call that overlaps them for longest.
    pub worst_call: TimedCall,
    /// For how long it does.
    pub worst_ticks: u64,
    /// The pid and tid of the first such pause that it overlaps.
    pub worst_thread: (u32, u32),
}

/// The overlaps, the largest in total first.
pub(super) fn overlaps(logs: &LogSet, population: &Population) -> Result<Vec<PauseOverlap>, Error> {
    let mut names = BTreeMap::new();
    let trees: Vec<_> = (0..logs.logs().len())
        .map(|log| IntervalTree::of(logs, log, &mut names))
        .collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let visitors = logs.fold_calls(|log| OverlapCounter {
        population,
        log,
        pauses: &trees[log],
        thread: (0, 0),
        hits: Vec::new(),
        sums: FxHashMap::default(),
    })?;
    let mut sums = vec![Sums::default(); names.len()];
    for (name, part) in visitors.into_iter().flat_map(|visitor| visitor.sums) {
        sums[name].merge(part);
    }
    let overlaps = names.into_iter().filter_map(|((cycle, name), index)| {
        let sums = std::mem::take(&mut sums[index]);
        let Worst {
            ticks,
            call,
            thread,
        } = sums.worst?;
        let overlap = PauseOverlap {
            cycle,
            name,
            slow_calls: sums.slow_calls,
            mean_ticks: (sums.slow_ticks / u128::from(sums.slow_calls)) as u64,
            typical_calls: sums.typical_calls,
            worst_call: call.0,
            worst_ticks: ticks,
            worst_thread: thread,
        };
        Some((sums.slow_ticks, overlap))
    });
    let mut overlaps: Vec<_> = overlaps.collect();
    overlaps.sort_by_key(|&(total, _)| Reverse(total));
    Ok(overlaps.into_iter().map(|(_, overlap)| overlap).collect())
}

#[derive(Clone, Copy)]
struct Pause {
    start: u64,
    end: u64,
    name: usize,
    thread: (u32, u32),
    /// The latest end in the subtree that this is the root of.
    max_end: u64,
}

/// One log's outermost pauses in start order, as an implicit binary tree: the middle of each range is its
/// root.
struct IntervalTree(Vec<Pause>);

impl IntervalTree {
    fn of(logs: &LogSet, log: usize, names: &mut BTreeMap<(String, String), usize>) -> Self {
        let phases = Phases::of(&logs.logs()[log]);
        let outermost = phases
            .in_start_order()
            .into_iter()
            .filter(|(_, phase)| phase.is_outermost_pause());
        let pauses = outermost.map(|(cycle, phase)| {
            let next = names.len();
            Pause {
                start: logs.common_tick(log, phase.start_tick),
                end: logs.common_tick(log, phase.end_tick),
                name: *names
                    .entry((cycle.name.to_string(), phase.name.to_string()))
                    .or_insert(next),
                thread: (cycle.pid, cycle.tid),
                max_end: 0,
            }
        });
        let mut pauses: Vec<_> = pauses.collect();
        set_max_ends(&mut pauses);
        Self(pauses)
    }
}

fn set_max_ends(tree: &mut [Pause]) -> u64 {
    let (before, rest) = tree.split_at_mut(tree.len() / 2);
    let [root, after @ ..] = rest else { return 0 };
    root.max_end = root.end.max(set_max_ends(before)).max(set_max_ends(after));
    root.max_end
}

/// Adds the parts of pauses that lie between `start` and `end`, in start order.
fn find(tree: &[Pause], (start, end): (u64, u64), hits: &mut Vec<Pause>) {
    let (before, rest) = tree.split_at(tree.len() / 2);
    let [root, after @ ..] = rest else { return };
    if root.max_end <= start {
        return;
    }
    find(before, (start, end), hits);
    if root.start < end {
        let part = Pause {
            start: root.start.max(start),
            end: root.end.min(end),
            ..*root
        };
        hits.extend(Some(part).filter(|part| part.start < part.end));
        find(after, (start, end), hits);
    }
}

/// Of two with the same overlap, the earlier call is worse.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Worst {
    ticks: u64,
    call: Reverse<TimedCall>,
    thread: (u32, u32),
}

#[derive(Clone, Default)]
struct Sums {
    slow_calls: u64,
    slow_ticks: u128,
    typical_calls: u64,
    worst: Option<Worst>,
}

impl Sums {
    fn merge(&mut self, other: Self) {
        self.slow_calls += other.slow_calls;
        self.slow_ticks += other.slow_ticks;
        self.typical_calls += other.typical_calls;
        self.worst = self.worst.take().max(other.worst);
    }
}

struct OverlapCounter<'p> {
    population: &'p Population,
    log: usize,
    pauses: &'p IntervalTree,
    thread: (u32, u32),
    hits: Vec<Pause>,
    sums: FxHashMap<usize, Sums>,
}

impl OverlapCounter<'_> {
    fn add(&mut self, call: &Call<'_>, is_slow: bool) {
        self.hits.clear();
        find(
            &self.pauses.0,
            (call.start_tick, call.end_tick),
            &mut self.hits,
        );
        self.hits.sort_by_key(|hit| hit.name);
        for hits in self.hits.chunk_by(|a, b| a.name == b.name) {
            let sums = self.sums.entry(hits[0].name).or_default();
            if !is_slow {
                sums.typical_calls += 1;
                continue;
            }
            // Several threads may pause at once, and that time passes only once for the call.
            let (ticks, _) = hits.iter().fold((0, 0), |(ticks, covered), hit| {
                (
                    ticks + hit.end.saturating_sub(hit.start.max(covered)),
                    hit.end.max(covered),
                )
            });
            let call = Reverse(TimedCall::new(self.log, self.thread, call));
            sums.merge(Sums {
                slow_calls: 1,
                slow_ticks: ticks.into(),
                typical_calls: 0,
                worst: Some(Worst {
                    ticks,
                    call,
                    thread: hits[0].thread,
                }),
            });
        }
    }
}

impl<'a> CallVisitor<'a> for OverlapCounter<'_> {
    /// Whether the call is one that counts, or inside one.
    type Frame = bool;

    fn begin_thread(&mut self, thread: &'a Thread) -> bool {
        self.thread = (thread.pid(), thread.tid());
        false
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut bool) -> bool {
        *parent || self.population.roots.begin_at(self.log, entry)
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, is_within: bool, parent: &mut bool) {
        if is_within && !*parent {
            match self.population.classify(self.log, call) {
                Class::Slow => self.add(call, true),
                Class::Typical => self.add(call, false),
                _ => {}
            }
        }
    }
}
