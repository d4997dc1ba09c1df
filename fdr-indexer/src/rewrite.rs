//! Writes a log again as FDR version 5, with our extensions.

use std::collections::BTreeSet;
use std::io::{self, Write};

use fdr_format::extension::BlockStart;
use fdr_format::{BlockWriter, Extension, Header, Preamble, SideWriter};

use crate::log::Log;
use crate::steps::{take_block_start, write_step};
use crate::tables::Snapshot;
use crate::threads::Thread;

/// A block of tables ends after about this many bytes.
const TABLES_BLOCK: usize = 60_000;

impl Log {
    /// Writes the log as FDR version 5 with names, open calls, gaps and losses, so that it stands alone.
    ///
    /// Blocks come out in order, without duplicates or damaged bytes, under the tick rate in use.
    pub fn write_fdr(&self, out: &mut dyn Write) -> io::Result<()> {
        let blocks = || self.threads.iter().flat_map(|thread| &thread.blocks);
        let mut header = *self.header();
        let largest = blocks().map(|block| block.range.len()).max().unwrap_or(0);
        // Leaves room for the extensions that a block of LLVM's gains.
        let fdr = Header::fdr(
            5,
            self.clock().ticks_per_second(),
            (largest.max(TABLES_BLOCK) + 4096) as u64,
        );
        (header.version, header.mode) = (fdr.version, fdr.mode);
        (header.ticks_per_second, header.buffer_capacity) =
            (fdr.ticks_per_second, fdr.buffer_capacity);
        out.write_all(&header.to_bytes())?;

        let timed = blocks().filter(|block| block.info.first_tick.is_some());
        let earliest = timed
            .min_by_key(|block| block.first_tick())
            .or(self.file_blocks.first())
            .or(self.side.blocks.first());
        let first = earliest
            .map(|block| block.info.preamble())
            .unwrap_or_default();
        self.write_opening_tables(&first, out)?;
        self.write_thread_names(&first, out)?;

        let (mut last, mut bytes) = (first, Vec::new());
        for thread in &self.threads {
            for (sequence, block) in thread.blocks.iter().enumerate() {
                let (open_calls, steps) = take_block_start(block);
                let mut start = BlockStart::default();
                (start.incarnation, start.sequence) = (thread.incarnation(), sequence as u64);
                (start.gap_before, start.open_calls) = (block.gap_before, open_calls);
                start.overwritten_events = block.info.overwritten_events;
                let preamble = Preamble {
                    tick: block.info.first_tick.unwrap_or(last.tick),
                    ..block.info.preamble()
                };
                let mut writer = BlockWriter::reusing(bytes, &preamble, &start);
                steps.for_each(|step| write_step(&mut writer, &step));
                let (tick, wallclock) = (
                    last.tick.max(writer.tick()),
                    last.wallclock.max(preamble.wallclock),
                );
                last = Preamble {
                    tick,
                    wallclock,
                    ..preamble
                };
                bytes = writer.finish();
                out.write_all(&bytes)?;
            }
        }

        let (mut side, mut side_bytes) = (SideWriter::new(&last), Vec::new());
        for record in self.side_records() {
            side.add(&record, &mut side_bytes);
            out.write_all(&side_bytes)?;
            side_bytes.clear();
        }
        side.finish(&mut side_bytes);
        out.write_all(&side_bytes)?;

        let mut writer = tables_block(&last);
        for extension in self
            .tables
            .losses
            .to_extensions(&self.tables.dropped_for_rule)
        {
            writer.extension(last.tick, &extension);
        }
        out.write_all(&writer.finish())
    }

    /// Gives each thread a block at the log's first tick, named or not. `llvm-xray account` begins
    /// with any thread, and refuses records older than the first that it meets.
    fn write_thread_names(&self, first: &Preamble, out: &mut dyn Write) -> io::Result<()> {
        let threads: BTreeSet<_> = self
            .threads
            .iter()
            .map(Thread::key)
            .chain(self.side_threads())
            .collect();
        threads.into_iter().try_for_each(|(pid, tid, incarnation)| {
            let name = self
                .thread_name(pid, tid, incarnation)
                .unwrap_or_default()
                .as_bytes();
            let mut writer = tables_block(&Preamble { pid, tid, ..*first });
            writer.extension(
                first.tick,
                &Extension::ThreadName {
                    pid,
                    tid,
                    incarnation,
                    name,
                },
            );
            out.write_all(&writer.finish())
        })
    }

    fn write_opening_tables(&self, preamble: &Preamble, out: &mut dyn Write) -> io::Result<()> {
        let unknown = Snapshot::default();
        let Snapshot {
            reason,
            tick,
            unix_nanoseconds,
            triggers,
            missed_triggers,
        } = self.snapshot().unwrap_or(&unknown);
        let unix_nanoseconds = unix_nanoseconds.unwrap_or(0);
        let start = Extension::LogStart {
            tick: *tick,
            unix_nanoseconds,
            reason: reason.as_bytes(),
        };
        let functions = self.symbols().iter().map(|(id, symbol)| {
            let (file, line) = symbol
                .location()
                .map_or(("", 0), |place| (&place.file, place.line));
            let (name, file) = (symbol.raw_name().as_bytes(), file.as_bytes());
            match symbol.build_id() {
                [] => Extension::FunctionName {
                    id,
                    line,
                    name,
                    file,
                },
                build_id => Extension::StrippedFunction { id, name, build_id },
            }
        });

        let mut writer = tables_block(preamble);
        let triggers = triggers.iter().map(|trigger| trigger.to_extension());
        let missed = (*missed_triggers > 0).then_some(Extension::MissedTriggers {
            count: *missed_triggers,
        });
        let copy_filter = (self.tables.cut_filter.as_ref()).or(self.tables.copy_filter.as_ref());
        for extension in std::iter::once(start)
            .chain(self.tables.event_cost.extension())
            .chain(triggers)
            .chain(missed)
            .chain(self.tables.filter.extensions())
            .chain(copy_filter.into_iter().flat_map(|it| it.copy_extensions()))
            .chain(self.tables.off.extensions())
            .chain(functions)
            .chain(self.tables.code.extensions())
        {
            if writer.size() > TABLES_BLOCK {
                out.write_all(&std::mem::replace(&mut writer, tables_block(preamble)).finish())?;
            }
            writer.extension(preamble.tick, &extension);
        }
        out.write_all(&writer.finish())
    }
}

fn tables_block(preamble: &Preamble) -> BlockWriter {
    let mut start = BlockStart::default();
    start.tables = true;
    BlockWriter::new(preamble, &start)
}
