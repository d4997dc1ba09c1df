//! Turns samples, waits and wake-ups into side blocks, with the modules and the names that they use.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use fdr_format::extension::{Frame, Frames, Sample, SampleKind, SideKind};
use fdr_format::{Extension, SideWriter};

use super::Resolver;
use super::later_slots::LaterSlots;
use super::open_waits::OpenWaits;
use super::tables::{Tables, preamble};
use crate::calibration::Calibration;
use crate::ring::{
    Labels, MAX_TEXT_BYTES, Owner, Ring, SampleCopies, SampleHeader, SampleRing, WaitRecord,
    WaitRing,
};

/// A sample with more bytes starts a block, so that no block exceeds the log's capacity.
const LARGE_SAMPLE_BYTES: usize = 4 << 10;
/// Frames that came by lately need no second look.
const RECENT_FRAMES: usize = 1 << 12;
/// Beyond this, a long stream names its threads again.
const MAX_THREADS: usize = 1 << 16;

/// The two queues of stacks in a ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    Samples,
    Waits,
}

impl Queue {
    pub const ALL: [Self; 2] = [Self::Samples, Self::Waits];

    pub fn of<'a>(self, ring: &Ring<'a>) -> Option<SampleRing<'a>> {
        match self {
            Self::Samples => ring.samples(),
            Self::Waits => ring.waits().map(WaitRing::queue),
        }
    }

    fn frames(self, words: &[u64]) -> &[u64] {
        match self {
            Self::Samples => words,
            Self::Waits => WaitRecord::frames_of(words),
        }
    }
}

/// Refuses the samples from before `tick` that only a rule has asked for.
pub fn filter_since(ring: &Ring, tick: u64) -> impl Fn(&SampleHeader) -> bool + use<> {
    let is_asked_for =
        ring.settings().sampling.is_some() || ring.samples().is_some_and(|it| it.has_own_sampler());
    move |sample| match SampleKind::from_code(sample.kind) {
        Some(kind) if kind.is_fault() || kind == SampleKind::Cpu && !is_asked_for => {
            sample.tick >= tick
        }
        _ => true,
    }
}

/// The samples, waits and wake-ups of one log.
pub struct SampleBlocks<'a> {
    ring: Ring<'a>,
    resolver: &'a dyn Resolver,
    classes: HashMap<u16, Vec<u8>>,
    recent: Vec<u64>,
    modules: HashSet<u16>,
    functions: HashSet<Frame>,
    /// The last names of the threads that have no slot.
    threads: HashMap<Owner, [u8; 16]>,
    /// How many records of each [`Queue`] have been written.
    pub counts: [u64; 2],
}

impl<'a> SampleBlocks<'a> {
    pub fn new(ring: Ring<'a>, resolver: &'a dyn Resolver) -> Self {
        Self {
            ring,
            resolver,
            classes: HashMap::new(),
            recent: vec![0; RECENT_FRAMES],
            modules: HashSet::new(),
            functions: HashSet::new(),
            threads: HashMap::new(),
            counts: [0; 2],
        }
    }

    /// The threads that only their samples have told of so far.
    pub fn threads_without_slots(&self) -> impl Iterator<Item = Owner> {
        self.threads.keys().copied()
    }

    /// Writes the names that the log lacks, and then the samples.
    ///
    /// The blocks belong to no real thread, since `llvm-xray` misorders one that has many. `tick` must
    /// be the log's first, for the reason that thread names have it.
    pub fn write(
        &mut self,
        (queue, copies): (Queue, &SampleCopies),
        (clock, tick): (&Calibration, u64),
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut tables = Tables::new(out, clock, Owner::default(), tick);
        let slots = LaterSlots::of(&self.ring, copies);
        let headers = copies.iter().map(|(header, _)| slots.apply(header));
        let has_named_threads = self.name_threads(headers, &mut tables)?;
        let words = copies.iter().flat_map(|(_, words)| queue.frames(words));
        if self.name_frames(words.copied(), &mut tables)? || has_named_threads {
            tables.finish()?;
        }
        let mut writer = SideWriter::new(&preamble(clock, Owner::default(), tick));
        let (mut blocks, mut frames) = (Vec::new(), Vec::new());
        for (header, words) in copies.iter() {
            frames.clear();
            frames.extend(words.iter().map(|word| word.to_le_bytes()));
            let record = match queue {
                Queue::Samples => self.sample(&slots.apply(header), &frames),
                Queue::Waits => WaitRecord::decode(&header, &frames)
                    .map(|(wait, frames)| wait.to_extension(frames)),
            };
            let Some(record) = record else { continue };
            let class_bytes = match record {
                Extension::Sample(sample) => sample.class.len(),
                _ => 0,
            };
            if size_of_val(words) + class_bytes > LARGE_SAMPLE_BYTES {
                writer.finish(&mut blocks);
            }
            writer.add(&record, &mut blocks);
            self.counts[queue as usize] += 1;
            if !blocks.is_empty() {
                out.write_all(&blocks)?;
                blocks.clear();
            }
        }
        writer.finish(&mut blocks);
        out.write_all(&blocks)
    }

