//! Reads the blocks in which our logs keep names, losses and the reason for a snapshot.

use std::collections::BTreeMap;

use fdr_format::Extension;
use fdr_format::extension::SideKind;
use fdr_symbols::{Symbol, Symbols};

use crate::EventCost;
use crate::code::Code;
use crate::off::OffTable;
use crate::record_filter::RecordFilter;
use crate::segment::Segment;
use crate::side::ThreadKey;
use crate::steps::{Action, Steps};
use crate::warning::{Warning, WarningKind};

/// Why and when a log was written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The reason, in words. May be empty.
    pub reason: String,
    /// When the snapshot was taken.
    pub tick: u64,
    /// The time of day at that tick, if known.
    pub unix_nanoseconds: Option<u64>,
    /// The slow calls that it was taken for, if a rule asked for it.
    pub triggers: Vec<Trigger>,
    /// How many slow calls had got no snapshot by then.
    pub missed_triggers: u64,
}

/// A call that took longer than a rule allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trigger {
    /// Its process.
    pub pid: u32,
    /// Its thread.
    pub tid: u32,
    /// See [`Thread::incarnation`](crate::Thread::incarnation).
    pub incarnation: u64,
    /// The function's id.
    pub function: u32,
    /// When it began.
    pub start_tick: u64,
    /// When it ended.
    pub end_tick: u64,
    /// The rule's limit.
    pub limit_ticks: u64,
    /// Its first records were overwritten before they could be saved.
    pub cut_short: bool,
}

impl Trigger {
    /// How long the call took.
    pub fn duration_ticks(&self) -> u64 {
        self.end_tick.saturating_sub(self.start_tick)
    }

    pub(crate) fn to_extension(self) -> Extension<'static> {
        let Self {
            pid,
            tid,
            incarnation,
            function: id,
            start_tick,
            end_tick,
            limit_ticks,
            cut_short,
        } = self;
        Extension::Trigger {
            pid,
            tid,
            incarnation,
            id,
            cut_short,
            start_tick,
            end_tick,
            limit_ticks,
        }
    }
}

/// What a recorder counted but does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Losses {
    /// Events that newer ones replaced, as is normal in a ring.
    pub overwritten_events: u64,
    /// Events that could not be kept.
    pub dropped_events: u64,
    /// Names that did not fit.
    pub dropped_names: u64,
    /// Samples that newer ones replaced.
    pub overwritten_samples: u64,
    /// Samples that could not be kept.
    pub dropped_samples: u64,
    /// Cycles and phases that newer ones replaced.
    pub overwritten_phases: u64,
    /// Cycles and phases that could not be kept.
    pub dropped_phases: u64,
    /// Context switches that newer ones replaced.
    pub overwritten_switches: u64,
    /// Context switches that could not be kept.
    pub dropped_switches: u64,
}

impl Losses {
    /// The extensions that close a log with these losses.
    pub(crate) fn to_extensions(self) -> impl Iterator<Item = Extension<'static>> {
        let side = [
            (
                SideKind::Sample,
                self.overwritten_samples,
                self.dropped_samples,
            ),
            (
                SideKind::Phase,
                self.overwritten_phases,
                self.dropped_phases,
            ),
            (
                SideKind::Switch,
                self.overwritten_switches,
                self.dropped_switches,
            ),
        ];
        let side = side
            .into_iter()
            .filter(|&(_, overwritten, dropped)| overwritten > 0 || dropped > 0);
        side.map(|(kind, overwritten, dropped)| Extension::Lost {
            kind,
            overwritten,
            dropped,
        })
        .chain([Extension::LogEnd {
            overwritten_events: self.overwritten_events,
            dropped_events: self.dropped_events,
            dropped_names: self.dropped_names,
        }])
    }
}

#[derive(Clone, Default)]
pub(crate) struct Tables {
    pub snapshot: Option<Snapshot>,
    pub symbols: Symbols,
    pub code: Code,
    pub event_cost: EventCost,
    pub thread_names: BTreeMap<ThreadKey, String>,
    pub losses: Losses,
    pub off: OffTable,
    pub filter: RecordFilter,
    /// For a filtered copy, the part of `filter` that the recorder's log did not have.
    pub copy_filter: Option<RecordFilter>,
    /// The same for a copy that is written now, if calls have been cut since the log was opened.
    pub cut_filter: Option<RecordFilter>,
}

