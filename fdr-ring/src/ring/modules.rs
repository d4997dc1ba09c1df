//! The executables and shared objects that have ids, so that a file keeps them however often it is loaded.
//!
//! Their entries lie among the names, in a list of their own. An entry counts once the list's head
//! has been swapped for it, so processes that meet the same file at once agree on its ids.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::entries::{Entries, PREVIOUS, texts, words_of};
use super::names::FIRST_ALLOCATED_ID;
use super::{Counter, MAX_RETRIES, Ring, Word, acquire, join, split, store_all};

const MODULE: u32 = 4;
const IDS: usize = 2;
const HAS_HOOKS: usize = 3;
const IS_ADMITTED: usize = 4;
const HOLDER: usize = 5;
const NAMESPACE: usize = 6;
const TEXTS: usize = 7;

/// An executable or shared object.
#[derive(Clone, Copy, Debug, Default)]
pub struct Module<'a> {
    /// As the process sees it.
    pub path: &'a [u8],
    /// Its GNU build id, or nothing.
    pub build_id: &'a [u8],
    /// What tells its file from others, where the build id does not.
    pub stamp: &'a [u8],
    /// How many ids it needs.
    pub functions: u32,
    /// Whether the ids are for its hooks. If not, they are for its sleds.
    pub has_hooks: bool,
    /// Whether it is the process's program.
    pub is_executable: bool,
    /// Where the supervisor can open its file.
    pub holder: Holder,
}

/// A process that keeps a module's file open until the supervisor has admitted it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Holder {
    /// In the process's own pid namespace.
    pub pid: u32,
    /// That namespace.
    pub namespace: u64,
    /// The file's descriptor in the process.
    pub descriptor: u32,
}

/// A module's entry in the ring.
#[derive(Clone, Copy)]
pub struct ModuleEntry<'a> {
    words: &'a [Word],
    /// Whether this call made it.
    pub is_new: bool,
}

impl ModuleEntry<'_> {
    /// The id of its first function. The others follow in the order in which `fdr-elf` lists them.
    pub fn first_id(&self) -> u32 {
        self.ids().start
    }

    /// The ids of its functions.
    pub fn ids(&self) -> Range<u32> {
        let (first, count) = split(self.words[IDS].load(Relaxed));
        first..first.saturating_add(count)
    }

    /// Whether the ids are for its hooks. If not, they are for its sleds.
    pub fn has_hooks(&self) -> bool {
        self.words[HAS_HOOKS].load(Relaxed) != 0
    }

    /// Its build id, its stamp and its path.
    pub fn texts(&self) -> Option<[Vec<u8>; 3]> {
        texts(&self.words[TEXTS..])
    }

    /// Where the supervisor can open its file.
    pub fn holder(&self) -> Holder {
        let (pid, descriptor) = split(self.words[HOLDER].load(Relaxed));
        Holder {
            pid,
            namespace: self.words[NAMESPACE].load(Relaxed),
            descriptor,
        }
    }

    /// Whether the supervisor has the file, and has given the functions their flags.
    pub fn is_admitted(&self) -> bool {
        acquire(&self.words[IS_ADMITTED]) != 0
    }

    /// Lets the process that waits for [`Self::is_admitted`] go on.
    pub fn admit(&self) {
        self.words[IS_ADMITTED].store(1, Release);
    }

    fn is_of(&self, module: &Module) -> bool {
        let key = [module.build_id, module.stamp];
        let own = self.words[TEXTS..].iter().map(|word| word.load(Relaxed));
        (self.ids().len(), self.has_hooks()) == (module.functions as usize, module.has_hooks)
            && own.take(words_of(&key).count()).eq(words_of(&key))
    }
}

impl<'a> Ring<'a> {
    /// Finds a module's entry, or makes one. Fails if ids or room have run out.
    pub fn register_module(&self, module: &Module) -> Option<ModuleEntry<'a>> {
        let (head, holder) = (self.counter(Counter::NewestModule), module.holder);
        let texts = [module.build_id, module.stamp, module.path];
        let (mut reserved, mut allocated) = (None, None);
        for _ in 0..MAX_RETRIES {
            let newest = acquire(head);
            if let Some(known) = self.modules_from(newest).find(|entry| entry.is_of(module)) {
                return Some(known);
            }
            let keeps_llvms_ids = module.is_executable
                && !module.has_hooks
                && (1..FIRST_ALLOCATED_ID).contains(&module.functions.into())
                && self.modules_from(newest).all(|entry| entry.first_id() != 1);
            let first_id = if keeps_llvms_ids {
                1
            } else {
                *allocated.insert(allocated.or_else(|| self.allocate_ids(module.functions))?)
            };
            let reserve = || (self.name_entries()).reserve(TEXTS + words_of(&texts).count());
            let (link, words) = *reserved.insert(reserved.or_else(reserve)?);
            let fixed = [
                newest,
                join(first_id, module.functions),
                module.has_hooks.into(),
                0,
                join(holder.pid, holder.descriptor),
                holder.namespace,
            ];
            store_all(
                &words[PREVIOUS..],
                fixed.into_iter().chain(words_of(&texts)),
            );
            if (head.compare_exchange(newest, link, Release, Relaxed)).is_ok() {
                Entries::finish(words, MODULE);
                let is_new = true;
                return Some(ModuleEntry { words, is_new });
            }
        }
        None
    }

    /// Changes whenever a module is added.
    pub fn newest_module(&self) -> u64 {
        acquire(self.counter(Counter::NewestModule))
    }

    /// Newest first.
    pub fn modules(&self) -> impl Iterator<Item = ModuleEntry<'a>> + use<'a> {
        self.modules_from(self.newest_module())
    }

    fn modules_from(&self, link: u64) -> impl Iterator<Item = ModuleEntry<'a>> + use<'a> {
        let is_new = false;
        (self.name_entries().linked(link, TEXTS)).map(move |words| ModuleEntry { words, is_new })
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
            wait_words: 0,
            sample_words: 0,
            symbol_words: 0,
            flagged_ids: 0,
        };
        let words: Vec<Word> = (0..geometry.words()).map(|_| Word::new(0)).collect();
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
    fn rivals_agree_on_the_ids_and_one_of_them_is_first() {
        for _ in 0..50 {
            with_ring(|ring| {
                let start = std::sync::Barrier::new(4);
                let register = || {
                    start.wait();
                    let entry = ring.register_module(&program(b"id", 1000)).unwrap();
                    assert_eq!(entry.first_id(), 1);
                    entry.is_new
                };
                let are_new = std::thread::scope(|scope| {
                    [0; 4]
                        .map(|_| scope.spawn(register))
                        .map(|t| t.join().unwrap())
                });
                assert_eq!(are_new.into_iter().filter(|&is_new| is_new).count(), 1);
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
