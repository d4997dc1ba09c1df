//! Writes side blocks, which hold the samples and phases of any thread.

use crate::block_writer::{BlockWriter, Preamble, START_PAYLOAD};
use crate::extension::{BlockStart, Extension};

/// A block ends after about this many bytes.
const BLOCK_SIZE: usize = 60_000;

/// Packs samples, phases and stretches into side blocks.
#[derive(Clone, Debug)]
pub struct SideWriter {
    preamble: Preamble,
    open: Option<BlockWriter>,
    span: Option<(u64, u64)>,
}

impl SideWriter {
    /// Every block gets `preamble`. Give it the latest tick of the log so far, as the closing tables have.
    pub fn new(preamble: &Preamble) -> Self {
        Self {
            preamble: *preamble,
            open: None,
            span: None,
        }
    }

    /// Adds a record. If that fills a block, the block is appended to `out`.
    pub fn add(&mut self, extension: &Extension<'_>, out: &mut Vec<u8>) {
        if let Some(interval) = extension.thread_interval() {
            let (first, last) = self.span.unwrap_or((u64::MAX, 0));
            self.span = Some((first.min(interval.first_tick), last.max(interval.last_tick)));
        }
        let block = self.open.get_or_insert_with(|| {
            let start = BlockStart {
                tables: true,
                side_span: Some((0, 0)),
                ..BlockStart::default()
            };
            BlockWriter::new(&self.preamble, &start)
        });
        block.extension(self.preamble.tick, extension);
        if block.size() > BLOCK_SIZE {
            self.finish(out);
        }
    }

    /// Appends the block that is still open, if any, to `out`.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        if let Some(block) = self.open.take() {
            let tick = self.preamble.tick;
            let mut bytes = block.finish();
            BlockStart::set_side_span(
                &mut bytes[START_PAYLOAD..],
                self.span.take().unwrap_or((tick, tick)),
            );
            out.extend_from_slice(&bytes);
        }
    }
}
