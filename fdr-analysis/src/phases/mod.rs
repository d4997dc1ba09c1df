//! A log's cycles, their phases, and how long their pauses were.
//!
//! A pause counts unless it is inside another pause or unfinished. A concurrent phase never counts.
//!
//! ```no_run
//! let log = fdr_indexer::Log::open("run.fdr")?;
//! for cycle in fdr_analysis::phases::Phases::of(&log).cycles {
//!     println!("paused for {} ns", log.clock().nanoseconds(cycle.sum_of_pauses()));
//!     for phase in &cycle.phases {
//!         println!("{} {} {}..{}", phase.level, phase.name, phase.start_tick, phase.end_tick);
//!     }
//! }
//! # Ok::<(), fdr_indexer::Error>(())
//! ```

mod pauses;

use std::borrow::Cow;
use std::collections::BTreeSet;

pub use fdr_indexer::PhaseKind;
use fdr_indexer::{Log, PhaseRecord};
pub use pauses::{NamedPauses, PauseStatistics};

/// A pause or a concurrent phase.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Phase<'a> {
    /// The program's name for it.
    pub name: Cow<'a, str>,
    /// A pause, or concurrent.
    pub kind: PhaseKind,
    /// How many phases of its cycle are around it.
    pub level: u16,
    /// When it began.
    pub start_tick: u64,
    /// When it ended; if it is unfinished, when it was last known to be open.
    pub end_tick: u64,
    /// Its end is not known.
    pub unfinished: bool,
    /// A pause is around it, perhaps one of an outer cycle.
    pub inside_pause: bool,
}

impl Phase<'_> {
    /// How long it took; if it is unfinished, at least.
    pub fn elapsed_ticks(&self) -> u64 {
        self.end_tick.saturating_sub(self.start_tick)
    }

    /// Whether it is a pause that is inside no other.
    pub fn is_outermost_pause(&self) -> bool {
        self.kind == PhaseKind::Pause && !self.inside_pause
    }

    /// Its duration, if it counts toward the sum of pauses and the longest pause.
    pub fn counted_ticks(&self) -> Option<u64> {
        (self.is_outermost_pause() && !self.unfinished).then(|| self.elapsed_ticks())
    }
}

/// One collection, compaction, frame or batch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cycle<'a> {
    /// The program's name for it; empty if only its phases survive.
    pub name: Cow<'a, str>,
    /// Unique in its log.
    pub id: u64,
    /// Its process.
    pub pid: u32,
    /// Its thread.
    pub tid: u32,
    /// See [`Thread::incarnation`](fdr_indexer::Thread::incarnation).
    pub incarnation: u64,
    /// When it began.
    pub start_tick: u64,
    /// When it ended; if it is unfinished, when it was last known to be open.
    pub end_tick: u64,
    /// Its end is not known.
    pub unfinished: bool,
    /// The program began no cycle. This one stands for a phase outside any, which is its first.
    pub implicit: bool,
    /// How many of its phases were overwritten, dropped or cut away, at least.
    pub missing_phases: u64,
    /// In start order, so each is followed by those inside it.
    pub phases: Vec<Phase<'a>>,
}