    /// Like [`Self::write`], for the waits that are in no queue yet.
    pub(super) fn write_open(
        &mut self,
        waits: &OpenWaits,
        (clock, tick): (&Calibration, u64),
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut tables = Tables::new(out, clock, Owner::default(), tick);
        let frames = waits.0.iter().flat_map(|it| &it.frames);
        let words = frames.map(|it| u64::from_le_bytes(it.to_bytes()));
        if self.name_frames(words, &mut tables)? {
            tables.finish()?;
        }
        let mut writer = SideWriter::new(&preamble(clock, Owner::default(), tick));
        let mut blocks = Vec::new();
        for wait in &waits.0 {
            if size_of_val(&wait.frames[..]) + wait.target.len() > LARGE_SAMPLE_BYTES / 2 {
                writer.finish(&mut blocks);
            }
            wait.with_extension(|record| writer.add(record, &mut blocks));
        }
        writer.finish(&mut blocks);
        out.write_all(&blocks)
    }

    fn sample<'s>(
        &'s mut self,
        header: &SampleHeader,
        frames: &'s [[u8; 8]],
    ) -> Option<Extension<'s>> {
        let class = self.classes.entry(header.class).or_insert_with(|| {
            let [name] = (self.ring.label_texts(Labels::Classes, header.class)).unwrap_or_default();
            name
        });
        let mut sample = Sample::default();
        (sample.pid, sample.tid) = (header.owner.pid, header.owner.tid);
        (sample.incarnation, sample.tick) = (header.owner.incarnation, header.tick);
        (sample.kind, sample.cut) = (SampleKind::from_code(header.kind)?, header.cut);
        (sample.weight, sample.value) = (header.weight, header.value);
        (sample.class, sample.frames) = (class, Frames::new(frames));
        Some(Extension::Sample(sample))
    }

    /// Adds the names that samples carry, and says whether any was new.
    fn name_threads(
        &mut self,
        headers: impl Iterator<Item = SampleHeader>,
        tables: &mut Tables,
    ) -> io::Result<bool> {
        let mut is_any_new = false;
        if self.threads.len() > MAX_THREADS {
            self.threads.clear();
        }
        for header in headers {
            if let Some(name) = header.thread_name
                && self.threads.insert(header.owner, name) != Some(name)
            {
                is_any_new = true;
                tables.add(&Extension::ThreadName {
                    pid: header.owner.pid,
                    tid: header.owner.tid,
                    incarnation: header.owner.incarnation,
                    name: name.split(|&byte| byte == 0).next().unwrap_or_default(),
                })?;
            }
        }
        Ok(is_any_new)
    }

    /// Adds the names that the log lacks, and says whether there were any.
    fn name_frames(
        &mut self,
        words: impl Iterator<Item = u64>,
        tables: &mut Tables,
    ) -> io::Result<bool> {
        let known = self.modules.len() + self.functions.len();
        for word in words {
            let recent = &mut self.recent[(word ^ word >> 12) as usize % RECENT_FRAMES];
            if std::mem::replace(recent, word) == word {
                continue;
            }
            let frame = Frame::from_bytes(word.to_le_bytes());
            let id = frame.module();
            if id != 0
                && self.modules.insert(id)
                && let Some([path, build_id]) = &self.ring.label_texts(Labels::Code, id)
            {
                tables.add(&Extension::Module { id, build_id, path })?;
            }
            let function = self.resolver.code(frame);
            if let Some(function) = function.filter(|it| self.functions.insert(it.start)) {
                tables.add(&Extension::CodeName {
                    start: function.start,
                    size: function.size,
                    name: &function.name.as_bytes()[..function.name.len().min(MAX_TEXT_BYTES)],
                })?;
            }
        }
        Ok(self.modules.len() + self.functions.len() > known)
    }
}

/// How many records each [`Queue`] has finished and dropped, at one moment.
#[derive(Clone, Copy, Default)]
pub struct SampleCounts([QueueCounts; 2]);

#[derive(Clone, Copy, Default)]
struct QueueCounts {
    finished: u64,
    dropped: u64,
    /// Only a rule had asked for the dropped ones.
    are_for_rule: bool,
}

impl SampleCounts {
    /// Take it before the records are copied, so that none too new for the log is taken for lost.
    pub fn take(ring: &Ring) -> Self {
        Self(Queue::ALL.map(|queue| {
            queue.of(ring).map_or_else(QueueCounts::default, |it| {
                let (finished, dropped) = (it.finished(), it.dropped());
                let are_for_rule = dropped > 0 && it.dropped_for_rule() >= dropped;
                QueueCounts {
                    finished,
                    dropped,
                    are_for_rule,
                }
            })
        }))
    }

    /// How many samples a log with `in_log` of them lacks.
    pub fn lost(&self, in_log: u64) -> u64 {
        let QueueCounts {
            finished, dropped, ..
        } = self.0[Queue::Samples as usize];
        finished.saturating_sub(in_log).saturating_add(dropped)
    }

    /// Says in the log's tables what it lacks.
    pub fn add_losses(&self, in_log: [u64; 2], tables: &mut Tables) -> io::Result<()> {
        let kinds = [SideKind::Sample, SideKind::Wait].into_iter().zip(in_log);
        for ((kind, in_log), counts) in kinds.zip(self.0) {
            let (overwritten, dropped) = (counts.finished.saturating_sub(in_log), counts.dropped);
            if counts.are_for_rule {
                tables.add(&Extension::DroppedForRule { kind })?;
            }
            if overwritten > 0 || dropped > 0 {
                tables.add(&Extension::Lost {
                    kind,
                    overwritten,
                    dropped,
                })?;
            }
        }
        Ok(())
    }
}
