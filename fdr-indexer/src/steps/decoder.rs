//! Records to steps. This is where damage inside a block is found.

use fdr_format::extension::{ExtensionError, OpenCalls};
use fdr_format::{
    Arguments, EventTime, Extension, FunctionKind, FunctionRecord, FunctionRun, FunctionWord,
    ParseError, Record, RecordKind,
};

use super::capacity::check_against_capacity;
use super::step::{Action, Step};
use crate::blocks::{BlockRef, Provenance};
use crate::diagnostics::{Warning, WarningKind};
use crate::input::prefetch;

/// A run is cut after this many records, so that it is still in the cache when it is used.
const MAX_RUN_RECORDS: usize = 1024;

/// Called along a run, this lets the next one arrive from memory while this one is worked on.
#[inline(always)]
pub(crate) fn prefetch_next_run(rest: FunctionRun<'_>) {
    prefetch(rest.as_bytes(), MAX_RUN_RECORDS * FunctionRecord::SIZE);
}

/// The steps of one block. Problems go to the log's warnings; damage yields a gap as the last step.
#[derive(Clone)]
pub(crate) struct Steps<'a> {
    block: &'a BlockRef,
    input: &'a [u8],
    /// The time base.
    tick: u64,
    cpu: u16,
    /// The time base has been set since the last event.
    is_idle: bool,
    gap_is_next: bool,
    is_finished: bool,
    typed_events: usize,
}

impl<'a> Steps<'a> {
    pub(crate) fn new(block: &'a BlockRef) -> Self {
        block.store.progress.add(block.range.len());
        Self {
            block,
            input: &block.bytes()[block.preamble_size..],
            tick: block.first_tick(),
            cpu: block.info.cpu,
            is_idle: false,
            gap_is_next: block.gap_before,
            is_finished: false,
            typed_events: 0,
        }
    }

    /// How far into the block `rest` begins.
    fn consumed(&self, rest: &[u8]) -> u64 {
        (self.block.range.len() - rest.len()) as u64
    }

