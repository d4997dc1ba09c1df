//! Writes one block of `fdr`'s own kind from events with absolute ticks.

use crate::arguments::Arguments;
use crate::builder::set_extents;
use crate::extension::{BlockStart, Extension, MAGIC};
use crate::record::{EventTime, FunctionKind, FunctionRecord, Record, Wallclock};
use crate::run::FunctionRun;

/// The fields of the records that open a block: its thread, and when and on which CPU it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preamble {
    /// The process; 0 before version 3.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The CPU that the thread ran on.
    pub cpu: u16,
    /// The first time base.
    pub tick: u64,
    /// `CLOCK_MONOTONIC` at about that tick.
    pub wallclock: Wallclock,
}

/// Writes a version 5 block that opens with a [`BlockStart`].
///
/// It works out the deltas, the extents and the block's last tick, and wraps in an extension
/// whatever `llvm-xray` or our own reader would misread, such as an empty event.
#[derive(Clone, Debug)]
pub struct BlockWriter {
    bytes: Vec<u8>,
    cpu: u16,
    tick: u64,
    /// The largest tick before the last step back.
    max_tick: Option<u64>,
}

/// Where the BlockStart's payload begins: after the preamble and its own record.
pub(crate) const START_PAYLOAD: usize = 6 * Record::METADATA_SIZE;

impl BlockWriter {
    /// Begins a block. `start.last_tick` and `start.steps_back` are filled in at the end.
    pub fn new(preamble: &Preamble, start: &BlockStart<'_>) -> Self {
        Self::reusing(Vec::new(), preamble, start)
    }

    /// Like [`Self::new`], in the memory of `bytes`, which is cleared.
    pub fn reusing(mut bytes: Vec<u8>, preamble: &Preamble, start: &BlockStart<'_>) -> Self {
        let &Preamble {
            pid,
            tid,
            cpu,
            tick,
            wallclock,
        } = preamble;
        bytes.clear();
        Record::BufferExtents { size: 0 }.encode(&mut bytes);
        Record::NewBuffer { tid }.encode(&mut bytes);
        Record::Wallclock(wallclock).encode(&mut bytes);
        Record::Pid { pid }.encode(&mut bytes);
        Record::NewCpu { cpu, tick }.encode(&mut bytes);
        let mut writer = Self {
            bytes,
            cpu,
            tick,
            max_tick: None,
        };
        writer.extension(tick, &Extension::BlockStart(*start));
        writer
    }

    /// The size of the block so far, in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The tick of the last record.
    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// The CPU of the last record.
    pub fn cpu(&self) -> u16 {
        self.cpu
    }

    /// Notes that the thread runs on `cpu` from `tick` on, unless it already does.
    #[inline]
    pub fn set_cpu(&mut self, tick: u64, cpu: u16) {
        if cpu != self.cpu {
            self.cpu = cpu;
            self.move_to(tick);
            Record::NewCpu { cpu, tick }.encode(&mut self.bytes);
        }
    }

    /// Sets the time base, unless it already is `tick`.
    pub fn set_tick(&mut self, tick: u64) {
        if tick != self.tick {
            self.move_to(tick);
            Record::TscWrap { tick }.encode(&mut self.bytes);
        }
    }

    /// Appends an entry or an exit.
    #[inline]
    pub fn function(&mut self, tick: u64, kind: FunctionKind, id: u32, arguments: Arguments<'_>) {
        if id == 0 || id > FunctionRecord::MAX_ID {
            return self.extension(
                tick,
                &Extension::WideFunction {
                    kind,
                    id,
                    arguments,
                },
            );
        }
        let delta = self.delta_to(tick) as u32;
        self.bytes
            .extend_from_slice(&FunctionRecord { kind, id, delta }.to_bytes());
        // After an exit, an argument would read as damage.
        for value in arguments.iter().filter(|_| kind.is_entry()) {
            Record::CallArgument { value }.encode(&mut self.bytes);
        }
    }

    /// Appends function records whose deltas count on from the last record.
    pub fn run(&mut self, run: FunctionRun<'_>) {
        self.bytes.extend_from_slice(run.as_bytes());
        self.move_to(self.tick.wrapping_add(run.ticks()));
    }

    /// Appends a program's custom event or, with an `event_type`, its typed event.
    pub fn user_event(&mut self, tick: u64, event_type: Option<u16>, payload: &[u8]) {
        if payload.is_empty() || (event_type.is_none() && payload.starts_with(&MAGIC)) {
            return self.extension(
                tick,
                &Extension::UserEvent {
                    event_type,
                    payload,
                },
            );
        }
        let delta = self.delta_to(tick);
        match event_type {
            Some(event_type) => Record::TypedEvent {
                delta,
                event_type,
                payload,
            },
            None => Record::CustomEvent {
                time: EventTime::Delta(delta),
                payload,
            },
        }
        .encode(&mut self.bytes);
    }

    /// Appends an extension.
    pub fn extension(&mut self, tick: u64, extension: &Extension<'_>) {
        let time = EventTime::Delta(self.delta_to(tick));
        let record = self.bytes.len();
        Record::CustomEvent { time, payload: &[] }.encode(&mut self.bytes);
        extension.encode(&mut self.bytes);
        let size = (self.bytes.len() - record - Record::METADATA_SIZE) as u32;
        self.bytes[record + 1..record + 5].copy_from_slice(&size.to_le_bytes());
    }

    /// Returns the whole block.
    pub fn finish(mut self) -> Vec<u8> {
        set_extents(&mut self.bytes);
        let last_tick = self.tick.max(self.max_tick.unwrap_or(0));
        BlockStart::set_times(
            &mut self.bytes[START_PAYLOAD..],
            last_tick,
            self.max_tick.is_some(),
        );
        self.bytes
    }

    #[inline]
    fn move_to(&mut self, tick: u64) {
        if tick < self.tick {
            self.max_tick = self.max_tick.max(Some(self.tick));
        }
        self.tick = tick;
    }

    #[inline]
    fn delta_to(&mut self, tick: u64) -> i32 {
        match tick.checked_sub(self.tick).map(i32::try_from) {
            Some(Ok(delta)) => {
                self.tick = tick;
                delta
            }
            _ => {
                self.set_tick(tick);
                0
            }
        }
    }
}
