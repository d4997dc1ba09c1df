//! Turns copies of buffers into blocks, and works out what is missing around them.

use std::collections::HashMap;
use std::mem;

use fdr_format::extension::{self, BlockStart, OpenCalls};
use fdr_format::{Arguments, BlockWriter, Extension, FunctionKind, FunctionRun};

use super::names::ReferencedIds;
use super::{Summary, tables};
use crate::calibration::Calibration;
use crate::event_cost::EventCost;
use crate::ring::{BufferCopy, Losses, OpenCall, Owner, Record, Ring};

/// All of the first buffers are timed for the cost of an event, and then one in this many.
const TIMED_BUFFERS: u64 = 32;

/// The word that grows most is an empty event's, to 32 bytes. The preamble is smaller than what the
/// buffer's header would grow to.
pub fn max_block_bytes(ring: &Ring) -> usize {
    ring.buffer_bytes() * 4
}

/// What every thread had recorded or dropped at one moment.
pub struct LossCounts {
    retired: Losses,
    newest_incarnation: u64,
    threads: HashMap<Owner, Losses>,
}

impl LossCounts {
    pub fn take(ring: &Ring) -> Self {
        // In this order, a slot that is reused in between cannot count twice.
        let take = || Self {
            newest_incarnation: ring.newest_incarnation(),
            retired: ring.retired_losses(),
            threads: ring
                .threads()
                .map(|thread| (thread.owner, thread.potential_losses))
                .collect(),
        };
        // Try again if a slot was reused meanwhile, since its counts would be missing.
        let steady = (0..4)
            .map(|_| take())
            .find(|loss_counts| loss_counts.retired == ring.retired_losses());
        steady.unwrap_or_else(take)
    }

    /// Whether the thread's counts have moved to the ring's.
    fn has_retired(&self, owner: &Owner) -> bool {
        owner.incarnation <= self.newest_incarnation && !self.threads.contains_key(owner)
    }
}

/// How much of a thread the blocks so far account for.
#[derive(Clone, Copy, Default)]
struct Progress {
    next_sequence: u64,
    /// In the log, or counted there as overwritten.
    events: u64,
    dropped: u64,
    latest_tick: u64,
}

pub struct CallBlocks {
    pub referenced: ReferencedIds,
    clock: Calibration,
    event_cost: EventCost,
    buffers: u64,
    threads: HashMap<Owner, Progress>,
    /// What the blocks account for of the threads that were taken out of `threads`.
    retired: Progress,
    summary: Summary,
    latest_tick: u64,
    bytes: Vec<u8>,
}

impl CallBlocks {
    pub fn new(clock: Calibration, clock_cost: f64) -> Self {
        Self {
            referenced: ReferencedIds::default(),
            clock,
            event_cost: EventCost::new(clock_cost),
            buffers: 0,
            threads: HashMap::new(),
            retired: Progress::default(),
            summary: Summary::default(),
            latest_tick: 0,
            bytes: Vec::new(),
        }
    }

    /// Says what the events so far cost, if there are any and the ring tells what its clock costs.
    pub fn add_event_cost(&self, tables: &mut tables::Tables) -> std::io::Result<()> {
        match (self.event_cost.typical() * 1000.0) as u64 {
            milliticks @ 1.. if self.summary.events > 0 => {
                tables.add(&Extension::EventCost { milliticks })
            }
            _ => Ok(()),
        }
    }

