//! A region of entries that only grows: names, modules, labels or messages.
//!
//! An entry is reserved by writing its length into its first word and finished by setting its kind
//! there. So a reader can step over one whose writer stalled or died.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{MAX_RETRIES, Word, acquire, join, pack, split};

/// Longer names and paths are cut.
pub const MAX_TEXT_BYTES: usize = 4096;
/// In an entry of a list, the link to the one before it.
pub(super) const PREVIOUS: usize = 1;

#[derive(Clone, Copy)]
pub(super) struct Entries<'a> {
    words: &'a [Word],
    /// Where to look for room.
    end: &'a Word,
}

impl<'a> Entries<'a> {
    pub fn new(words: &'a [Word], end: &'a Word) -> Self {
        Self { words, end }
    }

    /// A new entry's link, which is its offset plus 1, and its words.
    pub fn reserve(self, words: usize) -> Option<(u64, &'a [Word])> {
        let mut start = self.end.load(Relaxed) as usize;
        for _ in 0..MAX_RETRIES {
            let entry = self.words.get(start..)?.get(..words)?;
            match entry[0].compare_exchange(0, words as u64, Relaxed, Relaxed) {
                Ok(_) => {
                    self.end.fetch_max((start + words) as u64, Relaxed);
                    return Some((start as u64 + 1, entry));
                }
                Err(first) => start = start.checked_add(split(first).0 as usize)?,
            }
        }
        None
    }

    pub fn finish(entry: &[Word], kind: u32) {
        entry[0].store(join(entry.len() as u32, kind), Release);
    }

    /// The finished entries of a kind.
    pub(crate) fn of_kind(self, wanted: u32) -> impl Iterator<Item = &'a [Word]> + use<'a> {
        let mut rest = self.words;
        let entries = std::iter::from_fn(move || {
            let (words, kind) = split(acquire(rest.first()?));
            let entry;
            (entry, rest) = (rest.split_at_checked(words as usize)).filter(|_| words > 0)?;
            Some((kind, entry))
        });
        entries.filter_map(move |(kind, entry)| (kind == wanted).then_some(entry))
    }

    /// Follows a list of entries that have more than `fixed` words, newest first.
    pub fn linked(self, mut link: u64, fixed: usize) -> impl Iterator<Item = &'a [Word]> + use<'a> {
        let next = move || {
            let rest = (self.words).get(usize::try_from(link.checked_sub(1)?).ok()?..)?;
            let words = rest.get(..split(rest.first()?.load(Relaxed)).0 as usize)?;
            link = words.get(PREVIOUS)?.load(Relaxed);
            (words.len() > fixed).then_some(words)
        };
        // A damaged list may be a circle.
        std::iter::from_fn(next).take(MAX_RETRIES)
    }
}

/// Each text as its length in bytes and the padded bytes.
pub(super) fn words_of<'t>(texts: &'t [&[u8]]) -> impl Iterator<Item = u64> + 't {
    texts.iter().flat_map(|text| {
        let text = &text[..text.len().min(MAX_TEXT_BYTES)];
        [text.len() as u64].into_iter().chain(pack(text))
    })
}

/// Undoes [`words_of`], for the first `N` texts.
pub(super) fn texts<const N: usize>(mut words: &[Word]) -> Option<[Vec<u8>; N]> {
    let mut texts = [const { Vec::new() }; N];
    for text in &mut texts {
        let bytes = words.split_off_first()?.load(Relaxed);
        *text = take_text(&mut words, bytes)?;
    }
    Some(texts)
}

/// Takes a text of so many `bytes` off the start of `words`.
pub(super) fn take_text(words: &mut &[Word], bytes: u64) -> Option<Vec<u8>> {
    let bytes = (bytes <= MAX_TEXT_BYTES as u64).then_some(bytes as usize)?;
    let mut text = Vec::with_capacity(bytes.next_multiple_of(8));
    for word in words.split_off(..bytes.div_ceil(8))? {
        text.extend(word.load(Relaxed).to_le_bytes());
    }
    text.truncate(bytes);
    Some(text)
}
