//! Who last wrote to each pipe or socket, unlocked each file, or ended each process.
//!
//! A writer cannot know whether someone waits, so it only leaves a stamp. A thread that has waited long looks for one.
//! Keys share slots and writers take no lock, so a stamp has its key and a checksum, and may be lost but is never mixed.

use std::sync::atomic::Ordering::Relaxed;

use fdr_format::extension::{Frame, WakeKind};

use super::{LibcCall, Owner, Ring, Word, join, mix, split, store_all};

const SLOTS: usize = 8192;
const SLOT_WORDS: usize = 8;
/// After the slots, and one more for [`Stamps::seccomp_filters`].
const LISTENERS: usize = (SLOTS + 1) * SLOT_WORDS;
const LISTENER_WORDS: usize = 4096;
pub(super) const WORDS: usize = LISTENERS + LISTENER_WORDS;

/// A call that may have ended a wait for `key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The object.
    pub key: u64,
    /// When the call began.
    pub tick: u64,
    /// The thread that made it.
    pub owner: Owner,
    /// Its caller.
    pub frame: Frame,
    /// The function.
    pub call: LibcCall,
    /// What it did.
    pub kind: WakeKind,
    /// The first and the last byte of a file that it unlocked, each at most `u32::MAX`.
    pub bytes: (u32, u32),
}

/// The region of stamps.
#[derive(Clone, Copy)]
pub struct Stamps<'a>(&'a [Word; WORDS]);

impl<'a> Ring<'a> {
    /// `None` unless the recording has room for waits.
    #[inline(always)]
    pub fn stamps(&self) -> Option<Stamps<'a>> {
        self.stamps.first_chunk().map(Stamps)
    }
}

impl<'a> Stamps<'a> {
    #[inline(always)]
    fn slot(self, key: u64) -> &'a [Word] {
        // Only the top bits of the product depend on all of the key, and a descriptor's keys differ at the top.
        let index = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize;
        &self.0[index * SLOT_WORDS..][..SLOT_WORDS]
    }

    /// Whether `key` has a stamp from the `ticks` before `now`.
    #[inline(always)]
    pub fn is_fresh(self, key: u64, now: u64, ticks: u64) -> bool {
        let slot = self.slot(key);
        slot[0].load(Relaxed) == key && now.wrapping_sub(slot[1].load(Relaxed)) < ticks
    }

    /// Replaces whatever is in the stamp's slot. The system call that follows publishes it.
    #[inline]
    pub fn put(self, stamp: &Stamp) {
        let words = [
            stamp.key,
            stamp.tick,
            join(stamp.owner.pid, stamp.owner.tid),
            stamp.owner.incarnation,
            u64::from_le_bytes(stamp.frame.to_bytes()),
            join(stamp.call as u32, stamp.kind as u32),
            join(stamp.bytes.0, stamp.bytes.1),
        ];
        let slot = self.slot(stamp.key);
        store_all(slot, words);
        slot[7].store(words.into_iter().fold(0, mix), Relaxed);
    }

    /// The last stamp of `key`, unless it has been lost.
    pub fn get(self, key: u64) -> Option<Stamp> {
        let slot = self.slot(key);
        let words: [u64; 7] = std::array::from_fn(|index| slot[index].load(Relaxed));
        let [found, tick, thread, incarnation, frame, what, bytes] = words;
        if found != key || slot[7].load(Relaxed) != words.into_iter().fold(0, mix) {
            return None;
        }
        let ((pid, tid), (call, kind)) = (split(thread), split(what));
        Some(Stamp {
            key,
            tick,
            owner: Owner {
                pid,
                tid,
                incarnation,
            },
            frame: Frame::from_bytes(frame.to_le_bytes()),
            call: LibcCall::from_code(call.try_into().ok()?)?,
            kind: *WakeKind::ALL.get(kind as usize)?,
            bytes: split(bytes),
        })
    }

    /// A word and its bit. Ends share bits, and none is ever cleared, which at worst makes a writer stamp in vain.
    #[inline(always)]
    fn listener(self, end: u64) -> (&'a Word, u64) {
        (
            &self.0[LISTENERS + (end >> 6) as usize % LISTENER_WORDS],
            1 << (end % 64),
        )
    }

    /// Notes that a recorded process has this `end` of a connection, which must be a hash.
    pub fn listen(self, end: u64) {
        let (word, bit) = self.listener(end);
        word.fetch_or(bit, Relaxed);
    }

    /// False if no recorded process has had this `end`.
    #[inline(always)]
    pub fn may_listen(self, end: u64) -> bool {
        let (word, bit) = self.listener(end);
        word.load(Relaxed) & bit != 0
    }

    /// How many seccomp filters the ring's creator had. A process with more is in a sandbox of the program's own.
    pub fn seccomp_filters(self) -> u64 {
        self.0[SLOTS * SLOT_WORDS].load(Relaxed)
    }

    pub(crate) fn set_seccomp_filters(self, count: u64) {
        self.0[SLOTS * SLOT_WORDS].store(count, Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_only_at_the_top_have_their_own_slots() {
        let words: Vec<_> = (0..WORDS).map(|_| Word::new(0)).collect();
        let stamps = Stamps(words.first_chunk().unwrap());
        let slots = (1..=5).map(|event: u64| stamps.slot(0x1234_5678 | event << 53).as_ptr());
        assert_eq!(slots.collect::<std::collections::HashSet<_>>().len(), 5);
    }
}
