//! Waits and wake-ups. They are stacks with a few more fields, in a [`SampleRing`] of their own, so that a
//! service's many idle waits do not push its samples out.

use std::sync::atomic::Ordering::Relaxed;

use fdr_format::Extension;
use fdr_format::extension::{Frames, Wait, WakeKind};

use super::samples::MIN_WAIT_TICKS;
use super::{LibcCall, Owner, Ring, SampleHeader, SampleRing, join, pack, split};

/// A longer path loses its beginning.
pub const MAX_TARGET_BYTES: usize = 256;
/// The mutex, the holder, and the target's length.
const TRAILER_WORDS: usize = 3;

const TIMED_OUT: u16 = 1;
const UNFINISHED: u16 = 2;
/// A wake-up has this plus its kind.
const WAKE: u16 = 1 << 8;

/// How a wait ended, or that the record is a wake-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A wait that returned.
    Returned,
    /// A wait that its time limit or a signal ended.
    TimedOut,
    /// A wait that goes on.
    Unfinished,
    /// A wake-up, at the record's end tick.
    Wake(WakeKind),
}

/// All of a wait or a wake-up but its frames. The fields mean what those of a [`Wait`] do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`Wait` describes them")]
pub struct WaitRecord<'a> {
    pub owner: Owner,
    pub call: LibcCall,
    pub outcome: Outcome,
    pub start_tick: u64,
    pub end_tick: u64,
    pub object: u64,
    pub mutex: u64,
    pub holder: Option<(u32, u32)>,
    pub target: &'a [u8],
    pub cut: bool,
}

/// The region of waits and wake-ups.
#[derive(Clone, Copy)]
pub struct WaitRing<'a>(SampleRing<'a>);

impl<'a> Ring<'a> {
    /// `None` unless the recording has room for waits.
    #[inline]
    pub fn waits(&self) -> Option<WaitRing<'a>> {
        SampleRing::over(self.waits).map(WaitRing)
    }
}

impl<'a> WaitRing<'a> {
    /// The queue that holds the records, for its positions, its counts and a stream's waits.
    #[inline]
    pub fn queue(self) -> SampleRing<'a> {
        self.0
    }

    /// Shorter waits are not recorded. None is while this is `u64::MAX`.
    #[inline]
    pub fn min_ticks(self) -> u64 {
        self.0.control[MIN_WAIT_TICKS].load(Relaxed)
    }

    /// Sets [`Self::min_ticks`] for every process.
    pub fn set_min_ticks(self, ticks: u64) {
        self.0.control[MIN_WAIT_TICKS].store(ticks, Relaxed);
    }

    /// Adds a record with its `frames`, innermost first. It is async-signal-safe.
    pub fn add(self, record: &WaitRecord, frames: &[u64]) {
        let target = &record.target[record.target.len().saturating_sub(MAX_TARGET_BYTES)..];
        let words = frames.len() + target.len().div_ceil(8) + TRAILER_WORDS;
        if words > self.0.max_frames() {
            return self.0.count_dropped(1);
        }
        let (pid, tid) = record.holder.unwrap_or_default();
        let trailer = [record.mutex, join(pid, tid), target.len() as u64];
        let mut reserved = self.0.reserve(words);
        (frames.iter().copied().chain(pack(target)).chain(trailer))
            .for_each(|it| reserved.push(it));
        reserved.finish(&SampleHeader {
            owner: record.owner,
            tick: record.end_tick,
            weight: record.start_tick,
            value: record.object,
            kind: record.call as u16,
            cut: record.cut,
            class: match record.outcome {
                Outcome::Returned => 0,
                Outcome::TimedOut => TIMED_OUT,
                Outcome::Unfinished => UNFINISHED,
                Outcome::Wake(kind) => WAKE + kind as u16,
            },
            thread_name: None,
        });
    }
}

impl<'a> WaitRecord<'a> {
    /// The words of a copied record that are frames.
    pub(crate) fn frames_of(words: &[u64]) -> &[u64] {
        let Some((rest, &[_, _, length])) = words.split_last_chunk() else {
            return &[];
        };
        &rest[..rest.len().saturating_sub(length.div_ceil(8) as usize)]
    }

    /// The inverse of [`WaitRing::add`], from a copy's header and the bytes of its other words.
    pub(crate) fn decode(
        header: &SampleHeader,
        words: &'a [[u8; 8]],
    ) -> Option<(Self, Frames<'a>)> {
        let (rest, trailer) = words.split_last_chunk::<TRAILER_WORDS>()?;
        let [mutex, holder, length] = trailer.map(u64::from_le_bytes);
        let length = usize::try_from(length).ok()?;
        let (frames, target) = rest.split_at(rest.len().checked_sub(length.div_ceil(8))?);
        let record = Self {
            owner: header.owner,
            call: LibcCall::from_code(header.kind)?,
            outcome: match header.class {
                0 => Outcome::Returned,
                TIMED_OUT => Outcome::TimedOut,
                UNFINISHED => Outcome::Unfinished,
                code => Outcome::Wake(*WakeKind::ALL.get(usize::from(code.checked_sub(WAKE)?))?),
            },
            start_tick: header.weight,
            end_tick: header.tick,
            object: header.value,
            mutex,
            holder: (holder != 0).then(|| split(holder)),
            target: &target.as_flattened()[..length],
            cut: header.cut,
        };
        Some((record, Frames::new(frames)))
    }

    /// As a log has it.
    pub(crate) fn to_extension(self, frames: Frames<'a>) -> Extension<'a> {
        let (
            Owner {
                pid,
                tid,
                incarnation,
            },
            call,
        ) = (self.owner, self.call.name().as_bytes());
        if let Outcome::Wake(kind) = self.outcome {
            let mut wake = fdr_format::extension::Wake::default();
            (wake.pid, wake.tid, wake.incarnation) = (pid, tid, incarnation);
            (wake.tick, wake.kind, wake.object) = (self.end_tick, kind, self.object);
            (wake.call, wake.frames, wake.cut) = (call, frames, self.cut);
            return Extension::Wake(wake);
        }
        let mut wait = Wait::default();
        (wait.pid, wait.tid, wait.incarnation) = (pid, tid, incarnation);
        (wait.start_tick, wait.end_tick) = (self.start_tick, self.end_tick);
        (wait.kind, wait.call, wait.target) = (self.call.kind(), call, self.target);
        (wait.object, wait.mutex, wait.holder) = (self.object, self.mutex, self.holder);
        wait.unfinished = self.outcome == Outcome::Unfinished;
        wait.timed_out = self.outcome == Outcome::TimedOut;
        (wait.frames, wait.cut) = (frames, self.cut);
        Extension::Wait(wait)
    }
}
