//! Writes every buffer to a log before it is used again.
//!
//! The pool is a queue in the order of release, so following it gives each thread's buffers in order.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::calls::{CallBlocks, Census};
use super::phases::PhaseCopies;
use super::samples::{SampleBlocks, SampleCensus};
use super::stretches::Stretches;
use super::tables::{Tables, preamble};
use super::{Request, Summary};
use crate::clock::Clock;
use crate::os;
use crate::ring::{
    Buffer, BufferCopy, Calibration, Losses, Owner, Ring, SampleCopies, ThreadSummary,
};
use crate::samples::Reader;
use crate::switches::{History, Stretch};

const BATCH_BYTES: usize = 256 << 10;
/// More than the closing tables take.
const CLOSING_BYTES: u64 = 512;
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);
/// How often new names are written, and dead threads looked for.
const CHORES: Duration = Duration::from_millis(250);

/// The thread that streams a ring.
pub struct Stream {
    is_over: Arc<AtomicBool>,
    thread: JoinHandle<Streamed>,
}

/// What the log holds and lacks, and why it ended before the recording did.
pub type Streamed = (Summary, Option<io::Error>);

impl Stream {
    pub(crate) fn start(ring: Ring<'static>, clock: Clock, file: File) -> io::Result<Self> {
        let is_over = Arc::new(AtomicBool::new(false));
        let (flag, drainer) = (Arc::clone(&is_over), Drainer::new(ring, clock, file));
        let thread = thread::Builder::new()
            .name("fdr-stream".into())
            .spawn(move || drainer.run(&flag))?;
        Ok(Self { is_over, thread })
    }