    fn parse(&self, rest: &'a [u8]) -> Result<Record<'a>, ParseError> {
        Record::parse(
            rest,
            self.block.info.offset + self.consumed(rest),
            self.block.store.header.version,
        )
    }

    fn step(&self, action: Action<'a>) -> Step<'a> {
        Step {
            tick: self.tick,
            cpu: self.cpu,
            position: self.block.position + self.consumed(self.input),
            action,
        }
    }

    fn warn(&self, kind: WarningKind, count: u64, message: impl Into<String>) {
        let store = &self.block.store;
        if store.provenance != Provenance::Cut {
            let within = if store.provenance == Provenance::File {
                self.consumed(self.input)
            } else {
                0
            };
            store.warnings.add(Warning {
                count,
                ..Warning::new(kind, Some(self.block.info.offset + within), message)
            });
        }
    }

    fn damaged(&mut self, cause: impl std::fmt::Display) -> Option<Step<'a>> {
        let message = format!(
            "skipped the last {} bytes of a damaged block: {cause}",
            self.input.len()
        );
        self.warn(WarningKind::DamagedBlock, 1, message);
        self.is_finished = true;
        Some(self.step(Action::Gap))
    }

    /// The function records at the start of the input, without trailing garbage, and the sum of their deltas.
    fn valid_run(&self) -> (FunctionRun<'a>, u64) {
        let (run, ticks) = FunctionRun::scan_with_ticks(
            &self.input[..self.input.len().min(MAX_RUN_RECORDS * FunctionRecord::SIZE)],
        );
        let implausible = run
            .iter()
            .rev()
            .take(8)
            .take_while(|&word| is_implausible(word))
            .count();
        if implausible > 0 && self.is_garbage(&self.input[run.as_bytes().len()..]) {
            let (valid, garbage) = run.split_at(run.len() - implausible);
            return (valid, ticks - garbage.ticks());
        }
        (run, ticks)
    }

    /// Whether `rest` fails to parse within a few records. One random word in four is a valid function
    /// record, but hardly ever several in a row.
    #[cold]
    fn is_garbage(&self, mut rest: &'a [u8]) -> bool {
        for _ in 0..8 {
            match self.parse(rest) {
                Ok(Record::EndOfBuffer) | Err(ParseError::Zeros { .. }) => return false,
                Ok(record) => rest = &rest[record.size()..],
                Err(ParseError::Cut { .. }) => {
                    return rest.len() >= Record::METADATA_SIZE && rest[4] != 0;
                }
                Err(_) => return true,
            }
        }
        false
    }

    fn functions(&mut self, run: FunctionRun<'a>, ticks: u64) -> Option<Step<'a>> {
        // Whatever its kind says, an entry that arguments follow is an entry with arguments.
        let (arguments, after_arguments) =
            Arguments::split_records(&self.input[run.as_bytes().len()..]);
        let entry = run
            .iter()
            .next_back()
            .filter(|last| last.is_entry() && !arguments.is_empty());
        self.is_idle = false;
        if let (Some(entry), 1) = (entry, run.len()) {
            self.tick = self.tick.wrapping_add(entry.delta().into());
            let kind = FunctionKind::EnterWithArguments;
            let step = self.step(Action::Function {
                kind,
                id: entry.id(),
                arguments,
            });
            self.input = after_arguments;
            return Some(step);
        }
        let (run, left) = run.split_at(run.len() - usize::from(entry.is_some()));
        let Some(last_tick) = self.tick.checked_add(ticks - left.ticks()) else {
            return self.damaged("its clock passes the largest tick");
        };
        let step = self.step(Action::Run { run, last_tick });
        (self.tick, self.input) = (last_tick, &self.input[run.as_bytes().len()..]);
        Some(step)
    }

    fn custom_event(&mut self, payload: &'a [u8]) -> Result<Option<Action<'a>>, ExtensionError> {
        let Some(extension) = self
            .block
            .info
            .block_start
            .and_then(|_| Extension::parse(payload))
        else {
            return Ok(Some(Action::UserEvent {
                event_type: None,
                payload,
            }));
        };
        Ok(match extension {
            Ok(Extension::BlockStart(start)) => start.open_calls.map(Action::OpenCalls),
            Ok(Extension::UserEvent {
                event_type,
                payload,
            }) => Some(Action::UserEvent {
                event_type,
                payload,
            }),
            Ok(Extension::WideFunction {
                kind,
                id,
                arguments,
            }) => Some(Action::Function {
                kind,
                id,
                arguments,
            }),
            Ok(Extension::Unwound { frames }) => Some(Action::Unwound { frames }),
            Ok(Extension::Dropped { events, gap }) => {
                self.gap_is_next = gap;
                (events > 0).then(|| {
                    self.warn(
                        WarningKind::Dropped,
                        events,
                        "the recorder could not keep an event",
                    );
                    Action::Dropped { events }
                })
            }
            Ok(other) => Some(Action::Other(other)),
            Err(unknown @ ExtensionError::Unknown { .. }) => {
                self.warn(
                    WarningKind::UnknownExtension,
                    1,
                    format!("{unknown}; upgrade fdr to read it"),
                );
                None
            }
            Err(error) => return Err(error),
        })
    }

    /// The step that a metadata record stands for, if any.
    fn metadata(&mut self, record: Record<'a>) -> Result<Option<Step<'a>>, String> {
        let action = match record {
            Record::NewCpu { cpu, tick } => {
                (self.cpu, self.tick, self.is_idle) = (cpu, tick, true);
                None
            }
            Record::TscWrap { tick } => {
                (self.tick, self.is_idle) = (tick, true);
                None
            }
            Record::CustomEvent {
                time: EventTime::Absolute { tick, cpu },
                payload,
            } => {
                let step = self.step(Action::UserEvent {
                    event_type: None,
                    payload,
                });
                return Ok(Some(Step {
                    tick,
                    cpu: cpu.unwrap_or(self.cpu),
                    ..step
                }));
            }
            Record::CustomEvent {
                time: EventTime::Delta(delta),
                payload,
            } => {
                (self.tick, self.is_idle) = (self.tick.wrapping_add_signed(delta.into()), false);
                let action = self.custom_event(payload);
                let action = action.map_err(|error| error.to_string())?;
                let is_at_start =
                    delta == 0 && self.consumed(self.input) == self.block.preamble_size as u64;
                if matches!(action, Some(Action::OpenCalls(_))) && !is_at_start {
                    return Err("a list of open calls is not at the block's start".into());
                }
                action
            }
            Record::TypedEvent {
                delta,
                event_type,
                payload,
            } => {
                (self.tick, self.is_idle) = (self.tick.wrapping_add_signed(delta.into()), false);
                self.typed_events += 1;
                Some(Action::UserEvent {
                    event_type: Some(event_type),
                    payload,
                })
            }
            Record::Function(_) => return Err("there is garbage in place of records".into()),
            other => return Err(format!("a {:?} record is out of place", other.kind())),
        };
        Ok(action.map(|action| self.step(action)))
    }

    /// The last step, after all whole records. With `is_cut`, part of another one is left.
    fn end(&mut self, is_cut: bool) -> Option<Step<'a>> {
        self.is_finished = true;
        self.typed_events += usize::from(self.input.first() == Some(&RecordKind::TypedEvent.tag()));
        let is_from_llvm = self.block.info.block_start.is_none();
        if is_from_llvm && check_against_capacity(self.block, self.typed_events, is_cut)
            || self.block.is_cut_short
        {
            return Some(self.step(Action::Gap));
        }
        if is_cut {
            return self.damaged("it ends inside a record");
        }
        self.is_idle.then(|| self.step(Action::Idle))
    }
}

/// Whether a function record would be a rare one in a real log, as nearly all random ones are.
fn is_implausible(word: FunctionWord) -> bool {
    word.id() & 0x00E0_0000 != 0 || word.delta() >= 1 << 26
}

impl<'a> Iterator for Steps<'a> {
    type Item = Step<'a>;

    fn next(&mut self) -> Option<Step<'a>> {
        loop {
            if std::mem::take(&mut self.gap_is_next) {
                return Some(self.step(Action::Gap));
            }
            if self.is_finished {
                return None;
            }
            if self.input.is_empty() {
                return self.end(false);
            }
            if self.block.info.first_tick.is_none() && !self.block.is_cut_short {
                return self.damaged("it has no time base");
            }
            let (run, ticks) = self.valid_run();
            if !run.is_empty() {
                return self.functions(run, ticks);
            }
            let record = match self.parse(self.input) {
                Ok(Record::EndOfBuffer) => return self.end(false),
                Ok(record) => record,
                Err(ParseError::Cut { .. }) => return self.end(true),
                Err(error) => return self.damaged(error),
            };
            match self.metadata(record) {
                Err(cause) => return self.damaged(cause),
                Ok(step) => {
                    self.input = &self.input[record.size()..];
                    if step.is_some() {
                        return step;
                    }
                }
            }
        }
    }
}

/// The steps of consecutive blocks, each with its block.
pub(crate) fn steps_of(blocks: &[BlockRef]) -> impl Iterator<Item = (&BlockRef, Step<'_>)> + Clone {
    blocks
        .iter()
        .flat_map(|block| Steps::new(block).map(move |step| (block, step)))
}

/// Splits off the steps that a BlockStart stands for, and returns the open calls that it lists.
pub(crate) fn take_block_start<'a>(block: &'a BlockRef) -> (Option<OpenCalls<'a>>, Steps<'a>) {
    let mut steps = Steps::new(block);
    if block.gap_before {
        steps.next();
    }
    let mut after_list = steps.clone();
    match after_list.next().map(|step| step.action) {
        Some(Action::OpenCalls(list)) => (Some(list), after_list),
        _ => (None, steps),
    }
}
