//! Function ids, and the names that the ring holds.
//!
//! A program adds those of its `#[trace]` functions and spans. Those of modules are in their files, and the
//! supervisor copies them into the region of symbols, as far as they fit.

use std::sync::atomic::Ordering::Relaxed;

use super::entries::{Entries, MAX_TEXT_BYTES, take_text};
use super::{Counter, Ring, Word, join, pack, split, store_all};

const FUNCTION: u32 = 1;
const FIXED_WORDS: usize = 3;
/// Lower ids are left to the sleds of the first executable, which LLVM numbers from 1.
pub(super) const FIRST_ALLOCATED_ID: u64 = 1 << 20;
/// A sled has 24 bits for the id.
const ID_END: u64 = 1 << 24;

/// An entry that names a function.
#[derive(Clone, Copy)]
pub struct FunctionName<'a> {
    /// The function.
    pub id: u32,
    /// Its line in its source file, or 0.
    pub line: u32,
    words: &'a [Word],
}

impl FunctionName<'_> {
    /// Its name and its source file.
    pub fn texts(&self) -> Option<[Vec<u8>; 2]> {
        let (name, file) = split(self.words[2].load(Relaxed));
        let mut rest = &self.words[FIXED_WORDS..];
        let name = take_text(&mut rest, name.into())?;
        Some([name, take_text(&mut rest, file.into())?])
    }
}

/// The words of an entry after its id and line.
fn text_words<'t>(name: &'t str, file: &'t str) -> impl Iterator<Item = u64> {
    let [name, file] =
        [name, file].map(|text| &text.as_bytes()[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
    let lengths = join(name.len() as u32, file.len() as u32);
    [lengths].into_iter().chain(pack(name)).chain(pack(file))
}

fn add(entries: Entries, id: u32, name: &str, file: &str, line: u32) -> Option<()> {
    let (_, entry) = entries.reserve(2 + text_words(name, file).count())?;
    let words = [join(id, line)].into_iter().chain(text_words(name, file));
    store_all(&entry[1..], words);
    Entries::finish(entry, FUNCTION);
    Some(())
}

fn functions(entries: Entries<'_>) -> impl Iterator<Item = FunctionName<'_>> {
    let whole = (entries.of_kind(FUNCTION)).filter(|words| words.len() >= FIXED_WORDS);
    whole.map(|words| {
        let (id, line) = split(words[1].load(Relaxed));
        FunctionName { id, line, words }
    })
}

impl<'a> Ring<'a> {
    pub(super) fn name_entries(&self) -> Entries<'a> {
        Entries::new(self.names, self.counter(Counter::NamesEnd))
    }

    fn symbol_entries(&self) -> Entries<'a> {
        Entries::new(self.symbols, self.counter(Counter::SymbolsEnd))
    }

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

    /// Names a function that belongs to no module, or counts that the name did not fit.
    pub fn add_name(&self, id: u32, name: &str, file: &str, line: u32) {
        if add(self.name_entries(), id, name, file, line).is_none() {
            self.counter(Counter::DroppedNames).fetch_add(1, Relaxed);
        }
    }

    /// Keeps a copy of the name of a module's function. Says whether it fitted.
    pub fn add_symbol(&self, id: u32, name: &str) -> bool {
        add(self.symbol_entries(), id, name, "", 0).is_some()
    }

    /// The id that another process gave to the same function.
    pub fn find_name(&self, name: &str, file: &str, line: u32) -> Option<u32> {
        self.names().find_map(|found| {
            let text = found.words[2..].iter().map(|word| word.load(Relaxed));
            (found.line == line && text.eq(text_words(name, file))).then_some(found.id)
        })
    }

    /// Those of [`Self::add_name`].
    pub fn names(&self) -> impl Iterator<Item = FunctionName<'a>> + use<'a> {
        functions(self.name_entries())
    }

    /// Those of [`Self::add_symbol`].
    pub fn symbols(&self) -> impl Iterator<Item = FunctionName<'a>> + use<'a> {
        functions(self.symbol_entries())
    }

    /// Every id that has been given out.
    pub fn function_ids(&self) -> impl Iterator<Item = u32> + use<> {
        let llvms = self
            .modules()
            .map(|module| module.ids())
            .find(|ids| ids.start == 1);
        let end = self.counter(Counter::NextId).load(Relaxed).min(ID_END);
        let llvms = 1..llvms.map_or(1, |ids| ids.end.min(FIRST_ALLOCATED_ID as u32));
        llvms.chain(FIRST_ALLOCATED_ID as u32..end as u32)
    }

    /// How many names did not fit.
    pub fn dropped_names(&self) -> u64 {
        self.counter(Counter::DroppedNames).load(Relaxed)
    }
}
