//! Finds the source line and the inlined functions of an address in DWARF.

use std::borrow::Cow;
use std::convert::Infallible;
use std::io::Read;
use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection};
use rustc_hash::FxHashSet;

use super::definition;
use super::file::Elf;
use super::qualified::{ScopeTrees, is_cpp};
use crate::code::{Line, Scope};

/// A compressed section that claims to be larger than these allow counts as damaged.
const EXPANSION_ALLOWANCE: u64 = 16 << 20;
const MAX_RATIO: u64 = 100;

/// The paths seen so far, which lines share.
pub(super) type Files = FxHashSet<Arc<str>>;

/// The debug sections that lines need. One that is missing or damaged is empty.
pub(super) struct Sections<'a>(DwarfSections<Cow<'a, [u8]>>);

/// The line tables, each parsed when first used.
pub(super) struct Lines<'a>(Context<EndianSlice<'a, LittleEndian>>);

impl<'a> Sections<'a> {
    pub(super) fn read(elf: &Elf<'a>) -> Self {
        let Ok(sections) =
            DwarfSections::load(|id| Ok::<_, Infallible>(section(elf, id).unwrap_or_default()));
        Self(sections)
    }

    pub(super) fn lines<'s>(&'s self, supplement: Option<&'s Self>) -> Option<Lines<'s>> {
        let borrow = |all: &'s Self| all.0.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        let mut dwarf = borrow(self);
        if let Some(supplement) = supplement {
            dwarf.set_sup(borrow(supplement));
        }
        Context::from_dwarf(dwarf).ok().map(Lines)
    }
}

impl Lines<'_> {
    /// The file, line and column of `address`.
    pub(super) fn find(&self, address: u64) -> Option<(String, u32, u32)> {
        let found = self.0.find_location(searchable(address)?).ok()??;
        let (line, column) = (found.line.unwrap_or(0), found.column.unwrap_or(0));
        Some((found.file?.to_owned(), line, column))
    }

    /// The functions at `address`, innermost first.
    pub(super) fn scopes(
        &self,
        address: u64,
        files: &mut Files,
        scope_trees: &mut ScopeTrees,
    ) -> Option<Vec<Scope>> {
        let address = searchable(address)?;
        let mut frames = self.0.find_frames(address).skip_all_loads().ok()?;
        let unit = self.0.find_dwarf_and_unit(address).skip_all_loads();
        let mut scopes = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let name = frame.function.and_then(|function| {
                let name = function.raw_name().ok()?.into_owned();
                let is_bare = function.language.is_some_and(is_cpp) && !name.starts_with("_Z");
                let full = frame
                    .dw_die_offset
                    .filter(|_| is_bare)
                    .and_then(|offset| scope_trees.name(unit?, offset));
                Some(full.filter(|full| full.ends_with(&name)).unwrap_or(name))
            });
            let line = (frame.location)
                .and_then(|found| line_in(files, found.file?, found.line.unwrap_or(0)));
            let definition = frame.dw_die_offset.and_then(|offset| {
                let (path, number) = definition::find(unit?, offset)?;
                line_in(files, &path, number)
            });
            scopes.push(Scope {
                name,
                line,
                definition,
            });
        }
        Some(scopes)
    }
}

fn line_in(files: &mut Files, path: &str, number: u32) -> Option<Line> {
    if !files.contains(path) {
        files.insert(path.into());
    }
    let file = Arc::clone(files.get(path)?);
    Some(Line { file, number })
}

/// `addr2line` adds 1 to an address, and no range holds the last one.
fn searchable(address: u64) -> Option<u64> {
    (address < u64::MAX).then_some(address)
}

fn section<'a>(elf: &Elf<'a>, id: SectionId) -> Option<Cow<'a, [u8]>> {
    // These describe variables and macros, and are large.
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    if matches!(
        id,
        DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes
    ) {
        return None;
    }
    let stored = elf.section_by_name(id.name())?.compressed_data().ok()?;
    // `object` can do this too, but allocates whatever size the file claims.
    let decoder: Box<dyn Read> = match stored.format {
        CompressionFormat::None => return Some(stored.data.into()),
        CompressionFormat::Zlib => fdr_input::zlib_section(stored.data),
        CompressionFormat::Zstandard => fdr_input::zstd_section(stored.data).ok()?,
        _ => return None,
    };
    let max_size =
        (EXPANSION_ALLOWANCE + stored.data.len() as u64 * MAX_RATIO).min(u32::MAX.into());
    if stored.uncompressed_size > max_size {
        return None;
    }
    let mut bytes = Vec::new();
    let mut limited = decoder.take(stored.uncompressed_size);
    limited.read_to_end(&mut bytes).ok()?;
    Some(bytes.into())
}
