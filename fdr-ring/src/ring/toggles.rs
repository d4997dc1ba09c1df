//! The toggles region: when functions went off and on, and the mailbox for `fdr ctl`.
//!
//! One supervisor at a time writes the changes.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::flags::FunctionFlags;
use super::{Ring, Word, acquire, fence, join, pack, split, store_all};

/// The words of the header.
#[derive(Clone, Copy)]
pub enum Field {
    /// A call that began before this tick triggers nothing.
    RulesFrom = 2,
    /// Raised after each change of the flags that sleds have to follow.
    Version = 16,
    /// How many changes have ever been logged.
    Changes = 17,
    /// The tick of the first change.
    FirstChange = 18,
    /// The latest tick of a change that has been overwritten.
    LastEvicted = 19,
    /// 1 while a function is on again, but some process is yet to be patched, so its change is not logged yet.
    Settling = 20,
    /// How many requests have been put in the mailbox.
    Requests = 21,
    /// How many of them have been answered. It is a futex word.
    Responses = 22,
    /// The tick until which a supervisor may be writing to the programs' code, or 0.
    PatchLease = 23,
}

/// The places in the history. Readers get one fewer, since the next place may be half written.
pub const MAX_CHANGES: u64 = 4096;
/// The room for a request, and for a response.
pub const MAX_MESSAGE_BYTES: usize = (MESSAGE_WORDS - 1) * 8;
const REQUEST: usize = 160;
const MESSAGE_WORDS: usize = 1024;
const HISTORY: usize = 6304;
/// The region's size.
pub const WORDS: usize = HISTORY + MAX_CHANGES as usize * 3;

/// Why a function is off. It is on only if no reason holds it off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// By `fdr ctl only` or `skip`.
    Request = 1,
    /// By `fdr ctl pause`, or from a paused start.
    Pause = 2,
    /// For the overhead budget.
    Budget = 3,
}

impl Reason {
    /// Its bit in a function's flags. A pause is for all functions, and has none.
    pub fn bit(self) -> u16 {
        match self {
            Self::Request => FunctionFlags::REQUEST,
            Self::Pause => 0,
            Self::Budget => FunctionFlags::BUDGET,
        }
    }
}

/// Some functions with consecutive ids went off or on.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// 0 stands for every function.
    pub first_id: u32,
    /// How many functions.
    pub count: u32,
    /// The number of a [`Reason`].
    pub reason: u32,
    /// Whether they went on.
    pub is_on: bool,
    /// When.
    pub tick: u64,
}

/// The two texts of the mailbox.
#[derive(Clone, Copy)]
pub enum Message {
    /// From `fdr ctl`.
    Request,
    /// From the supervisor.
    Response,
}

/// The region.
#[derive(Clone, Copy)]
pub struct Toggles<'a>(&'a [Word; WORDS]);

impl<'a> Ring<'a> {
    /// `None` in a ring that has no such region.
    pub fn toggles(&self) -> Option<Toggles<'a>> {
        self.toggles.first_chunk().map(Toggles)
    }
}

impl<'a> Toggles<'a> {
    /// A field's word, for other atomic operations or as a futex.
    pub fn word(self, field: Field) -> &'a Word {
        &self.0[field as usize]
    }

    /// Loads a field, with acquire ordering.
    pub fn get(self, field: Field) -> u64 {
        acquire(self.word(field))
    }

    /// Stores a field, sequentially consistent.
    pub fn set(self, field: Field, value: u64) {
        self.word(field).store(value, SeqCst);
    }

    fn change_words(self, position: u64) -> &'a [Word] {
        &self.0[HISTORY + (position % MAX_CHANGES) as usize * 3..][..3]
    }

    /// The change that the next [`Self::add_change`] evicts.
    pub fn next_to_evict(self) -> Option<Change> {
        let next = self.get(Field::Changes).wrapping_add(1);
        (next >= MAX_CHANGES).then(|| self.change(next))
    }

    /// Logs a change. Once the history is full, this evicts the oldest.
    pub fn add_change(self, change: Change) {
        let position = self.get(Field::Changes);
        if position == 0 {
            self.set(Field::FirstChange, change.tick);
        }
        fence(Release);
        let words = [
            join(change.first_id, change.count),
            join(change.reason, change.is_on.into()),
            change.tick,
        ];
        store_all(self.change_words(position), words);
        let next = position.wrapping_add(1);
        if next >= MAX_CHANGES {
            self.word(Field::LastEvicted)
                .fetch_max(self.change(next).tick, Release);
        }
        self.set(Field::Changes, next);
    }

    /// The change at a position, or a later one that has evicted it.
    pub fn change(self, position: u64) -> Change {
        let words = self.change_words(position);
        let (first_id, count) = split(acquire(&words[0]));
        let (reason, is_on) = split(acquire(&words[1]));
        Change {
            first_id,
            count,
            reason,
            is_on: is_on != 0,
            tick: acquire(&words[2]),
        }
    }

    fn message_words(self, message: Message) -> &'a [Word] {
        &self.0[REQUEST + message as usize * MESSAGE_WORDS..][..MESSAGE_WORDS]
    }

    /// A longer text than [`MAX_MESSAGE_BYTES`] is cut.
    pub fn write(self, message: Message, text: &str) {
        let bytes = &text.as_bytes()[..text.floor_char_boundary(MAX_MESSAGE_BYTES)];
        let words = [bytes.len() as u64].into_iter().chain(pack(bytes));
        store_all(self.message_words(message), words);
    }

    /// The text that was last written.
    pub fn read(self, message: Message) -> String {
        let words = self.message_words(message);
        let bytes = words[1..]
            .iter()
            .flat_map(|word| word.load(Relaxed).to_le_bytes());
        let bytes: Vec<u8> = bytes.take(words[0].load(Relaxed) as usize).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
