//! The ring of stack samples, which all threads and processes share.
//!
//! A writer reserves its words with one addition, and so overwrites the oldest. It may then stall for
//! a whole lap and write over newer samples, which no flag of theirs could show. So each sample has
//! its position in its first word, and a checksum by which a reader knows that it is whole.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{Owner, Ring, Word, acquire, join, split};

/// The words before the samples. Those that each sample changes have a cache line of their own.
pub(super) const CONTROL_WORDS: usize = 16;
const HEAD: usize = 0;
const FINISHED: usize = 1;
const DROPPED: usize = 2;
const DRAINED: usize = 3;
const WATERMARK: usize = 4;
const OWN_SAMPLERS: usize = 5;
const DROPPED_FOR_RULE: usize = 6;
/// Only in the region of waits.
pub(super) const MIN_WAIT_TICKS: usize = 10;
pub(super) const NEWEST_CODE: usize = 8;
pub(super) const NEWEST_CLASS: usize = 9;

/// The words of a sample before its frames.
pub const SAMPLE_HEADER_WORDS: usize = 8;
const LENGTH_BITS: u32 = 16;
const CUT: u32 = 1 << 16;
/// The thread's name follows the frames.
const NAMED: u32 = 1 << 17;

/// All of a sample but its frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleHeader {
    /// Its thread.
    pub owner: Owner,
    /// When it was taken.
    pub tick: u64,
    /// How many times it counts.
    pub weight: u64,
    /// The nanoseconds of a period, or the bytes of an allocation.
    pub value: u64,
    /// The code of a `SampleKind`.
    pub kind: u16,
    /// Whether its outer frames are missing.
    pub cut: bool,
    /// The id of a label, or 0.
    pub class: u16,
    /// For a thread that has no slot. Zeros follow the name.
    pub thread_name: Option<[u8; 16]>,
}

impl SampleHeader {
    /// A thread's name takes the room of so many frames.
    pub const NAME_WORDS: usize = 2;
}

/// Mixes one more word into a checksum. For each `sum`, no two words give the same result.
#[inline(always)]
pub fn mix(sum: u64, word: u64) -> u64 {
    (sum ^ word)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(29)
}

/// The region of samples. Positions count words from the start of the recording.
#[derive(Clone, Copy)]
pub struct SampleRing<'a> {
    pub(super) control: &'a [Word],
    words: &'a [Word],
}

/// A sample that is being written.
pub struct Reservation<'a> {
    ring: SampleRing<'a>,
    stamp: u64,
    first: usize,
    next: usize,
    sum: u64,
}

impl<'a> Ring<'a> {
    /// `None` in a ring from before there were samples.
    #[inline]
    pub fn samples(&self) -> Option<SampleRing<'a>> {
        SampleRing::over(self.samples)
    }

    /// While there is a stream, waits until it has taken all but half a ring of samples.
    #[inline]
    pub fn wait_for_sample_room(&self, samples: &SampleRing) {
        let is_behind = || {
            let drained = acquire(&samples.control[DRAINED]);
            samples.end().saturating_sub(drained) > samples.words.len() as u64 / 2
        };
        if self.is_streamed() && is_behind() {
            self.wait_for_stream(is_behind);
        }
    }
}

impl<'a> SampleRing<'a> {
    #[inline(always)]
    pub(super) fn over(region: &'a [Word]) -> Option<Self> {
        let (control, words) = region.split_at_checked(CONTROL_WORDS)?;
        (words.len() > SAMPLE_HEADER_WORDS).then_some(Self { control, words })
    }

    /// In words.
    pub fn capacity(&self) -> usize {
        self.words.len()
    }

    /// The most frames that one sample can have.
    pub fn max_frames(&self) -> usize {
        self.words.len().min((1 << LENGTH_BITS) - 1) - SAMPLE_HEADER_WORDS
    }

