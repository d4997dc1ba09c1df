//! The executables and shared objects that have ids, so that a file keeps them however often it is loaded.
//!
//! Their entries lie among the names, in a list of their own. An entry counts once the list's head
//! has been swapped for it, so processes that meet the same file at once agree on its ids.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::layout::FIRST_ALLOCATED_ID;
use super::{
    Counter, MAX_RETRIES, MAX_TEXT_BYTES, Ring, Word, acquire, join, pack, split, store_all,
};

const MODULE: u32 = 2;

const PREVIOUS: usize = 1;
const IDS: usize = 2;
const NAMED: usize = 3;
const KEY_BYTES: usize = 4;
/// A process that is killed while it names a module loses this many names at most.
const NAMES_AT_ONCE: u64 = 64;

/// An executable or shared object.
#[derive(Clone, Copy, Debug, Default)]
pub struct Module<'a> {
    /// Where its file is.
    pub path: &'a [u8],
    /// Its GNU build id, or nothing.
    pub build_id: &'a [u8],
    /// What tells its file from others if it has no build id.
    pub stamp: &'a [u8],
    /// How many functions with sleds it has.
    pub functions: u32,
    /// Whether it is the process's program.
    pub is_executable: bool,
}

impl Module<'_> {
    /// The words by which the module is known again.
    fn key(&self) -> impl Iterator<Item = u64> {
        let [build_id, stamp] = [self.build_id, self.stamp].map(cut);
        [join(build_id.len() as u32, stamp.len() as u32)]
            .into_iter()
            .chain(pack(build_id))
            .chain(pack(stamp))
    }
}

fn cut(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(MAX_TEXT_BYTES)]
}

/// A module's entry in the ring.
pub struct ModuleEntry<'a> {
    words: &'a [Word],
    /// Whether this call made it.
    pub is_new: bool,
}

impl ModuleEntry<'_> {
    /// The id of its first function. The others follow in the order of its map.
    pub fn first_id(&self) -> u32 {
        split(self.words[IDS].load(Relaxed)).0
    }

    fn functions(&self) -> u32 {
        split(self.words[IDS].load(Relaxed)).1
    }

    /// The functions, counted from 0, that are this process's to name. Each goes to one process.
    pub fn unnamed(&self) -> impl Iterator<Item = u32> {
        let count = u64::from(self.functions());
        let claim = move || {
            let next = |start: u64| (start < count).then(|| count.min(start + NAMES_AT_ONCE));
            let start = self.words[NAMED]
                .fetch_update(Relaxed, Relaxed, next)
                .ok()?;
            Some(start as u32..next(start)? as u32)
        };
        std::iter::from_fn(claim).flatten()
    }

    fn is_of(&self, module: &Module) -> bool {
        let key = self.words[KEY_BYTES..]
            .iter()
            .map(|word| word.load(Relaxed));
        self.functions() == module.functions && key.take(module.key().count()).eq(module.key())
    }
}

impl<'a> Ring<'a> {
    /// Finds a module's entry, or makes one. Fails if ids or room have run out.
    pub fn register_module(&self, module: &Module) -> Option<ModuleEntry<'a>> {
        let head = self.counter(Counter::NewestModule);
        let path = cut(module.path);
        let body = || module.key().chain([path.len() as u64]).chain(pack(path));
        let (mut reserved, mut allocated) = (None, None);
        for _ in 0..MAX_RETRIES {
            let newest = acquire(head);
            if let Some(known) = self.modules_from(newest).find(|entry| entry.is_of(module)) {
                return Some(known);
            }
            let keeps_llvms_ids = module.is_executable
                && (1..FIRST_ALLOCATED_ID).contains(&module.functions.into())
                && self.modules_from(newest).all(|entry| entry.first_id() != 1);
            let first_id = if keeps_llvms_ids {
                1
            } else {
                *allocated.insert(allocated.or_else(|| self.allocate_ids(module.functions))?)
            };
            let (start, words) = *reserved
                .insert(reserved.or_else(|| self.reserve_entry(KEY_BYTES + body().count()))?);
            store_all(
                &words[PREVIOUS..],
                [newest, join(first_id, module.functions), 0]
                    .into_iter()
                    .chain(body()),
            );
            if head
                .compare_exchange(newest, start as u64 + 1, Release, Relaxed)
                .is_ok()
            {
                words[0].store(join(words.len() as u32, MODULE), Release);
                return Some(ModuleEntry {
                    words,
                    is_new: true,
                });
            }
        }
        None
    }

    fn modules_from(&self, link: u64) -> impl Iterator<Item = ModuleEntry<'a>> {
        let entries = self.linked_entries(link);
        entries
            .take_while(|words| words.len() > KEY_BYTES)
            .map(|words| ModuleEntry {
                words,
                is_new: false,
            })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::ring::Geometry;

    fn with_ring(test: impl FnOnce(Ring)) {
        let geometry = Geometry {
            off_cpu_words: 0,
            phase_items: 0,
            buffers: 2,
            buffer_words: 512,
            threads: 2,
            name_words: 4096,
            sample_words: 0,
        };
        let words: Vec<Word> = (0..geometry.buffer_range().end)
            .map(|_| Word::new(0))
            .collect();
        test(Ring::create(&words, &geometry).unwrap());
    }

    fn program(build_id: &[u8], functions: u32) -> Module<'_> {
        Module {
            path: b"/bin/program",
            build_id,
            functions,
            is_executable: true,
            ..Module::default()
        }
    }

    #[test]
    fn only_the_first_executable_with_sleds_keeps_llvms_ids() {
        with_ring(|ring| {
            let base = FIRST_ALLOCATED_ID as u32;
            let modules = [
                (program(b"shell", 0), base),
                (
                    Module {
                        is_executable: false,
                        ..program(b"library", 5)
                    },
                    base,
                ),
                (program(b"first", 3), 1),
                (program(b"second", 3), base + 5),
                (
                    Module {
                        path: b"/a/copy",
                        ..program(b"first", 3)
                    },
                    1,
                ),
                (
                    Module {
                        stamp: b"first",
                        ..program(b"", 3)
                    },
                    base + 8,
                ),
                (program(b"second", 3), base + 5),
            ];
            for (module, first_id) in modules {
                assert_eq!(
                    ring.register_module(&module).unwrap().first_id(),
                    first_id,
                    "{module:?}"
                );
            }
            assert_eq!(ring.names().count(), 0);
        });
    }

    #[test]
    fn rivals_agree_on_the_ids_and_share_the_naming() {
        for _ in 0..50 {
            with_ring(|ring| {
                let start = std::sync::Barrier::new(4);
                let register = || {
                    start.wait();
                    let entry = ring.register_module(&program(b"id", 1000)).unwrap();
                    assert_eq!(entry.first_id(), 1);
                    entry.unnamed().collect::<Vec<_>>()
                };
                let shares = std::thread::scope(|scope| {
                    [0; 4].map(|_| scope.spawn(register)).map(|t| t.join())
                });
                let mut named: Vec<u32> = shares.into_iter().flat_map(Result::unwrap).collect();
                named.sort_unstable();
                assert!(named.into_iter().eq(0..1000));
            });
        }
    }

    #[test]
    fn a_list_that_is_a_circle_ends() {
        with_ring(|ring| {
            ring.register_module(&program(b"a", 1)).unwrap().words[PREVIOUS].store(1, Relaxed);
            assert!(ring.register_module(&program(b"b", 1)).unwrap().is_new);
        });
    }
}
