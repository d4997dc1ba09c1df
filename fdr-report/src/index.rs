//! What `fdr index` says of a log: sums by block and by thread.

#![allow(missing_docs, reason = "the fields are those of the JSON")]

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use fdr_format::Extension;
use fdr_indexer::{Block, Clock, Log, Losses, SourceFormat};
use serde::Serialize;

use crate::Diagnostics;
use crate::input::empty_note;

/// The result. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct Report<'a> {
    pub format: &'static str,
    pub version: u16,
    pub ticks_per_second: u64,
    pub reason: Option<&'a str>,
    #[serde(flatten)]
    pub totals: Totals,
    pub dropped_names: u64,
    pub overwritten_samples: u64,
    pub dropped_samples: u64,
    pub overwritten_phases: u64,
    pub dropped_phases: u64,
    pub overwritten_waits: u64,
    pub dropped_waits: u64,
    pub threads: Vec<ThreadReport>,
    pub switched_off: Vec<OffReport<'a>>,
    pub min_duration_ns: u64,
    pub only: &'a BTreeSet<String>,
    pub skip: &'a BTreeSet<String>,
}

#[derive(Serialize)]
pub struct ThreadReport {
    pub pid: u32,
    pub tid: u32,
    pub name: Option<String>,
    #[serde(flatten)]
    pub totals: Totals,
    pub blocks: Vec<BlockReport>,
}

impl ThreadReport {
    /// Blocks of samples and their names stand under thread 0 of process 0.
    pub fn is_real(&self) -> bool {
        (self.pid, self.tid) != (0, 0) || self.blocks.iter().any(|block| !block.tables)
    }
}

/// A time when a function was off. One for every function has no id or name, and one that lasts has no end.
#[derive(Serialize)]
pub struct OffReport<'a> {
    pub id: Option<u32>,
    pub name: Option<Cow<'a, str>>,
    pub reason: &'static str,
    pub start_ns: i64,
    pub end_ns: Option<i64>,
}

impl<'a> OffReport<'a> {
    fn list(log: &'a Log) -> Vec<Self> {
        let clock = log.clock();
        let reports = log.off_stretches().map(|interval| Self {
            id: interval.function,
            name: interval.function.map(|id| log.symbols().name(id)),
            reason: interval.reason.name(),
            start_ns: clock.since_start(interval.from_tick.max(clock.start_tick())),
            end_ns: interval.to_tick.map(|tick| clock.since_start(tick)),
        });
        reports.collect()
    }
}

#[derive(Serialize)]
pub struct BlockReport {
    pub offset: u64,
    pub tables: bool,
    #[serde(flatten)]
    pub totals: Totals,
}

/// What a block holds, or many together. Blocks of tables have no times.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    pub records: u64,
    pub function_records: u64,
    pub user_events: u64,
    pub samples: u64,
    pub phases: u64,
    pub waits: u64,
    pub wakes: u64,
    pub bytes: u64,
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
    pub overwritten_events: u64,
    pub dropped_events: u64,
}

impl Totals {
    fn of_block(block: &Block, clock: &Clock) -> Self {
        let first_tick = block.first_tick.filter(|_| !block.is_tables);
        Self {
            records: block.records,
            function_records: block.function_records,
            user_events: block.user_events,
            bytes: block.bytes,
            start_ns: first_tick.map(|tick| clock.since_start(tick)),
            end_ns: first_tick.map(|_| clock.since_start(block.last_tick)),
            overwritten_events: block.overwritten_events,
            dropped_events: block.dropped_events,
            ..Self::default()
        }
    }

    /// A side block holds the records of any thread, so each counts for its owner and not for the block.
    fn of_side_records(log: &Log) -> BTreeMap<(u32, u32), Self> {
        let mut owners = BTreeMap::<_, Self>::new();
        for record in log.side_records() {
            let Some(place) = record.thread_interval() else {
                continue;
            };
            let is_sample = matches!(record, Extension::Sample(_));
            let totals = owners.entry((place.pid, place.tid)).or_default();
            *totals = totals.plus(Self {
                samples: is_sample.into(),
                phases: matches!(record, Extension::Phase(_)).into(),
                waits: matches!(record, Extension::Wait(_)).into(),
                wakes: matches!(record, Extension::Wake(_)).into(),
                start_ns: Some(log.clock().since_start(place.first_tick).max(0)),
                end_ns: Some(log.clock().since_start(place.last_tick)),
                ..Self::default()
            });
        }
        owners
    }

