//! Reads the queue into which the kernel writes a perf event's records.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use perf_event_open_sys::bindings::perf_event_mmap_page;

/// Indexes of words in the queue's first page.
const DATA_HEAD: usize = offset_of!(perf_event_mmap_page, data_head) / 8;
const DATA_TAIL: usize = offset_of!(perf_event_mmap_page, data_tail) / 8;

/// The mapping of a queue, which keeps its event alive.
pub struct Queue(pub(crate) memmap2::MmapRaw);

impl Queue {
    /// The records that have not been released.
    pub fn unread(&self) -> Records<'_> {
        // SAFETY: the mapping is aligned and lives as long as `self`, and atomics may be shared with the kernel.
        let words = unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) };
        let (control, data): (&[AtomicU64], _) = words.split_at(fdr_ring::os::page_size() / 8);
        let tail = control[DATA_TAIL].load(Relaxed);
        Records {
            control,
            data,
            tail,
            position: tail,
            head: control[DATA_HEAD].load(Acquire),
        }
    }
}

#[derive(Clone)]
pub struct Records<'a> {
    control: &'a [AtomicU64],
    data: &'a [AtomicU64],
    /// All three count bytes from the event's start.
    tail: u64,
    pub position: u64,
    pub head: u64,
}

impl Records<'_> {
    /// The bytes that the kernel has left, as long as none of these records is released.
    pub fn room(&self) -> u64 {
        let used = self.control[DATA_HEAD].load(SeqCst) - self.tail;
        (size_of_val(self.data) as u64).saturating_sub(used)
    }

    /// Lets the kernel overwrite the records that have been taken. Returns the least room that it may have had.
    pub fn release(self) -> u64 {
        self.control[DATA_TAIL].store(self.position, SeqCst);
        self.room()
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        let start = (self.position < self.head).then_some((self.position / 8) as usize)?;
        let header = self.data[start & (self.data.len() - 1)].load(Relaxed);
        let words = ((header >> 48) as usize / 8).saturating_sub(1);
        self.position += (1 + words as u64) * 8;
        Some(Record {
            kind: header as u32,
            misc: ((header >> 32) as u16).into(),
            data: self.data,
            start: start.wrapping_add(1),
            words,
        })
    }
}

/// A record, which may wrap around the end of its queue.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// A `PERF_RECORD_*` constant.
    pub kind: u32,
    /// `PERF_RECORD_MISC_*` bits.
    pub misc: u32,
    data: &'a [AtomicU64],
    start: usize,
    words: usize,
}

impl Record<'_> {
    /// A word after the header, or 0 past the end.
    pub fn word(self, index: usize) -> u64 {
        let place = self.start.wrapping_add(index) & (self.data.len() - 1);
        if index < self.words {
            self.data[place].load(Relaxed)
        } else {
            0
        }
    }

    pub fn halves(self, index: usize) -> (u32, u32) {
        let word = self.word(index);
        (word as u32, (word >> 32) as u32)
    }

    /// The terminated text that begins at a word.
    pub fn text(self, first: usize) -> impl Iterator<Item = u8> {
        let bytes = (first..self.words).flat_map(move |index| self.word(index).to_ne_bytes());
        bytes.take_while(|&byte| byte != 0)
    }

    /// The last words. In all but a sample, they repeat what the event's samples begin with.
    pub fn trailer<const N: usize>(self) -> [u64; N] {
        std::array::from_fn(|index| self.word(self.words.wrapping_sub(N - index)))
    }
}