    /// Takes room for a sample of so many `frames`, at most [`Self::max_frames`].
    #[inline]
    pub fn reserve(self, frames: usize) -> Reservation<'a> {
        let length = (SAMPLE_HEADER_WORDS + frames) as u64;
        let position = self.control[HEAD].fetch_add(length, Relaxed);
        let (stamp, first) = (position << LENGTH_BITS | length, self.index(position));
        Reservation {
            ring: self,
            stamp,
            first,
            next: self.after(first),
            sum: stamp,
        }
    }

    /// Writes a whole sample. Its frames and its thread's name must not exceed [`Self::max_frames`].
    pub fn add(self, header: &SampleHeader, frames: impl ExactSizeIterator<Item = u64>) {
        let name = header
            .thread_name
            .as_ref()
            .map_or(&[][..], |it| it.as_chunks().0);
        let mut sample = self.reserve(frames.len() + name.len());
        let name = name.iter().copied().map(u64::from_le_bytes);
        frames.chain(name).for_each(|word| sample.push(word));
        sample.finish(header);
    }

    fn index(&self, position: u64) -> usize {
        (position % self.words.len() as u64) as usize
    }

    #[inline(always)]
    fn after(&self, index: usize) -> usize {
        if index + 1 < self.words.len() {
            index + 1
        } else {
            0
        }
    }

    /// Counts samples that could not be taken.
    pub fn count_dropped(&self, samples: u64) {
        self.control[DROPPED].fetch_add(samples, Relaxed);
    }

    /// Samples that could not be taken.
    pub fn dropped(&self) -> u64 {
        self.control[DROPPED].load(Relaxed)
    }

    /// How many samples were ever finished. They all lie before an [`Self::end`] that is read later.
    pub fn finished(&self) -> u64 {
        acquire(&self.control[FINISHED])
    }

    /// The position of the next sample.
    pub fn end(&self) -> u64 {
        self.control[HEAD].load(Relaxed)
    }

    /// Says that the stream has everything before `position`.
    pub(crate) fn set_drained(&self, position: u64) {
        self.control[DRAINED].store(position, Release);
    }

    /// Says that the supervisor has written all samples up to `tick`, or that it takes none.
    pub fn set_watermark(&self, tick: Option<u64>) {
        self.control[WATERMARK].store(tick.unwrap_or(0), Release);
    }

    /// The tick up to which the supervisor has written all samples, if it takes any.
    pub fn watermark(&self) -> Option<u64> {
        Some(acquire(&self.control[WATERMARK])).filter(|&tick| tick != 0)
    }

    /// Says that a program has started or stopped sampling its own CPU time.
    pub fn note_own_sampler(&self, is_on: bool) {
        let change = |count: u64| count.checked_add_signed(if is_on { 1 } else { -1 });
        let _ = self.control[OWN_SAMPLERS].fetch_update(Relaxed, Relaxed, change);
    }

    /// Whether a program samples its own CPU time, which the supervisor's samples would then count twice.
    pub fn has_own_sampler(&self) -> bool {
        self.control[OWN_SAMPLERS].load(Relaxed) != 0
    }

    /// Like [`Self::count_dropped`], for samples that only a rule has asked for.
    pub fn count_dropped_for_rule(&self, samples: u64) {
        self.control[DROPPED_FOR_RULE].fetch_add(samples, Relaxed);
        self.count_dropped(samples);
    }

    /// Says that only a rule has asked for any of the records. Do not count some for a rule afterwards.
    pub fn set_all_for_rule(&self) {
        self.control[DROPPED_FOR_RULE].store(u64::MAX, Relaxed);
    }

    /// How many of the dropped samples only a rule had asked for.
    pub fn dropped_for_rule(&self) -> u64 {
        self.control[DROPPED_FOR_RULE].load(Relaxed)
    }

    /// Adds the whole samples that start in `range` to `into`, oldest first, until it holds
    /// `max_words`. It stops at an unfinished one from `settled` on. Returns where to go on.
    pub fn copy(
        &self,
        range: std::ops::Range<u64>,
        settled: u64,
        max_words: usize,
        into: &mut SampleCopies,
    ) -> u64 {
        let oldest = range.end.saturating_sub(self.words.len() as u64);
        // After a jump, the position may be in the middle of a sample.
        let mut is_lost = range.start < oldest;
        let mut position = range.start.max(oldest);
        while position < range.end && into.0.len() < max_words {
            match self.copy_one(position, &mut into.0) {
                Some(length) => (position, is_lost) = (position.saturating_add(length), false),
                None if is_lost || position < settled => (position, is_lost) = (position + 1, true),
                None => break,
            }
        }
        position
    }

    fn copy_one(&self, position: u64, into: &mut Vec<u64>) -> Option<u64> {
        let first = self.index(position);
        let stamp = acquire(&self.words[first]);
        let length = stamp ^ position << LENGTH_BITS;
        let frames = length.checked_sub(SAMPLE_HEADER_WORDS as u64)?;
        if frames > self.max_frames() as u64 {
            return None;
        }
        let start = into.len();
        into.push(length);
        let words = self.words[first + 1..].iter().chain(self.words);
        into.extend(words.take(length as usize - 1).map(|w| w.load(Relaxed)));
        let (&sum, body) = into[start + 1..].split_last()?;
        if body.iter().copied().fold(stamp, mix) == sum {
            Some(length)
        } else {
            into.truncate(start);
            None
        }
    }
}