    /// Writes what is left, and closes the log.
    pub fn finish(self) -> Streamed {
        self.is_over.store(true, Release);
        self.thread.thread().unpark();
        self.thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// A place between two blocks, where the log could end.
#[derive(Clone, Copy)]
struct Mark {
    offset: u64,
    summary: Summary,
    owner: Owner,
}

struct Drainer {
    ring: Ring<'static>,
    clock: Clock,
    calibration: Calibration,
    file: File,
    /// It began empty, and can be corrected afterwards.
    is_own_file: bool,
    batch: Vec<u8>,
    written: u64,
    /// The latest ones.
    marks: VecDeque<Mark>,
    blocks: CallBlocks,
    /// For each buffer, the last generation that was copied.
    generations: Vec<u64>,
    copy: BufferCopy,
    /// The thread of the latest block.
    owner: Option<Owner>,
    named: HashSet<u32>,
    names_seen: [u64; 2],
    sample_reader: Reader<'static>,
    sample_copies: SampleCopies,
    sample_blocks: SampleBlocks<'static>,
    phases: PhaseCopies,
    history: History,
    stretches: Stretches,
    /// The threads that have samples or phases in the log.
    side_threads: HashSet<Owner>,
}

/// However the drainer ends, nobody may wait for it.
impl Drop for Drainer {
    fn drop(&mut self) {
        self.ring.end_stream();
    }
}

impl Drainer {
    fn new(ring: Ring<'static>, clock: Clock, file: File) -> Self {
        let calibration = ring.calibration();
        Self {
            ring,
            clock,
            calibration,
            is_own_file: file
                .metadata()
                .is_ok_and(|found| found.is_file() && found.len() == 0),
            file,
            batch: super::header(&ring, &calibration).into(),
            written: 0,
            marks: VecDeque::new(),
            blocks: CallBlocks::new(calibration),
            generations: vec![0; ring.buffers().count()],
            copy: BufferCopy::for_ring(&ring),
            owner: None,
            named: HashSet::new(),
            names_seen: [0; 2],
            sample_reader: Reader::new(ring),
            sample_copies: SampleCopies::default(),
            sample_blocks: SampleBlocks::new(ring),
            phases: PhaseCopies::default(),
            history: History::default(),
            stretches: Stretches::default(),
            side_threads: HashSet::new(),
        }
    }

    fn run(mut self, is_over: &AtomicBool) -> Streamed {
        let result = self.follow(is_over).and_then(|()| self.close());
        self.ring.end_stream();
        let streamed = match result {
            Ok(summary) => (summary, None),
            Err(failure) => {
                while !is_over.load(Acquire) {
                    thread::park();
                }
                (self.close_early(), Some(failure))
            }
        };
        if self.is_own_file {
            // The tick rate is better known by now.
            let _ = self
                .file
                .write_all_at(&super::header(&self.ring, &self.ring.calibration()), 0);
        }
        streamed
    }

    fn follow(&mut self, is_over: &AtomicBool) -> io::Result<()> {
        let (mut sleep, mut last_chores) = (SHORTEST_SLEEP, Instant::now());
        while !is_over.load(Acquire) {
            let had_samples =
                self.sample_reader.is_behind(BATCH_BYTES / 8) && self.drain_samples()?;
            let had_phases = self.phases.drain(&self.ring);
            if self.phases.fills_a_block() {
                self.add_phases()?;
            }
            if self.drain_one()? || had_samples || had_phases {
                sleep = SHORTEST_SLEEP;
            } else {
                thread::park_timeout(sleep);
                sleep = LONGEST_SLEEP.min(sleep * 2);
            }
            if last_chores.elapsed() > CHORES {
                super::tend(&self.ring, self.clock);
                self.blocks.retire(&Census::take(&self.ring));
                self.sample_reader.settle();
                self.drain_samples()?;
                self.add_phases()?;
                self.add_stretches()?;
                self.add_new_names()?;
                if self.owner.is_some() {
                    let stretches = self.history.read(&self.ring);
                    self.add_switched_off(&stretches)?;
                }
                self.flush()?;
                last_chores = Instant::now();
            }
        }
        Ok(())
    }

    /// Returns whether there was a buffer.
    fn drain_one(&mut self) -> io::Result<bool> {
        let (generations, mut copied) = (&self.generations, None);
        // A pinned buffer comes by more than once.
        let counts = self.ring.drain(&mut self.copy, |buffer, copy| {
            copied = unwritten(generations, buffer);
            copied.is_some_and(|(generation, _)| buffer.copy(generation, copy))
        });
        if let (Some(true), Some((generation, index))) = (counts, copied) {
            self.generations[index] = generation;
            self.add_block()?;
        }
        Ok(counts.is_some())
    }

    /// Takes up to a batch of samples, and returns whether there were any.
    fn drain_samples(&mut self) -> io::Result<bool> {
        self.sample_copies.clear();
        let position = self
            .sample_reader
            .read(BATCH_BYTES / 8, &mut self.sample_copies);
        self.ring
            .samples()
            .inspect(|samples| samples.set_drained(position));
        let owners = || self.sample_copies.iter().map(|(sample, _)| sample.owner);
        let Some(first) = owners().next() else {
            return Ok(false);
        };
        let owners = owners().collect();
        self.open(first)?;
        self.name_side_threads(owners)?;
        let start = (&self.calibration, self.calibration.tick);
        self.sample_blocks
            .write(&self.sample_copies, start, &mut self.batch)?;
        self.mark();
        self.flush()?;
        Ok(true)
    }

    /// Writes the cycles and phases that have been copied.
    fn add_phases(&mut self) -> io::Result<()> {
        let owners = self.phases.owners();
        let Some(&first) = owners.iter().min_by_key(|owner| owner.incarnation) else {
            return Ok(());
        };
        self.open(first)?;
        self.name_side_threads(owners)?;
        let tick = self.blocks.latest_tick().max(self.calibration.tick);
        let preamble = preamble(&self.calibration, self.owner.unwrap_or(first), tick);
        self.phases.write(&preamble, &mut self.batch)?;
        self.mark();
        self.flush()
    }

    /// They wait in the ring until the log has been opened.
    fn add_stretches(&mut self) -> io::Result<()> {
        if self.owner.is_some() && self.stretches.drain(&self.ring) {
            let start = (&self.calibration, self.calibration.tick);
            self.stretches.write(&self.ring, start, &mut self.batch)?;
            self.mark();
        }
        Ok(())
    }

    /// Names those of the threads that have had no samples or phases before.
    fn name_side_threads(&mut self, mut new: HashSet<Owner>) -> io::Result<()> {
        new.retain(|&owner| self.side_threads.insert(owner));
        if new.is_empty() {
            return Ok(());
        }
        let threads = self
            .ring
            .threads()
            .filter(|thread| new.contains(&thread.owner));
        self.add_thread_names(threads.collect())
    }

    /// What the log holds so far.
    fn summary(&self) -> Summary {
        Summary {
            samples: self.sample_blocks.count,
            phases: self.phases.written(),
            ..self.blocks.summary()
        }
    }

    fn add_block(&mut self) -> io::Result<()> {
        let Some((header, ..)) = self.copy.parts() else {
            self.blocks.encode(&self.copy);
            return Ok(());
        };
        // After an outage, a pinned buffer may come later than its successors. It is counted as lost.
        if self.blocks.is_past(header.owner, header.sequence) {
            return Ok(());
        }
        self.open(header.owner)?;
        if !self.blocks.knows(header.owner) {
            let slot = self
                .ring
                .threads()
                .find(|thread| thread.owner == header.owner);
            let nameless = ThreadSummary {
                owner: header.owner,
                ..ThreadSummary::default()
            };
            self.add_thread_names(vec![slot.unwrap_or(nameless)])?;
        }
        self.blocks.encode(&self.copy);
        self.batch.extend_from_slice(self.blocks.bytes());
        self.owner = Some(header.owner);
        self.mark();
        if self.batch.len() >= BATCH_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// The opening tables wait for a thread that they can borrow.
    fn open(&mut self, owner: Owner) -> io::Result<()> {
        if self.owner.is_none() {
            self.owner = Some(owner);
            let tick = self.calibration.tick;
            let mut tables = Tables::new(&mut self.batch, &self.calibration, owner, tick);
            tables.add(&super::log_start(&self.calibration, tick, "stream"))?;
            tables.finish()?;
            self.mark();
            self.add_new_names()?;
        }
        Ok(())
    }

    fn add_thread_names(&mut self, threads: Vec<ThreadSummary>) -> io::Result<()> {
        let namespace = Some(os::identity().namespace);
        super::write_thread_names(
            &mut self.batch,
            threads.into_iter(),
            &self.calibration,
            namespace,
            self.calibration.tick,
        )
    }

    /// Looks twice after each change, for the entry that was half written the first time.
    fn add_new_names(&mut self) -> io::Result<()> {
        let (Some(owner), size) = (self.owner, self.ring.names_size()) else {
            return Ok(());
        };
        let [before_last, last] = self.names_seen;
        self.names_seen = [last, size];
        if before_last == size {
            Ok(())
        } else {
            self.add_names(owner)
        }
    }

    fn add_names(&mut self, owner: Owner) -> io::Result<()> {
        let mut tables = Tables::new(
            &mut self.batch,
            &self.calibration,
            owner,
            self.calibration.tick,
        );
        super::add_function_names(&mut tables, &self.ring, &mut self.named)?;
        tables.finish()
    }

    fn add_switched_off(&mut self, stretches: &[Stretch]) -> io::Result<()> {
        if stretches.is_empty() {
            return Ok(());
        }
        let (owner, clock) = (self.owner.unwrap_or_default(), &self.calibration);
        let mut tables = Tables::new(&mut self.batch, clock, owner, clock.tick);
        (stretches.iter()).try_for_each(|stretch| tables.add(&stretch.entry()))?;
        tables.finish()
    }

    fn mark(&mut self) {
        let offset = self.written + self.batch.len() as u64;
        let (summary, owner) = (self.summary(), self.owner.unwrap_or_default());
        self.marks.push_back(Mark {
            offset,
            summary,
            owner,
        });
        while self
            .marks
            .get(1)
            .is_some_and(|mark| mark.offset + CLOSING_BYTES <= self.written)
        {
            self.marks.pop_front();
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.batch)?;
        self.written += self.batch.len() as u64;
        self.batch.clear();
        Ok(())
    }

    /// Has `add` take each buffer that is still held back or owned. Returns the counts from before.
    fn take_rest(&mut self, add: impl Fn(&mut Self) -> io::Result<()>) -> io::Result<Census> {
        super::tend(&self.ring, self.clock);
        let census = Census::take(&self.ring);
        let (ring, newest) = (self.ring, self.ring.newest_generation());
        let rest = ring
            .buffers()
            .filter_map(|buffer| unwritten(&self.generations, buffer));
        let mut rest: Vec<_> = rest
            .filter(|&(generation, _)| generation <= newest)
            .collect();
        rest.sort_unstable();
        for (generation, index) in rest {
            if ring
                .buffer(index)
                .is_some_and(|buffer| buffer.copy(generation, &mut self.copy))
            {
                add(self)?;
            }
        }
        Ok(census)
    }

    /// The stream is still on, so no thread overwrites a buffer meanwhile.
    fn close(&mut self) -> io::Result<Summary> {
        let (ring, census) = (self.ring, self.take_rest(Self::add_block)?);
        let samples = SampleCensus::take(&ring);
        self.sample_reader.finish();
        while self.drain_samples()? {}
        self.phases.take_rest(&ring, true);
        self.phases.extend_open(&ring, &self.blocks);
        self.add_phases()?;
        self.open(Owner::default())?;
        self.add_stretches()?;
        let owner = self.owner.unwrap_or_default();
        self.add_names(owner)?;
        let stretches = std::mem::take(&mut self.history).finish(&ring);
        self.add_switched_off(&stretches)?;
        // A thread may have changed its name since its first block.
        let known = ring.threads().filter(|thread| {
            self.blocks.knows(thread.owner) || self.side_threads.contains(&thread.owner)
        });
        self.add_thread_names(known.collect())?;
        let unseen = self.blocks.unseen_losses(&census);
        let summary = self.summary().with(unseen).after(samples);
        self.add_end(owner, unseen, samples, &summary)?;
        self.flush()?;
        Ok(summary)
    }

    fn add_end(
        &mut self,
        owner: Owner,
        unseen: Losses,
        samples: SampleCensus,
        kept: &Summary,
    ) -> io::Result<()> {
        let tick = self.blocks.latest_tick().max(self.calibration.tick);
        let mut tables = Tables::new(&mut self.batch, &self.calibration, owner, tick);
        samples.add_losses(kept.samples, &mut tables)?;
        self.phases.add_losses(kept.phases, &mut tables)?;
        self.stretches.add_losses(&self.ring, &mut tables)?;
        super::close(
            tables,
            &self.ring,
            &Request::new("").of_live_process(),
            unseen,
        )
    }

    /// After a failed write, gives up the last blocks to make room for tables that count the losses.
    fn close_early(&mut self) -> Summary {
        // Only the buffers themselves say how much is in those that are still owned.
        let census = self.take_rest(|drainer| {
            drainer.blocks.encode(&drainer.copy);
            Ok(())
        });
        self.phases.take_rest(&self.ring, false);
        let unseen = census.map(|census| self.blocks.unseen_losses(&census));
        let all = self.blocks.summary().with(unseen.unwrap_or_default());
        let length = self
            .file
            .metadata()
            .map_or(0, |found| found.len())
            .max(self.written);
        let mark = self
            .marks
            .iter()
            .rfind(|mark| mark.offset + CLOSING_BYTES <= length)
            .copied();
        let kept = mark.map_or(Summary::default(), |mark| mark.summary);
        let unseen = Losses {
            overwritten: (all.events - kept.events)
                .saturating_add(all.overwritten_events - kept.overwritten_events),
            dropped: all.dropped_events - kept.dropped_events,
        };
        let samples = SampleCensus::take(&self.ring);
        self.batch.clear();
        if let Some(Mark { offset, owner, .. }) = mark.filter(|_| self.is_own_file) {
            // If this fails too, readers see that the log was cut short.
            let _ = self
                .add_end(owner, unseen, samples, &kept)
                .and_then(|()| self.file.write_all_at(&self.batch, offset))
                .and_then(|()| self.file.set_len(offset + self.batch.len() as u64));
        }
        kept.with(unseen).after(samples)
    }
}

/// The buffer's generation and index, if the log does not have that generation.
fn unwritten(generations: &[u64], buffer: Buffer) -> Option<(u64, usize)> {
    let generation = buffer.generation()?;
    (generations[buffer.index] != generation).then_some((generation, buffer.index))
}
