//! Gives a log the names of the functions that it mentions, and no others.

use std::collections::BTreeSet;
use std::io;

use fdr_format::Extension;
use fdr_format::extension::Frame;

use super::tables::Tables;
use super::unfinished_wait::UnfinishedWait;
use crate::ring::{BufferCopy, MAX_TEXT_BYTES, Ring};

/// Looks up what the ring does not hold, in the files of its modules.
pub trait Resolver: Sync {
    /// The symbol of a function that has sleds or hooks.
    fn function(&self, id: u32) -> Option<String>;
    /// The function that holds a sample's frame.
    fn code(&self, frame: Frame) -> Option<CodeName>;
    /// Adds what the live processes tell of their open waits. `pause` is called between short steps.
    fn inspect(&self, _waits: &mut [UnfinishedWait], _pause: &dyn Fn()) {}
}

/// A function in a file of code.
pub struct CodeName {
    /// Its first address.
    pub start: Frame,
    /// In bytes.
    pub size: u64,
    /// As the symbol table has it.
    pub name: String,
}

/// Knows no file.
pub struct NoResolver;

impl Resolver for NoResolver {
    fn function(&self, _: u32) -> Option<String> {
        None
    }

    fn code(&self, _: Frame) -> Option<CodeName> {
        None
    }
}

/// The functions that a log mentions.
#[derive(Default)]
pub struct ReferencedIds {
    /// A bit for each id.
    seen: Vec<u64>,
    unnamed: BTreeSet<u32>,
}

impl ReferencedIds {
    #[inline(always)]
    pub fn add(&mut self, id: u32) {
        let (index, bit) = (id as usize / 64, 1 << (id % 64));
        if self.seen.get(index).is_none_or(|word| word & bit == 0) {
            self.add_new(id);
        }
    }

    #[cold]
    fn add_new(&mut self, id: u32) {
        // No record can hold a higher one.
        if (1..1 << 28).contains(&id) {
            let index = id as usize / 64;
            self.seen.resize(self.seen.len().max(index + 1), 0);
            self.seen[index] |= 1 << (id % 64);
            self.unnamed.insert(id);
        }
    }

    /// Adds those of a buffer.
    pub fn add_all(&mut self, copy: &BufferCopy) {
        let Some((_, open_calls, mut records)) = copy.parts() else {
            return;
        };
        open_calls.for_each(|call| self.add(call.id));
        loop {
            self.add_run(records.plain_run());
            let Some((_, record)) = records.next() else {
                return;
            };
            record.function().inspect(|&id| self.add(id));
        }
    }

    #[inline]
    pub fn add_run(&mut self, run: &[[u8; 8]]) {
        (run.iter()).for_each(|&word| self.add(u64::from_le_bytes(word) as u32 >> 4));
    }

    pub fn unnamed(&self) -> usize {
        self.unnamed.len()
    }

    /// Writes the names that the log lacks. One that is not known yet is looked for again the next time.
    pub fn write_names(
        &mut self,
        ring: &Ring,
        resolver: &dyn Resolver,
        tables: &mut Tables,
    ) -> io::Result<()> {
        let mut add = |id, line, name: &[u8], file: &[u8]| {
            let name = &name[..name.len().min(MAX_TEXT_BYTES)];
            match &stripped_build_id(ring, id, name) {
                Some(build_id) => tables.add(&Extension::StrippedFunction { id, name, build_id }),
                None => tables.add(&Extension::FunctionName {
                    id,
                    line,
                    name,
                    file,
                }),
            }
        };
        for function in ring.names().chain(ring.symbols()) {
            if self.unnamed.is_empty() {
                break;
            }
            if self.unnamed.contains(&function.id)
                && let Some([name, file]) = function.texts()
            {
                self.unnamed.remove(&function.id);
                add(function.id, function.line, &name, &file)?;
            }
        }
        for id in std::mem::take(&mut self.unnamed) {
            match resolver.function(id) {
                Some(name) => add(id, 0, name.as_bytes(), b"")?,
                None => _ = self.unnamed.insert(id),
            }
        }
        Ok(())
    }
}

/// The build id of the function's module, if it has one and `name` is only an address in it, such as `app+0x11d0`.
fn stripped_build_id(ring: &Ring, id: u32, name: &[u8]) -> Option<Vec<u8>> {
    name.windows(3).find(|&it| it == b"+0x")?;
    let [build_id, ..] = ring.modules().find(|it| it.ids().contains(&id))?.texts()?;
    Some(build_id).filter(|it| !it.is_empty())
}
