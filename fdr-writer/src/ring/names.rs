//! Function ids, and the table of their names, which only grows.
//!
//! An entry is reserved by writing its length into its first word and finished by setting its kind
//! there. So a reader can step over one whose writer stalled or died.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{Counter, MAX_RETRIES, Ring, Word, acquire, join, pack, split, store_all};

const FUNCTION: u32 = 1;
const FIXED_WORDS: usize = 3;
/// A function record has 28 bits for the id.
const ID_END: u64 = 1 << 28;
/// Longer names and paths are cut.
pub const MAX_TEXT_BYTES: usize = 4096;

#[derive(Debug)]
pub struct FunctionName {
    pub id: u32,
    pub line: u32,
    pub name: Vec<u8>,
    pub file: Vec<u8>,
}

/// The words of an entry after its id and line.
fn text_words<'t>(name: &'t str, file: &'t str) -> impl Iterator<Item = u64> {
    let [name, file] =
        [name, file].map(|text| &text.as_bytes()[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
    let lengths = join(name.len() as u32, file.len() as u32);
    [lengths].into_iter().chain(pack(name)).chain(pack(file))
}

impl<'a> Ring<'a> {
    /// Takes `count` ids that nobody had before, and returns the first.
    pub fn allocate_ids(&self, count: u32) -> Option<u32> {
        let take = |next: u64| {
            next.checked_add(count.into())
                .filter(|&end| next > 0 && end <= ID_END)
        };
        let first = self
            .counter(Counter::NextId)
            .fetch_update(Relaxed, Relaxed, take);
        first.ok().map(|id| id as u32)
    }

    /// Names a function, or counts that the name did not fit.
    pub fn add_name(&self, id: u32, name: &str, file: &str, line: u32) {
        let Some((_, entry)) = self.reserve_entry(2 + text_words(name, file).count()) else {
            self.counter(Counter::DroppedNames).fetch_add(1, Relaxed);
            return;
        };
        store_all(
            &entry[1..],
            [join(id, line)].into_iter().chain(text_words(name, file)),
        );
        entry[0].store(join(entry.len() as u32, FUNCTION), Release);
    }

    /// A new entry's offset and words.
    pub(super) fn reserve_entry(&self, words: usize) -> Option<(usize, &'a [Word])> {
        let end = self.counter(Counter::NamesEnd);
        let mut start = end.load(Relaxed) as usize;
        for _ in 0..MAX_RETRIES {
            let entry = self.names.get(start..)?.get(..words)?;
            match entry[0].compare_exchange(0, words as u64, Relaxed, Relaxed) {
                Ok(_) => {
                    end.fetch_max((start + words) as u64, Relaxed);
                    return Some((start, entry));
                }
                Err(first) => start = start.checked_add(split(first).0 as usize)?,
            }
        }
        None
    }

    /// The finished entries of functions.
    fn function_entries(&self) -> impl Iterator<Item = &'a [Word]> {
        let mut rest = self.names;
        let entries = std::iter::from_fn(move || {
            let (words, kind) = split(acquire(rest.first()?));
            let entry;
            (entry, rest) = rest
                .split_at_checked(words as usize)
                .filter(|_| words > 0)?;
            Some((kind, entry))
        });
        entries.filter_map(|(kind, entry)| {
            (kind == FUNCTION && entry.len() >= FIXED_WORDS).then_some(entry)
        })
    }

    /// The id that another process gave to the same function.
    pub fn find_name(&self, name: &str, file: &str, line: u32) -> Option<u32> {
        self.function_entries().find_map(|entry| {
            let (id, its_line) = split(entry[1].load(Relaxed));
            let text = entry[2..].iter().map(|word| word.load(Relaxed));
            (its_line == line && text.eq(text_words(name, file))).then_some(id)
        })
    }

    pub fn names(&self) -> impl Iterator<Item = FunctionName> {
        self.function_entries().filter_map(|entry| {
            let (id, line) = split(entry[1].load(Relaxed));
            let (name_bytes, file_bytes) = split(entry[2].load(Relaxed));
            let mut rest = &entry[FIXED_WORDS..];
            let mut text = |bytes: u32| {
                let bytes = Some(bytes as usize).filter(|&bytes| bytes <= MAX_TEXT_BYTES)?;
                let words = rest.split_off(..bytes.div_ceil(8))?.iter();
                Some(
                    words
                        .flat_map(|word| word.load(Relaxed).to_le_bytes())
                        .take(bytes)
                        .collect(),
                )
            };
            Some(FunctionName {
                id,
                line,
                name: text(name_bytes)?,
                file: text(file_bytes)?,
            })
        })
    }

    pub fn dropped_names(&self) -> u64 {
        self.counter(Counter::DroppedNames).load(Relaxed)
    }
}
