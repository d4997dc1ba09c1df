//! Finds the blocks of an FDR log by their lengths and, after damage, by their preambles.

use std::ops::Range;

use fdr_format::{Header, Record, RecordKind};

const RECORD: usize = Record::METADATA_SIZE;

/// A range of the file's bytes, and what it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    /// A block, which is `missing` bytes shorter than it claims.
    Block { range: Range<usize>, missing: u64 },
    /// The extents of a buffer that was never used.
    UnusedBuffer(Range<usize>),
    /// What fills a buffer after its block, in a file that holds whole buffers.
    Padding(Range<usize>),
    /// The start of a block at the very end of the file.
    CutPreamble(Range<usize>),
    /// Bytes that are none of these.
    Stray(Range<usize>),
}

/// Yields regions that cover the whole file after its header.
pub(crate) struct Scanner<'a> {
    log: &'a [u8],
    version: u16,
    capacity: u64,
    position: usize,
    last_block: Option<usize>,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(log: &'a [u8], header: &Header) -> Self {
        Self {
            log,
            version: header.version,
            capacity: header.buffer_capacity,
            position: Header::SIZE,
            last_block: None,
        }
    }

    /// The records by which a block is known: its preamble up to the Wallclock.
    fn signature(&self) -> &'static [RecordKind] {
        &RecordKind::preamble(self.version)[..if self.version == 1 { 2 } else { 3 }]
    }

    fn record_at(&self, offset: usize) -> Option<Record<'a>> {
        Record::parse(self.log.get(offset..)?, offset as u64, self.version).ok()
    }

    /// Whether the bytes at `offset` look like a block's first, as far as the file goes.
    fn has_tags(&self, offset: usize) -> bool {
        let tags = self.log[offset..].iter().step_by(RECORD);
        tags.zip(self.signature())
            .all(|(&tag, kind)| tag == kind.tag())
    }

    /// Whether `head` is long enough to be a block's start, and looks like one.
    pub(super) fn is_signature(&self, head: &[u8]) -> bool {
        let tags = head
            .iter()
            .step_by(RECORD)
            .copied()
            .take(self.signature().len());
        tags.eq(self.signature().iter().map(|kind| kind.tag()))
    }

    /// Where the next region starts.
    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// Steps over the block at [`Self::position`], which is known to be valid and to end at `end`.
    pub(super) fn pass_block(&mut self, end: usize) {
        self.last_block = Some(std::mem::replace(&mut self.position, end));
    }

    /// The size that the block at `offset` claims, if a block starts there.
    fn block_size(&self, offset: usize) -> Option<u64> {
        let signature = self.signature().len() * RECORD;
        if !self.has_tags(offset) || offset + signature > self.log.len() {
            return None;
        }
        let size = match self.record_at(offset)? {
            Record::BufferExtents { size } => size.saturating_add(RECORD as u64),
            _ if self.capacity > signature as u64 => self.capacity,
            _ => u64::MAX,
        };
        (size >= signature as u64).then_some(size)
    }

    fn is_unused_buffer(&self, offset: usize) -> bool {
        self.record_at(offset) == Some(Record::BufferExtents { size: 0 })
    }

    /// The first block that starts within `range`.
    ///
    /// This checks more than [`Self::block_size`] does at an offset that a length points to, because
    /// ordinary records can hold the three tags by chance.
    pub(super) fn search(&self, range: Range<usize>) -> Option<usize> {
        let preamble = RecordKind::preamble(self.version);
        let wallclock = (self.signature().len() - 1) * RECORD;
        let is_block = |&offset: &usize| {
            let tag = |index: usize| self.log.get(offset + index * RECORD).copied();
            self.block_size(offset)
                .is_some_and(|size| self.version == 1 || size < 1 << 40)
                && (0..preamble.len())
                    .all(|index| tag(index).is_none_or(|tag| tag == preamble[index].tag()))
                && matches!(self.record_at(offset + wallclock), Some(Record::Wallclock(time))
                    if time.seconds < 1 << 40 && time.microseconds < 1_000_000_000)
        };
        let candidates = memchr::memchr_iter(preamble[0].tag(), self.log.get(range.clone())?);
        candidates.map(|found| range.start + found).find(is_block)
    }

    fn block(&self, start: usize, size: u64) -> Region {
        let available = (self.log.len() - start) as u64;
        let end = start + size.min(available) as usize;
        let length_holds = size <= available && (self.has_tags(end) || self.is_unused_buffer(end));
        let end = if length_holds {
            end
        } else {
            self.search(start + RECORD..end).unwrap_or(end)
        };
        // A version 1 block needs only to reach its EndOfBuffer, not the buffer's capacity.
        let is_closed = |end: usize| {
            self.version == 1 && self.log[end - RECORD] == RecordKind::EndOfBuffer.tag()
        };
        let missing = if is_closed(end) {
            0
        } else {
            size - (end - start) as u64
        };
        Region::Block {
            range: start..end,
            missing,
        }
    }

    fn between_blocks(&self, start: usize) -> Region {
        let length = self.log.len();
        if self.is_unused_buffer(start) {
            return Region::UnusedBuffer(start..start + RECORD);
        }
        if self.has_tags(start) && start + self.signature().len() * RECORD > length {
            return Region::CutPreamble(start..length);
        }
        let end = self.search(start + 1..length).unwrap_or(length);
        let fills_buffer = self.last_block.is_some_and(|block| {
            let size = (end - block) as u64;
            size == self.capacity || size == self.capacity.saturating_add(RECORD as u64)
        });
        if fills_buffer && self.is_padded_file() {
            Region::Padding(start..end)
        } else {
            Region::Stray(start..end)
        }
    }

    /// Whether the file's size is a whole number of buffers.
    fn is_padded_file(&self) -> bool {
        let size = (self.log.len() - Header::SIZE) as u64;
        [self.capacity, self.capacity.saturating_add(RECORD as u64)]
            .iter()
            .any(|&buffer| size.is_multiple_of(buffer))
    }
}

impl Iterator for Scanner<'_> {
    type Item = Region;

    fn next(&mut self) -> Option<Region> {
        let start = self.position;
        if start >= self.log.len() {
            return None;
        }
        let region = match self.block_size(start) {
            Some(size) => self.block(start, size),
            None => self.between_blocks(start),
        };
        let (Region::Block { range, .. }
        | Region::UnusedBuffer(range)
        | Region::Padding(range)
        | Region::CutPreamble(range)
        | Region::Stray(range)) = &region;
        self.position = range.end;
        self.last_block = matches!(region, Region::Block { .. }).then_some(start);
        Some(region)
    }
}
