//! Narrows a log to some threads, a window of time, or some calls.
//!
//! The result is a log like any other, so no reader needs to know of filters, and writing it out
//! gives a file with the same answers. Blocks that are kept whole are shared, not copied.

mod call_writer;
mod new_blocks;
mod select;
mod window;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use fdr_format::Header;
use rayon::prelude::*;

use crate::blocks::{BlockRef, BlockStore, Provenance};
use crate::calls::CallStatus;
use crate::clock::TickRanges;
use crate::diagnostics::Error;
use crate::input::Spool;
use crate::log::Log;
use crate::threads::Thread;
use new_blocks::{Kept, NewBlocks};

/// What [`Log::cut`] keeps. Start from `Filter::default()`, which keeps everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    /// The tids to keep; all if empty.
    pub threads: Vec<u32>,
    /// Drops the records before this time from the log's start. Calls that are open then keep their true start.
    pub from: Option<Duration>,
    /// Drops the records after this time from the log's start. Calls that are open then are unfinished.
    pub to: Option<Duration>,
    /// Keeps the calls of these functions and all beneath them, and the samples and waits inside them; all calls if empty.
    pub functions: Vec<u32>,
    /// Drops shorter calls. Their time becomes their callers' self time.
    pub min_duration: Option<Duration>,
    /// Keeps all samples, waits and phases. A call that is kept may begin before `from`, or wait for another thread's pause.
    pub only_calls: bool,
}

impl Log {
    /// Keeps what `filter` selects. Times still count from the start of the whole log.
    ///
    /// A wait that is kept stays whole, and keeps the wake-ups of its object by any thread.
    pub fn cut(mut self, filter: &Filter) -> Result<Self, Error> {
        let whole_side = filter.only_calls.then(|| self.side.clone());
        let has_window = filter.from.is_some() || filter.to.is_some();
        let clock = *self.clock();
        let ticks =
            |time: Duration| clock.ticks(u64::try_from(time.as_nanos()).unwrap_or(u64::MAX));
        if !filter.threads.is_empty() {
            self.threads
                .retain(|thread| filter.threads.contains(&thread.tid()));
            self.side.keep_threads(&filter.threads);
            self.file_blocks
                .retain(|block| filter.threads.contains(&block.info.tid));
        }
        if has_window {
            let tick = |time| clock.start_tick().saturating_add(ticks(time));
            let span = filter.from.map_or(0, tick)..=filter.to.map_or(u64::MAX, tick);
            self.rebuild(|thread, new_blocks| {
                window::cut(thread, span.clone(), false, new_blocks)
            })?;
            self.side.keep_window(&span);
            self.side.end_cut();
            self.tables.off.keep_window(&span);
            let mut kept: Vec<u64> = self
                .threads
                .iter()
                .flat_map(|thread| &thread.blocks)
                .chain(&self.side.blocks)
                .map(|block| block.info.offset)
                .collect();
            kept.sort_unstable();
            self.file_blocks
                .retain(|block| kept.binary_search(&block.info.offset).is_ok());
        }
        if !filter.functions.is_empty() || filter.min_duration.is_some() {
            let min_ticks = filter.min_duration.map_or(0, ticks);
            let threshold = &mut self.tables.filter.min_duration;
            *threshold = filter.min_duration.unwrap_or_default().max(*threshold);
            self.rebuild(|thread, new_blocks| {
                select::cut(thread, &filter.functions, min_ticks, new_blocks)
            })?;
            self.note_call_filter(&filter.functions, filter.min_duration.unwrap_or_default());
        }
        if let Some(side) = whole_side {
            self.side = side;
        } else if !filter.functions.is_empty() && !self.side.blocks.is_empty() {
            let calls = (self.threads.iter()).map(|thread| (thread.key(), outermost_calls(thread)));
            self.side.keep_inside_calls(calls.collect());
            self.side.end_cut();
        } else if !filter.threads.is_empty() && !has_window {
            self.side.end_cut();
        }
        Ok(self)
    }

    /// Notes that calls were cut by these rules, for a copy to say so.
    fn note_call_filter(&mut self, functions: &[u32], min_duration: Duration) {
        let earlier = (self.tables.cut_filter.take()).or_else(|| self.tables.copy_filter.clone());
        let mut filter = earlier.unwrap_or_default();
        filter.min_duration = filter.min_duration.max(min_duration);
        if !functions.is_empty() {
            let names = functions
                .iter()
                .map(|&id| self.symbols().name(id).to_string());
            filter.only = names.collect();
        }
        self.tables.cut_filter = (!filter.is_empty()).then_some(filter);
    }

    /// Keeps only these times of each thread that has any, with a gap between them.
    pub(crate) fn keep_windows<'w>(
        &mut self,
        windows: impl Fn(&Thread) -> Option<&'w TickRanges> + Sync,
    ) -> Result<(), Error> {
        self.rebuild(|thread, new_blocks| {
            let Some(windows) = windows(thread) else {
                return Ok(thread.blocks.iter().map(Kept::Whole).collect());
            };
            let mut kept = Vec::new();
            for &(from, to) in windows {
                kept.extend(window::cut(
                    thread,
                    from..=to,
                    !kept.is_empty(),
                    new_blocks,
                )?);
            }
            Ok(kept)
        })
    }

    /// Replaces each thread's blocks by those that `cut` returns, and drops threads left with none.
    fn rebuild<F>(&mut self, cut: F) -> Result<(), Error>
    where
        F: for<'a> Fn(&'a Thread, &NewBlocks) -> Result<Vec<Kept<'a>>, Error> + Sync,
    {
        let new_blocks = NewBlocks {
            name: Arc::clone(&self.store.name),
            spool: Mutex::new(Spool::new()),
        };
        let kept: Vec<_> = self
            .threads
            .par_iter()
            .map(|thread| cut(thread, &new_blocks))
            .collect::<Result<_, _>>()?;
        let spool = new_blocks
            .spool
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let store = Arc::new(BlockStore {
            bytes: spool.finish().map_err(|cause| Error::Spool {
                name: self.name().to_owned(),
                cause,
            })?,
            name: new_blocks.name,
            header: Header::fdr(5, 0, 0),
            provenance: Provenance::Cut,
            warnings: Arc::clone(&self.store.warnings),
            progress: self.progress(),
        });
        let block = |kept| match kept {
            Kept::Whole(block) => BlockRef::clone(block),
            Kept::New {
                range,
                source_offset,
            } => {
                let mut block = BlockRef::open(&store, range);
                block.info.offset = source_offset;
                block.gap_before = block
                    .info
                    .block_start
                    .is_some_and(|block_start| block_start.gap_before);
                block
            }
        };
        let threads = self
            .threads
            .iter()
            .zip(kept)
            .filter(|(_, kept)| !kept.is_empty());
        let threads =
            threads.map(|(thread, kept)| thread.with_blocks(kept.into_iter().map(block).collect()));
        self.set_threads(threads.collect());
        Ok(())
    }
}

/// The times in which the thread had a call open.
fn outermost_calls(thread: &Thread) -> TickRanges {
    let outermost = thread.calls().filter(|call| call.depth == 0);
    let mut ranges: Vec<_> = outermost
        .map(|call| match call.status {
            CallStatus::Unfinished => (call.start_tick, u64::MAX),
            _ => (call.start_tick, call.end_tick),
        })
        .collect();
    ranges.sort_unstable();
    ranges
}