impl Reservation<'_> {
    /// Adds the next frame, from the innermost on.
    #[inline(always)]
    pub fn push(&mut self, word: u64) {
        self.ring.words[self.next].store(word, Relaxed);
        self.next = self.ring.after(self.next);
        self.sum = mix(self.sum, word);
    }

    /// Publishes the sample, which must have all of its frames.
    #[inline]
    pub fn finish(mut self, header: &SampleHeader) {
        let flags = if header.cut { CUT } else { 0 } | header.thread_name.map_or(0, |_| NAMED);
        for word in [
            join(header.owner.pid, header.owner.tid),
            header.owner.incarnation,
            header.tick,
            header.weight,
            header.value,
            join(u32::from(header.kind) | flags, header.class.into()),
        ] {
            self.push(word);
        }
        self.push(self.sum);
        self.ring.words[self.first].store(self.stamp, Release);
        self.ring.control[FINISHED].fetch_add(1, Release);
    }
}

/// Whole samples, side by side as in the ring, but each starting with its bare length.
#[derive(Default)]
pub struct SampleCopies(Vec<u64>);

impl SampleCopies {
    /// Removes all, and keeps the memory.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Removes those that `is_wanted` refuses.
    pub fn retain(&mut self, is_wanted: impl Fn(&SampleHeader) -> bool) {
        let wanted: Vec<bool> = self.iter().map(|(header, _)| is_wanted(&header)).collect();
        let (mut from, mut to) = (0, 0);
        for is_wanted in wanted {
            let end = from + self.0[from] as usize;
            if is_wanted {
                self.0.copy_within(from..end, to);
                to += end - from;
            }
            from = end;
        }
        self.0.truncate(to);
    }

    /// Each sample's header and frames, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (SampleHeader, &[u64])> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let sample = rest.split_off(..*rest.first()? as usize)?;
            let (frames, &[thread, incarnation, tick, weight, value, kinds, _]) =
                sample[1..].split_last_chunk()?;
            let ((pid, tid), (kind, class)) = (split(thread), split(kinds));
            let named = frames.split_last_chunk().filter(|_| kind & NAMED != 0);
            let name =
                |&[low, high]: &[u64; 2]| (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
            let header = SampleHeader {
                owner: Owner {
                    incarnation,
                    pid,
                    tid,
                },
                tick,
                weight,
                value,
                kind: kind as u16,
                cut: kind & CUT != 0,
                class: class as u16,
                thread_name: named.map(|(_, words)| name(words)),
            };
            Some((header, named.map_or(frames, |(frames, _)| frames)))
        })
    }

    /// The samples of the threads that `is_wanted` picks.
    pub fn owned_by(
        &self,
        is_wanted: impl Fn(Owner) -> bool,
    ) -> impl Iterator<Item = (SampleHeader, &[u64])> {
        self.iter()
            .filter(move |(header, _)| is_wanted(header.owner))
    }
}

#[cfg(test)]
#[path = "samples_tests.rs"]
mod tests;