    /// Encodes a thread's next buffer into [`Self::bytes`], and returns its owner and first tick.
    pub fn encode(&mut self, copy: &BufferCopy) -> Option<(Owner, u64)> {
        let progress = |owner| self.threads.get(&owner).copied().unwrap_or_default();
        let parts = copy
            .parts()
            .filter(|(header, ..)| header.sequence >= progress(header.owner).next_sequence);
        let Some((header, open_calls, mut records)) = parts else {
            self.summary.damaged_buffers += 1;
            return None;
        };
        let before = progress(header.owner);
        if self.buffers < TIMED_BUFFERS || self.buffers.is_multiple_of(TIMED_BUFFERS) {
            self.event_cost.add(copy);
        }
        self.buffers += 1;
        let open_calls = open_calls.inspect(|call| self.referenced.add(call.id));
        let listed: Vec<_> = open_calls.map(listed_call).collect();
        let mut start = BlockStart::default();
        start.incarnation = header.owner.incarnation;
        start.sequence = header.sequence;
        start.overwritten_events = header.events_before.saturating_sub(before.events);
        start.gap_before = header.gap || start.overwritten_events > 0;
        start.open_calls = Some(OpenCalls::new(header.depth, &listed));

        let preamble = tables::preamble(&self.clock, header.owner, header.base_tick);
        let mut block = BlockWriter::reusing(mem::take(&mut self.bytes), &preamble, &start);
        let (mut events, mut dropped, mut latest_tick) = (0, 0u64, header.base_tick);
        loop {
            let run = records.plain_run();
            self.referenced.add_run(run);
            let run = FunctionRun::scan(run.as_flattened());
            block.run(run);
            events += run.len() as u64;
            latest_tick = latest_tick.max(block.tick());
            let Some((tick, record)) = records.next() else {
                break;
            };
            record.function().inspect(|&id| self.referenced.add(id));
            events += u64::from(record.is_event());
            latest_tick = latest_tick.max(tick);
            if let Record::Dropped { events, .. } = record {
                dropped = dropped.saturating_add(events);
            }
            append(&mut block, tick, record);
        }
        self.bytes = block.finish();

        self.latest_tick = self.latest_tick.max(latest_tick);
        let summary = &mut self.summary;
        summary.events += events;
        summary.overwritten_events = summary
            .overwritten_events
            .saturating_add(start.overwritten_events);
        summary.dropped_events = summary.dropped_events.saturating_add(dropped);
        summary.damaged_buffers += u64::from(!records.is_finished());
        let after = Progress {
            next_sequence: header.sequence.saturating_add(1),
            events: header.events_before.saturating_add(events),
            dropped: before.dropped.saturating_add(dropped),
            latest_tick,
        };
        self.threads.insert(header.owner, after);
        Some((header.owner, header.base_tick))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn latest_tick(&self) -> u64 {
        self.latest_tick
    }

    /// The latest tick of the thread's last block, or 0.
    pub fn latest_tick_of(&self, owner: Owner) -> u64 {
        self.threads.get(&owner).map_or(0, |seen| seen.latest_tick)
    }

    /// What the blocks hold and mention.
    pub fn summary(&self) -> Summary {
        self.summary
    }

    pub fn knows(&self, owner: Owner) -> bool {
        self.threads.contains_key(&owner)
    }

    /// Whether the thread's block of this number, or a later one, has been encoded.
    pub fn is_past(&self, owner: Owner, sequence: u64) -> bool {
        self.threads
            .get(&owner)
            .is_some_and(|seen| sequence < seen.next_sequence)
    }

    /// Keeps only a sum of the threads that have left the ring.
    pub fn retire(&mut self, loss_counts: &LossCounts) {
        for (_, seen) in self
            .threads
            .extract_if(|owner, _| loss_counts.has_retired(owner))
        {
            self.retired.events = self.retired.events.saturating_add(seen.events);
            self.retired.dropped = self.retired.dropped.saturating_add(seen.dropped);
        }
    }

    /// The losses that no block mentions.
    pub fn unseen_losses(&mut self, loss_counts: &LossCounts) -> Losses {
        self.retire(loss_counts);
        let seen = |owner| self.threads.get(owner).copied().unwrap_or_default();
        let threads = loss_counts
            .threads
            .iter()
            .map(|(owner, &potential_losses)| (potential_losses, seen(owner)));
        threads.chain([(loss_counts.retired, self.retired)]).fold(
            Losses::default(),
            |sum, (potential_losses, seen)| Losses {
                overwritten: sum
                    .overwritten
                    .saturating_add(potential_losses.overwritten.saturating_sub(seen.events)),
                dropped: sum
                    .dropped
                    .saturating_add(potential_losses.dropped.saturating_sub(seen.dropped)),
            },
        )
    }
}

fn listed_call(call: OpenCall) -> [u8; extension::OpenCall::SIZE] {
    let argument = (call.flags & OpenCall::HAS_ARGUMENT != 0).then(|| call.argument.to_le_bytes());
    let mut listed = extension::OpenCall::new(call.id, call.start);
    listed.arguments = Arguments::packed(argument.as_slice());
    listed.untrusted = call.flags & OpenCall::UNTRUSTED != 0;
    listed.to_bytes()
}

#[inline]
fn append(block: &mut BlockWriter, tick: u64, record: Record) {
    let none = Arguments::default();
    match record {
        Record::Entry { id, argument: None } => block.function(tick, FunctionKind::Enter, id, none),
        Record::Entry {
            id,
            argument: Some(value),
        } => {
            let values = [value.to_le_bytes()];
            block.function(
                tick,
                FunctionKind::EnterWithArguments,
                id,
                Arguments::packed(&values),
            );
        }
        Record::Exit { id } => block.function(tick, FunctionKind::Exit, id, none),
        Record::TailExit { id } => block.function(tick, FunctionKind::TailExit, id, none),
        Record::Tick(_) => block.set_tick(tick),
        Record::Event(payload) => block.user_event(tick, None, payload),
        Record::TypedEvent(event_type, payload) => {
            block.user_event(tick, Some(event_type), payload)
        }
        Record::SpanEnd(span) => block.extension(tick, &Extension::SpanEnd(span)),
        Record::Unwound { frames } => block.extension(tick, &Extension::Unwound { frames }),
        Record::Dropped { events, gap } => {
            block.extension(tick, &Extension::Dropped { events, gap })
        }
    }
}
