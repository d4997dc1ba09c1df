//! Builds an FDR log of any version, record by record.

use crate::header::Header;
use crate::record::{FunctionKind, FunctionRecord, Record, RecordKind, Wallclock};

/// Builds an FDR log in memory, and fills in the lengths.
///
/// It checks nothing, so it can build wrong logs for tests as well as right ones.
#[derive(Clone, Debug)]
pub struct LogBuilder {
    header: Header,
    bytes: Vec<u8>,
    /// Where the block that [`Self::begin_block`] opened starts.
    open_block: Option<usize>,
}

impl LogBuilder {
    /// A log that holds only `header`.
    pub fn new(header: Header) -> Self {
        Self {
            header,
            bytes: header.to_bytes().to_vec(),
            open_block: None,
        }
    }

    /// Appends one record as it is.
    pub fn add(&mut self, record: Record<'_>) -> &mut Self {
        record.encode(&mut self.bytes);
        self
    }

    /// Ends the open block and begins another, on CPU 0, with the wallclock that `tick` stands for.
    pub fn begin_block(&mut self, pid: u32, tid: u32, tick: u64) -> &mut Self {
        let nanoseconds =
            u128::from(tick) * 1_000_000_000 / u128::from(self.header.ticks_per_second.max(1));
        self.begin_block_at(
            pid,
            tid,
            tick,
            Wallclock::from_nanoseconds(nanoseconds as u64),
        )
    }

    /// Ends the open block and begins another, with the preamble of the header's version.
    pub fn begin_block_at(
        &mut self,
        pid: u32,
        tid: u32,
        tick: u64,
        wallclock: Wallclock,
    ) -> &mut Self {
        self.end_block();
        self.open_block = Some(self.bytes.len());
        for kind in RecordKind::preamble(self.header.version) {
            self.add(match kind {
                RecordKind::BufferExtents => Record::BufferExtents { size: 0 },
                RecordKind::NewBuffer => Record::NewBuffer { tid },
                RecordKind::Wallclock => Record::Wallclock(wallclock),
                RecordKind::Pid => Record::Pid { pid },
                _ => Record::NewCpu { cpu: 0, tick },
            });
        }
        self
    }

    /// Appends an entry of function `id`, `delta` ticks after the record before.
    pub fn enter(&mut self, id: u32, delta: u32) -> &mut Self {
        self.add(Record::Function(FunctionRecord {
            kind: FunctionKind::Enter,
            id,
            delta,
        }))
    }

    /// Appends an exit of function `id`, `delta` ticks after the record before.
    pub fn exit(&mut self, id: u32, delta: u32) -> &mut Self {
        self.add(Record::Function(FunctionRecord {
            kind: FunctionKind::Exit,
            id,
            delta,
        }))
    }

    /// Ends the open block, if there is one: sets its extents or, in version 1, appends
    /// EndOfBuffer and pads to the buffer's capacity.
    pub fn end_block(&mut self) -> &mut Self {
        let Some(start) = self.open_block.take() else {
            return self;
        };
        if self.header.version == 1 {
            self.add(Record::EndOfBuffer);
            let end = start + self.header.buffer_capacity as usize;
            self.bytes.resize(end.max(self.bytes.len()), 0);
        } else {
            set_extents(&mut self.bytes[start..]);
        }
        self
    }

    /// Ends the open block and returns the log.
    pub fn finish(mut self) -> Vec<u8> {
        self.end_block();
        self.bytes
    }
}

/// Makes the BufferExtents that `block` starts with cover the rest of it.
pub(crate) fn set_extents(block: &mut [u8]) {
    let size = (block.len() - Record::METADATA_SIZE) as u64;
    block[1..9].copy_from_slice(&size.to_le_bytes());
}
