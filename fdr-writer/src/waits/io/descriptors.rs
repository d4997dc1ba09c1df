//! What each descriptor refers to, in one word, so that a read or a write has its key without a system call.
//!
//! The wrappers of the calls that close or make a descriptor clear its word. The C library also closes some by itself,
//! so whoever has waited long checks the word against the kernel.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use fdr_ring::mix;

use crate::sys::table::Table;
use crate::waits::stamps;

/// Higher descriptors have names, but no wake-ups.
pub static TABLE: Table<{ 1 << 17 }> = Table::new();
/// No word from here on has been set.
static END: AtomicU64 = AtomicU64::new(0);

/// A hash of what is referred to. Its lowest bit tells the two ends of a connection apart.
const IDENTITY: u64 = (1 << 48) - 1;
const CLASS_SHIFT: u32 = 48;
const OBJECT: u64 = (1 << 51) - 1;
const LOCKED: u64 = 1 << 51;
const NONBLOCKING: u64 = 1 << 52;
/// The bits from here on count how often the descriptor was closed.
const GENERATION_SHIFT: u32 = 53;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Nobody that we know wakes its readers: a terminal, a timer, a socket without a peer.
    Other = 1,
    File = 2,
    /// What is written to it is read from it: a pipe, a FIFO or an eventfd.
    Pipe = 4,
    /// One end of a connection.
    Socket = 5,
}

/// What a thread can wait for on a descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Data,
    Room,
    /// The other end was closed.
    Closed,
    /// A lock of `flock` was released.
    Flock,
    /// A lock of `fcntl` was.
    RecordLock,
}

/// A descriptor's word, as it once was.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Descriptor(pub u64);

impl Descriptor {
    /// `words` must be the same in every process, and for both ends of a connection.
    pub fn new(class: Class, words: &[u64], is_second_end: bool) -> Self {
        let hash = words.iter().fold(class as u64, |sum, &word| mix(sum, word));
        let hash = mix(hash, hash >> 32) & IDENTITY & !1;
        Self(hash | u64::from(is_second_end) | (class as u64) << CLASS_SHIFT)
    }

    #[inline(always)]
    pub fn of(fd: i32) -> Self {
        word(fd).map_or_else(Self::default, |word| Self(word.load(Relaxed)))
    }

    /// Its class and its identity, or 0 if they are not known.
    #[inline(always)]
    pub fn object(self) -> u64 {
        self.0 & OBJECT
    }

    #[inline(always)]
    pub fn is(self, class: Class) -> bool {
        self.object() >> CLASS_SHIFT == class as u64
    }

    #[inline(always)]
    pub fn is_channel(self) -> bool {
        self.object() >> CLASS_SHIFT >= Class::Pipe as u64
    }

    /// Whether a lock was taken through it.
    #[inline(always)]
    pub fn is_locked(self) -> bool {
        self.0 & LOCKED != 0
    }

    /// Whether it is a channel whose calls are known not to wait for the other end.
    #[inline(always)]
    pub fn is_nonblocking(self) -> bool {
        self.0 & NONBLOCKING != 0
    }

    /// The key of a wait for `event` on this descriptor.
    #[inline(always)]
    pub fn awaits(self, event: Event) -> u64 {
        self.object() | (event as u64 + 1) << GENERATION_SHIFT
    }

    /// The key of the waits that `event` ends, when it is caused through this descriptor.
    #[inline(always)]
    pub fn causes(self, event: Event) -> u64 {
        self.awaits(event) ^ u64::from(self.is(Class::Socket))
    }

    /// Whether `fd` has not been closed since it had this word.
    pub fn is_current(self, fd: i32) -> bool {
        let now = word(fd).map_or(0, |word| word.load(SeqCst));
        now >> GENERATION_SHIFT == self.0 >> GENERATION_SHIFT
    }

    /// Notes what `fd` was `found` to be, unless it has been closed since it had this word.
    pub fn update(self, fd: i32, found: Self) -> Self {
        let new = Self(self.0 & !OBJECT | found.object());
        if let Some(word) = word(fd).filter(|_| new != self) {
            END.fetch_max(fd as u64 + 1, Relaxed);
            let _ = word.compare_exchange(self.0, new.0, Relaxed, Relaxed);
            if new.is(Class::Socket) {
                stamps::listen(new.object());
            }
        }
        new
    }

    pub fn set_locked(self, fd: i32, is_locked: bool) {
        self.set(fd, LOCKED, is_locked);
    }

    pub fn set_nonblocking(self, fd: i32, is_nonblocking: bool) {
        self.set(fd, NONBLOCKING, is_nonblocking && self.is_channel());
    }

    fn set(self, fd: i32, flag: u64, is_set: bool) {
        if let Some(word) = word(fd).filter(|_| is_set != (self.0 & flag != 0)) {
            let _ = word.compare_exchange(self.0, self.0 ^ flag, Relaxed, Relaxed);
        }
    }
}

#[inline(always)]
fn word(fd: i32) -> Option<&'static AtomicU64> {
    TABLE.words()?.get(fd as usize)
}

#[inline(always)]
pub fn has_room_for(fd: i32) -> bool {
    word(fd).is_some()
}

/// For just before `fd` is closed, and just after it is made. The recorder's own threads may have another table of
/// descriptors, whose numbers say nothing of the program's.
#[inline(always)]
pub fn forget(fd: i32) {
    if let Some(word) = word(fd).filter(|_| !crate::thread::is_in_recorder()) {
        let generation = (word.load(Relaxed) >> GENERATION_SHIFT) + 1;
        word.store(generation << GENERATION_SHIFT, Relaxed);
    }
}

/// The descriptors that something is known of.
pub fn known() -> impl Iterator<Item = (i32, Descriptor)> {
    let all = (0..END.load(Relaxed) as i32).map(|fd| (fd, Descriptor::of(fd)));
    all.filter(|(_, descriptor)| descriptor.object() != 0)
}
