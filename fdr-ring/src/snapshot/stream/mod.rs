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

use super::calls::{CallBlocks, LossCounts};
use super::off_cpu::StateIntervals;
use super::phases::PhaseCopies;
use super::samples::{Queue, SampleBlocks};
use super::{Resolver, Summary, ToggleHistory};
use crate::calibration::Calibration;
use crate::clock::Clock;
use crate::ring::{Buffer, BufferCopy, Owner, Ring, SampleCopies, SampleReader, ThreadSummary};

const BATCH_BYTES: usize = 256 << 10;
/// More than the closing tables take.
const CLOSING_BYTES: u64 = 512;
const MIN_SLEEP: Duration = Duration::from_micros(50);
const MAX_SLEEP: Duration = Duration::from_millis(2);
/// How often new names are written, and dead threads looked for.
const HOUSEKEEPING_PERIOD: Duration = Duration::from_millis(250);

/// The thread that streams a ring.
pub struct Stream {
    is_over: Arc<AtomicBool>,
    thread: JoinHandle<SuspendedStream>,
}

/// A stream without its thread, which can go on in the child of a `fork`. Threads wait for it meanwhile.
pub struct SuspendedStream {
    drainer: Box<Drainer>,
    had_name: bool,
    /// It fails with the first write that does.
    result: io::Result<()>,
}

/// What the log holds and lacks, and why it ended before the recording did.
pub type Streamed = (Summary, Option<io::Error>);

impl Stream {
    /// Starts the thread, which writes to `file`. [`Ring::begin_stream`] must have been called.
    pub fn start(
        ring: Ring<'static>,
        clock: Clock,
        resolver: &'static dyn Resolver,
        file: File,
    ) -> io::Result<Self> {
        let drainer = Box::new(Drainer::new(ring, clock, resolver, file));
        let stream = SuspendedStream {
            had_name: drainer.has_name(),
            drainer,
            result: Ok(()),
        };
        stream.resume()
    }

    /// Writes the buffers of the threads that have ended, and ends its own.
    pub fn suspend(self) -> SuspendedStream {
        let mut stream = self.stop();
        stream.work(Drainer::catch_up);
        stream
    }

    /// Writes what is left, and closes the log.
    pub fn finish(self) -> Streamed {
        self.stop().finish()
    }

    fn stop(self) -> SuspendedStream {
        self.is_over.store(true, Release);
        self.thread.thread().unpark();
        self.thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl SuspendedStream {
    /// Starts the thread again.
    pub fn resume(mut self) -> io::Result<Stream> {
        let is_over = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_over);
        let run = move || {
            self.work(|drainer| drainer.follow(&flag));
            self
        };
        let thread = (thread::Builder::new().name("fdr-stream".into())).spawn(run)?;
        Ok(Stream { is_over, thread })
    }

    fn work(&mut self, step: impl FnOnce(&mut Drainer) -> io::Result<()>) {
        if self.result.is_ok() {
            self.result = step(&mut self.drainer).inspect_err(|_| self.drainer.ring.end_stream());
        }
    }

    /// Why the log has ended already, if it has.
    pub fn failure(&self) -> Option<&io::Error> {
        self.result.as_ref().err()
    }

    /// As [`Stream::finish`].
    pub fn finish(self) -> Streamed {
        let mut drainer = self.drainer;
        let (ring, result) = (drainer.ring, self.result.and_then(|()| drainer.close()));
        ring.end_stream();
        let streamed = match result {
            // Writes to such a file succeed, and are lost when it is closed.
            Ok(summary) if self.had_name && !drainer.has_name() => (
                summary,
                Some(io::Error::other("it was deleted or replaced meanwhile")),
            ),
            Ok(summary) => (summary, None),
            Err(failure) => (drainer.close_early(), Some(failure)),
        };
        if drainer.is_own_file {
            // The tick rate is better known by now.
            let _ = (drainer.file).write_all_at(&super::header(&ring, &ring.calibration()), 0);
        }
        streamed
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
    /// One for each [`Queue`].
    sample_readers: [SampleReader<'static>; 2],
    sample_copies: SampleCopies,
    sample_blocks: SampleBlocks<'static>,
    phases: PhaseCopies,
    history: ToggleHistory,
    state_intervals: StateIntervals,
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
            sample_readers: Queue::ALL.map(|queue| SampleReader::new(queue.of(&ring))),
            sample_copies: SampleCopies::default(),
            sample_blocks: SampleBlocks::new(ring, resolver),
            phases: PhaseCopies::default(),
            history: ToggleHistory::default(),
            state_intervals: StateIntervals::default(),
            side_threads: HashSet::new(),
        }
    }

    fn has_name(&self) -> bool {
        let found = self.file.metadata();
        !found.is_ok_and(|found| found.is_file() && found.nlink() == 0)
    }

    fn follow(&mut self, is_over: &AtomicBool) -> io::Result<()> {
        let (mut sleep, mut last_housekeeping) = (MIN_SLEEP, Instant::now());
        while !is_over.load(Acquire) {
            let had_samples = (self.sample_readers.iter()).any(|it| it.is_behind(BATCH_BYTES / 8))
                && self.drain_samples()?;
            let had_phases = self.phases.drain(&self.ring);
            if self.phases.fills_a_block() {
                self.add_phases()?;
            }
            if self.drain_one()? || had_samples || had_phases {
                sleep = MIN_SLEEP;
            } else {
                thread::park_timeout(sleep);
                sleep = MAX_SLEEP.min(sleep * 2);
            }
            if last_housekeeping.elapsed() > HOUSEKEEPING_PERIOD {
                self.do_housekeeping()?;
                last_housekeeping = Instant::now();
            }
        }
        Ok(())
    }

    fn do_housekeeping(&mut self) -> io::Result<()> {
        super::reap_and_recalibrate(&self.ring, self.clock);
        self.add_date()?;
        self.blocks.retire(&LossCounts::take(&self.ring));
        self.sample_readers
            .iter_mut()
            .for_each(SampleReader::settle);
        self.drain_samples()?;
        self.add_phases()?;
        self.add_state_intervals()?;
        if self.owner.is_some() {
            let intervals = self.history.read(&self.ring);
            self.add_switched_off(&intervals)?;
        }
        self.add_names()?;
        self.flush()
    }

    /// Writes the buffers that wait by now, however fast new ones come.
    fn catch_up(&mut self) -> io::Result<()> {
        super::reap_and_recalibrate(&self.ring, self.clock);
        for _ in 0..self.ring.buffers().count() {
            if !self.drain_one()? {
                break;
            }
        }
        self.do_housekeeping()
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
            samples: self.sample_blocks.counts[Queue::Samples as usize],
            waits: self.sample_blocks.counts[Queue::Waits as usize],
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
        if self.blocks.referenced.unnamed() > self.unnamed {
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
