//! Reads the blocks in which our logs keep names, losses and the reason for a snapshot.

mod code;
mod event_cost;
mod losses;
mod off_index;
mod off_table;
mod record_filter;
mod snapshot;

pub use code::{CodeName, Module};
pub use event_cost::EventCost;
pub use losses::Losses;
pub(crate) use off_index::{OnTimes, Schedule};
pub use off_table::OffStretch;
pub use record_filter::RecordFilter;
pub use snapshot::{Snapshot, Trigger};

use std::collections::BTreeMap;

use fdr_format::Extension;
use fdr_format::extension::SideKind;
use fdr_symbols::{Symbol, Symbols};

use crate::blocks::{Segment, ThreadKey};
use crate::diagnostics::{Warning, WarningKind};
use crate::steps::{Action, Steps};
use code::Code;
use off_table::OffTable;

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