impl Tables {
    pub(crate) fn read(segments: &[Segment]) -> Self {
        let mut tables = Self::default();
        let mut has_end = false;
        for segment in segments
            .iter()
            .filter(|segment| segment.block.is_tables && segment.block.side_span.is_none())
        {
            for step in Steps::new(segment) {
                let Action::Other(extension) = step.action else {
                    continue;
                };
                has_end |= matches!(extension, Extension::LogEnd { .. });
                tables.add(segment, extension);
            }
        }
        tables.off.finish(tables.snapshot.is_some() && !has_end);
        if let Some(last) = segments
            .last()
            .filter(|last| tables.snapshot.is_some() && !has_end && !last.is_cut_short)
        {
            let message = "the log lacks its closing block, so others may be missing too";
            last.store
                .notes
                .at(WarningKind::Truncated, last.range.end as u64, message);
        }
        tables
    }

    fn add(&mut self, segment: &Segment, extension: Extension<'_>) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match extension {
            Extension::LogStart {
                tick,
                unix_nanoseconds,
                reason,
            } => {
                let unix_nanoseconds = (unix_nanoseconds != 0).then_some(unix_nanoseconds);
                self.snapshot = Some(Snapshot {
                    reason: text(reason),
                    tick,
                    unix_nanoseconds,
                    ..Snapshot::default()
                });
            }
            Extension::Trigger {
                pid,
                tid,
                incarnation,
                id,
                cut_short,
                start_tick,
                end_tick,
                limit_ticks,
            } => {
                let trigger = Trigger {
                    pid,
                    tid,
                    incarnation,
                    function: id,
                    start_tick,
                    end_tick,
                    limit_ticks,
                    cut_short,
                };
                self.snapshot.get_or_insert_default().triggers.push(trigger);
            }
            Extension::EventCost { milliticks } => self.event_cost = EventCost { milliticks },
            Extension::MissedTriggers { count } => {
                self.snapshot.get_or_insert_default().missed_triggers = count
            }
            Extension::RecordFilter {
                min_duration_ns,
                only,
                skip,
            } => {
                self.filter.add(min_duration_ns, only, skip);
                if min_duration_ns == 0 && only.is_empty() && skip.is_empty() {
                    self.copy_filter = Some(RecordFilter::default());
                } else if let Some(filter) = &mut self.copy_filter {
                    filter.add(min_duration_ns, only, skip);
                }
            }
            Extension::FunctionOff {
                id,
                reason,
                from_tick,
                to_tick,
            } => self.off.add(id, reason, from_tick, to_tick),
            Extension::FunctionName {
                id,
                line,
                name,
                file,
            } => {
                let symbol = Symbol::new(text(name));
                self.symbols.insert(
                    id,
                    if file.is_empty() {
                        symbol
                    } else {
                        symbol.with_location(text(file), line, 0)
                    },
                );
            }
            Extension::ThreadName {
                pid,
                tid,
                incarnation,
                name,
            } if !name.is_empty() => {
                self.thread_names
                    .insert((pid, tid, incarnation), text(name));
            }
            Extension::LogEnd {
                overwritten_events,
                dropped_events,
                dropped_names,
            } => {
                self.losses = Losses {
                    overwritten_events,
                    dropped_events,
                    dropped_names,
                    ..self.losses
                };
                note_dropped(segment, dropped_events, "an event");
                note_dropped(segment, dropped_names, "a name");
            }
            Extension::Lost {
                kind,
                overwritten,
                dropped,
            } => {
                let losses = &mut self.losses;
                let (all_overwritten, all_dropped, what) = match kind {
                    SideKind::Sample => (
                        &mut losses.overwritten_samples,
                        &mut losses.dropped_samples,
                        "a sample",
                    ),
                    SideKind::Phase => (
                        &mut losses.overwritten_phases,
                        &mut losses.dropped_phases,
                        "a phase",
                    ),
                    SideKind::Switch => (
                        &mut losses.overwritten_switches,
                        &mut losses.dropped_switches,
                        "a context switch",
                    ),
                    _ => return,
                };
                *all_overwritten = all_overwritten.saturating_add(overwritten);
                *all_dropped = all_dropped.saturating_add(dropped);
                note_dropped(segment, dropped, what);
            }
            _ => self.code.add(extension),
        }
    }
}

fn note_dropped(segment: &Segment, count: u64, what: &str) {
    if count > 0 {
        let message = format!("the recorder could not keep {what}");
        segment.store.notes.add(Warning {
            count,
            ..Warning::new(WarningKind::Dropped, None, message)
        });
    }
}
