//! Writes every buffer to a log before it is used again.
//!
//! The pools are queues in the order of release, so following them gives each thread's buffers in order.

mod ending;
mod side_blocks;
mod tables;

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::calls::{CallBlocks, Census};
use super::phases::PhaseCopies;
use super::samples::SampleBlocks;
use super::stretches::Stretches;
use super::{History, Resolver, Summary};
use crate::clock::Clock;
use crate::ring::{
    Buffer, BufferCopy, Calibration, Owner, Ring, SampleCopies, SampleReader, ThreadSummary,
};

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
    pub fn start(
        ring: Ring<'static>,
        clock: Clock,
        resolver: &'static dyn Resolver,
        file: File,
    ) -> io::Result<Self> {
        let is_over = Arc::new(AtomicBool::new(false));
        let (flag, drainer) = (
            Arc::clone(&is_over),
            Drainer::new(ring, clock, resolver, file),
        );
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
    generations: HashMap<usize, u64>,
    copy: BufferCopy,
    /// The thread of the latest block.
    owner: Option<Owner>,
    resolver: &'static dyn Resolver,
    /// How many functions the last search left without a name.
    unnamed: usize,
    sample_reader: SampleReader<'static>,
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
    fn new(ring: Ring<'static>, clock: Clock, resolver: &'static dyn Resolver, file: File) -> Self {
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
            blocks: CallBlocks::new(calibration, ring.clock_cost()),
            generations: HashMap::new(),
            copy: BufferCopy::for_ring(&ring),
            owner: None,
            resolver,
            unnamed: 0,
            sample_reader: SampleReader::new(ring),
            sample_copies: SampleCopies::default(),
            sample_blocks: SampleBlocks::new(ring, resolver),
            phases: PhaseCopies::default(),
            history: History::default(),
            stretches: Stretches::default(),
            side_threads: HashSet::new(),
        }
    }

    fn run(mut self, is_over: &AtomicBool) -> Streamed {
        let had_name = self.has_name();
        let result = self.follow(is_over).and_then(|()| self.close());
        self.ring.end_stream();
        let streamed = match result {
            // Writes to such a file succeed, and are lost when it is closed.
            Ok(summary) if had_name && !self.has_name() => (
                summary,
                Some(io::Error::other("it was deleted or replaced meanwhile")),
            ),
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

    fn has_name(&self) -> bool {
        let found = self.file.metadata();
        !found.is_ok_and(|found| found.is_file() && found.nlink() == 0)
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
                if self.owner.is_some() {
                    let stretches = self.history.read(&self.ring);
                    self.add_switched_off(&stretches)?;
                }
                self.add_names()?;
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
            self.generations.insert(index, generation);
            self.add_block()?;
        }
        Ok(counts.is_some())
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
        // Before the block, for a log that breaks off.
        if self.blocks.mentioned.unnamed() > self.unnamed {
            self.add_names()?;
        }
        self.batch.extend_from_slice(self.blocks.bytes());
        self.owner = Some(header.owner);
        self.mark();
        if self.batch.len() >= BATCH_BYTES {
            self.flush()
        } else {
            Ok(())
        }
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
}

/// The buffer's generation and index, if the log does not have that generation.
fn unwritten(generations: &HashMap<usize, u64>, buffer: Buffer) -> Option<(u64, usize)> {
    let generation = buffer.generation()?;
    (generations.get(&buffer.index) != Some(&generation)).then_some((generation, buffer.index))
}