    fn of_losses(losses: Losses) -> Self {
        let Losses {
            overwritten_events,
            dropped_events,
            ..
        } = losses;
        Self {
            overwritten_events,
            dropped_events,
            ..Self::default()
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            records: self.records + other.records,
            function_records: self.function_records + other.function_records,
            user_events: self.user_events + other.user_events,
            samples: self.samples + other.samples,
            phases: self.phases + other.phases,
            waits: self.waits + other.waits,
            wakes: self.wakes + other.wakes,
            bytes: self.bytes + other.bytes,
            start_ns: self.start_ns.into_iter().chain(other.start_ns).min(),
            end_ns: self.end_ns.max(other.end_ns),
            overwritten_events: self
                .overwritten_events
                .saturating_add(other.overwritten_events),
            dropped_events: self.dropped_events.saturating_add(other.dropped_events),
        }
    }
}

impl<'a> Report<'a> {
    /// Reads every record of `log`.
    pub fn of(log: &'a Log, diagnostics: &mut Diagnostics) -> Self {
        let index = log.index();
        if let Some(note) = empty_note(log) {
            diagnostics.note(log.name(), &note);
        }
        diagnostics.warn(log.name(), log.warnings());
        diagnostics.note_filter(log);
        let block_report = |block: &Block| BlockReport {
            offset: block.offset,
            tables: block.is_tables,
            totals: Totals::of_block(block, log.clock()),
        };
        let mut side = Totals::of_side_records(log);
        let threads = index.threads.iter().map(|thread| {
            let own_side = side.remove(&(thread.pid, thread.tid)).unwrap_or_default();
            let blocks: Vec<_> = thread.blocks.iter().map(block_report).collect();
            ThreadReport {
                pid: thread.pid,
                tid: thread.tid,
                name: thread.name.clone(),
                totals: blocks
                    .iter()
                    .map(|block| block.totals)
                    .fold(own_side, Totals::plus),
                blocks,
            }
        });
        let mut threads: Vec<_> = threads.collect();
        let named = log
            .side_threads()
            .into_iter()
            .filter_map(|(pid, tid, incarnation)| {
                Some(((pid, tid), log.thread_name(pid, tid, incarnation)?))
            });
        let names = BTreeMap::from_iter(named);
        threads.extend(side.into_iter().map(|((pid, tid), totals)| ThreadReport {
            pid,
            tid,
            name: names.get(&(pid, tid)).map(|&name| name.to_owned()),
            totals,
            blocks: Vec::new(),
        }));
        threads.sort_by_key(|thread| (thread.pid, thread.tid));
        let other_losses = Totals::of_losses(index.other_losses);
        Self {
            format: match log.format() {
                SourceFormat::Basic => "basic",
                SourceFormat::Yaml => "yaml",
                _ => "fdr",
            },
            version: log.header().version,
            ticks_per_second: log.clock().ticks_per_second(),
            reason: log
                .snapshot()
                .map(|snapshot| snapshot.reason.as_str())
                .filter(|reason| !reason.is_empty()),
            totals: threads
                .iter()
                .map(|thread| thread.totals)
                .fold(other_losses, Totals::plus),
            dropped_names: index.other_losses.dropped_names,
            overwritten_samples: index.other_losses.overwritten_samples,
            dropped_samples: index.other_losses.dropped_samples,
            overwritten_phases: index.other_losses.overwritten_phases,
            dropped_phases: index.other_losses.dropped_phases,
            overwritten_waits: index.other_losses.overwritten_waits,
            dropped_waits: index.other_losses.dropped_waits,
            threads,
            switched_off: OffReport::list(log),
            min_duration_ns: log.record_filter().min_duration.as_nanos() as u64,
            only: &log.record_filter().only,
            skip: &log.record_filter().skip,
        }
    }
}
