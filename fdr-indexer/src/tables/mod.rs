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
pub(crate) use off_index::{OffIndex, OnTimeCache};
pub use off_table::OffStretch;
pub use record_filter::RecordFilter;
pub use snapshot::{Snapshot, Trigger};

use std::collections::{BTreeMap, BTreeSet};

use fdr_format::Extension;
use fdr_format::extension::SideKind;
use fdr_symbols::{Symbol, Symbols};

use crate::blocks::{BlockRef, ThreadKey};
use crate::diagnostics::{Warning, WarningKind};
use crate::steps::{Action, Steps};
use code::CodeTable;
use off_table::OffTable;

/// All that a log's tables hold. They are small, and are read whole when the log is opened.
#[derive(Clone, Default)]
pub(crate) struct Tables {
    pub snapshot: Option<Snapshot>,
    pub symbols: Symbols,
    pub code: CodeTable,
    pub event_cost: EventCost,
    pub thread_names: BTreeMap<ThreadKey, String>,
    pub losses: Losses,
    /// The kinds whose dropped records only a rule had asked for.
    pub dropped_for_rule: BTreeSet<SideKind>,
    pub off: OffTable,
    pub filter: RecordFilter,
    /// If the file was written from a cut log, the filter of that cut. `filter` includes it.
    pub copy_filter: Option<RecordFilter>,
    /// If calls have been cut since the log was opened, the `copy_filter` of a file that is written now.
    pub cut_filter: Option<RecordFilter>,
}

impl Tables {
    pub(crate) fn read(blocks: &[BlockRef]) -> Self {
        let mut tables = Self::default();
        let mut has_end = false;
        for block in blocks
            .iter()
            .filter(|block| block.info.is_tables && block.info.side_span.is_none())
        {
            for step in Steps::new(block) {
                let Action::Other(extension) = step.action else {
                    continue;
                };
                has_end |= matches!(extension, Extension::LogEnd { .. });
                tables.add(block, extension);
            }
        }
        tables.off.finish(tables.snapshot.is_some() && !has_end);
        if let Some(last) = blocks
            .last()
            .filter(|last| tables.snapshot.is_some() && !has_end && !last.is_cut_short)
        {
            let message = "the log lacks its closing block, so others may be missing too";
            last.store
                .warnings
                .at(WarningKind::Truncated, last.range.end as u64, message);
        }
        tables
    }

    fn add(&mut self, block: &BlockRef, extension: Extension<'_>) {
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
            }
            | Extension::UnfinishedTrigger {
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
                    unfinished: matches!(extension, Extension::UnfinishedTrigger { .. }),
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
            Extension::StrippedFunction { id, name, build_id } => {
                let symbol = Symbol::new(text(name)).with_build_id(build_id);
                self.symbols.insert(id, symbol);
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
                warn_dropped(block, dropped_events, "an event");
                warn_dropped(block, dropped_names, "a name");
            }
            Extension::DroppedForRule { kind } => {
                self.dropped_for_rule.insert(kind);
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
                    SideKind::Wait => (
                        &mut losses.overwritten_waits,
                        &mut losses.dropped_waits,
                        "a wait",
                    ),
                    _ => return,
                };
                *all_overwritten = all_overwritten.saturating_add(overwritten);
                *all_dropped = all_dropped.saturating_add(dropped);
                if !self.dropped_for_rule.contains(&kind) {
                    warn_dropped(block, dropped, what);
                }
            }
            _ => self.code.add(extension),
        }
    }
}

fn warn_dropped(block: &BlockRef, count: u64, what: &str) {
    if count > 0 {
        let message = format!("the recorder could not keep {what}");
        block.store.warnings.add(Warning {
            count,
            ..Warning::new(WarningKind::Dropped, None, message)
        });
    }
}
