//! Finds the source line of an address in DWARF.

use std::borrow::Cow;
use std::convert::Infallible;
use std::io::Read;

use addr2line::Context;
use addr2line::gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection};

use super::Elf;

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

    pub(super) fn lines(&self) -> Option<Lines<'_>> {
        let dwarf = self.0.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        Context::from_dwarf(dwarf).ok().map(Lines)
    }
}

impl Lines<'_> {
    /// The file, line and column of `address`.
    pub(super) fn find(&self, address: u64) -> Option<(String, u32, u32)> {
        let found = self.0.find_location(address).ok()??;
        let (line, column) = (found.line.unwrap_or(0), found.column.unwrap_or(0));
        Some((found.file?.to_owned(), line, column))
    }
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
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stored.data)),
        CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(stored.data).ok()?),
        _ => return None,
    };
    let mut bytes = Vec::new();
    let mut limited = decoder.take(stored.uncompressed_size.min(u32::MAX.into()));
    limited.read_to_end(&mut bytes).ok()?;
    Some(bytes.into())
}
