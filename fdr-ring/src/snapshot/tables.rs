//! Writes tables, in as many blocks as they need.

use std::io::{self, Write};

use fdr_format::extension::BlockStart;
use fdr_format::{BlockWriter, Extension, Preamble, Wallclock};

use crate::calibration::Calibration;
use crate::pattern::Pattern;
use crate::ring::{MAX_TEXT_BYTES, Owner};
use crate::settings::Settings;

pub const MAX_BLOCK_BYTES: usize = 64 << 10;
/// A function's name and file, with room for the fields around them.
const MAX_ENTRY_BYTES: usize = 2 * MAX_TEXT_BYTES + 64;

/// The wallclock is worked out from the tick, so the two agree with the header's rate.
pub fn preamble(clock: &Calibration, owner: Owner, tick: u64) -> Preamble {
    let wallclock = Wallclock::from_nanoseconds(clock.monotonic_at(tick));
    Preamble {
        pid: owner.pid,
        tid: owner.tid,
        cpu: 0,
        tick,
        wallclock,
    }
}

pub struct Tables<'a> {
    out: &'a mut dyn Write,
    empty: BlockWriter,
    block: BlockWriter,
}

impl<'a> Tables<'a> {
    /// Begins tables that borrow a thread and a tick.
    pub fn new(out: &'a mut dyn Write, clock: &Calibration, owner: Owner, tick: u64) -> Self {
        let mut start = BlockStart::default();
        start.tables = true;
        let empty = BlockWriter::new(&preamble(clock, owner, tick), &start);
        Self {
            out,
            block: empty.clone(),
            empty,
        }
    }

    pub fn add(&mut self, entry: &Extension) -> io::Result<()> {
        if self.block.size() + MAX_ENTRY_BYTES > MAX_BLOCK_BYTES {
            let full = std::mem::replace(&mut self.block, self.empty.clone());
            self.out.write_all(&full.finish())?;
        }
        self.block.extension(self.block.tick(), entry);
        Ok(())
    }

    /// Says which calls the settings leave out, if any. Each pattern has an entry, since all may not fit a block.
    pub fn add_filter(&mut self, settings: &Settings) -> io::Result<()> {
        let min_duration_ns = u64::try_from(settings.min_duration.as_nanos()).unwrap_or(u64::MAX);
        let only = settings.only.iter().map(|it| (Pattern::as_str(it), ""));
        let skip = settings.skip.iter().map(|it| ("", Pattern::as_str(it)));
        let duration = (min_duration_ns > 0).then_some(("", ""));
        duration
            .into_iter()
            .chain(only)
            .chain(skip)
            .try_for_each(|(only, skip)| {
                self.add(&Extension::RecordFilter {
                    min_duration_ns,
                    only: only.as_bytes(),
                    skip: skip.as_bytes(),
                })
            })
    }

    pub fn finish(self) -> io::Result<()> {
        self.out.write_all(&self.block.finish())
    }
}