impl<'a> Cycle<'a> {
    /// From the records of one cycle, in order of their ids. There is at least one.
    fn new(records: &[PhaseRecord<'a>]) -> Self {
        let first = &records[0];
        let root = Some(first).filter(|first| first.id == first.cycle);
        let phases = records
            .iter()
            .filter(|record| record.kind != PhaseKind::Cycle);
        let mut phases: Vec<_> = phases
            .map(|record| Phase {
                name: String::from_utf8_lossy(record.name),
                kind: record.kind,
                level: record.level,
                start_tick: record.start_tick,
                end_tick: record.end_tick.max(record.start_tick),
                unfinished: record.unfinished,
                inside_pause: record.inside_pause,
            })
            .collect();
        phases.sort_by_key(|phase| phase.start_tick);
        extend_unfinished(&mut phases);
        let most = |field: fn(&PhaseRecord) -> u64| records.iter().map(field).fold(0, u64::max);
        Self {
            name: root.map_or(Cow::Borrowed(""), |root| String::from_utf8_lossy(root.name)),
            id: first.cycle,
            pid: first.pid,
            tid: first.tid,
            incarnation: first.incarnation,
            start_tick: records
                .iter()
                .map(|record| record.start_tick)
                .fold(u64::MAX, u64::min),
            end_tick: most(|record| record.end_tick.max(record.start_tick)),
            unfinished: root.is_none_or(|root| root.unfinished),
            implicit: root.is_some_and(|root| root.kind != PhaseKind::Cycle),
            missing_phases: most(|record| record.phases_so_far).saturating_sub(phases.len() as u64),
            phases,
        }
    }

    /// How long it took; if it is unfinished, at least.
    pub fn elapsed_ticks(&self) -> u64 {
        self.end_tick.saturating_sub(self.start_tick)
    }

    /// The durations of the pauses that count.
    pub fn pauses(&self) -> impl Iterator<Item = u64> {
        self.phases.iter().filter_map(Phase::counted_ticks)
    }

    /// The sum of [`Self::pauses`].
    pub fn sum_of_pauses(&self) -> u64 {
        self.pauses().fold(0, u64::saturating_add)
    }

    /// The largest of [`Self::pauses`], or 0.
    pub fn longest_pause(&self) -> u64 {
        self.pauses().fold(0, u64::max)
    }
}

/// An unfinished phase was open for as long as anything inside it.
fn extend_unfinished(phases: &mut [Phase<'_>]) {
    // The level and the end of each later phase whose parent is yet to come.
    let mut later: Vec<(u16, u64)> = Vec::new();
    for phase in phases.iter_mut().rev() {
        while let Some((_, end)) = later.pop_if(|(level, _)| *level > phase.level) {
            if phase.unfinished {
                phase.end_tick = phase.end_tick.max(end);
            }
        }
        later.push((phase.level, phase.end_tick));
    }
}

/// All that a log says of phases. Times are in the log's own ticks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Phases<'a> {
    /// Of all threads, in start order.
    pub cycles: Vec<Cycle<'a>>,
}

impl<'a> Phases<'a> {
    /// Reads them. A [cut](Log::cut) log gives those that overlap its window, with their whole times.
    pub fn of(log: &'a Log) -> Self {
        Self::from_records(log.phases().collect())
    }

    /// The last `count` cycles that never ended, each with only its open phases. Memory does not grow with
    /// the log.
    pub fn last_unfinished(log: &'a Log, count: usize) -> Self {
        // Keeps spare candidates, since some will turn out to have ended.
        let (mut cycles, room) = (BTreeSet::new(), count.saturating_mul(4));
        for record in log.phases().filter(|it| it.unfinished) {
            cycles.insert(record.cycle);
            if cycles.len() > room {
                cycles.pop_first();
            }
        }
        if cycles.is_empty() {
            return Self::default();
        }
        let of_cycles = || log.phases().filter(|it| cycles.contains(&it.cycle));
        let open = of_cycles().filter(|it| it.unfinished || it.id == it.cycle);
        let open: BTreeSet<_> = open.map(|it| it.id).collect();
        let mut found =
            Self::from_records(of_cycles().filter(|it| open.contains(&it.id)).collect());
        found.cycles.retain(|cycle| cycle.unfinished);
        found
            .cycles
            .drain(..found.cycles.len().saturating_sub(count));
        found
    }

    fn from_records(mut records: Vec<PhaseRecord<'a>>) -> Self {
        // A streamed log may hold a phase twice: as ended and, if its process died just then, as open.
        records.sort_unstable_by_key(|record| (record.cycle, record.id, record.unfinished));
        records.dedup_by_key(|record| (record.cycle, record.id));
        let mut cycles: Vec<_> = records
            .chunk_by(|a, b| a.cycle == b.cycle)
            .map(Cycle::new)
            .collect();
        cycles.sort_by_key(|cycle| cycle.start_tick);
        Self { cycles }
    }

    /// The phases of all cycles, each with its own, in start order.
    pub fn in_start_order(&self) -> Vec<(&Cycle<'a>, &Phase<'a>)> {
        let mut all: Vec<_> = self.by_cycle().collect();
        all.sort_by_key(|(_, phase)| phase.start_tick);
        all
    }

    fn by_cycle(&self) -> impl Iterator<Item = (&Cycle<'a>, &Phase<'a>)> {
        self.cycles
            .iter()
            .flat_map(|cycle| cycle.phases.iter().map(move |phase| (cycle, phase)))
    }

    /// How many pauses would count if their ends were known.
    pub fn unfinished_pauses(&self) -> u64 {
        self.by_cycle()
            .filter(|(_, phase)| phase.is_outermost_pause() && phase.unfinished)
            .count() as u64
    }
}
