//! An ELF file's headers, sections and relocations.

use std::ops::Range;

use object::read::elf::{FileHeader as Header, SectionHeader as _, SectionTable};
use object::{NativeEndian as NE, ReadRef, elf};

/// The file header of this machine's binaries.
#[cfg(target_pointer_width = "64")]
pub type FileHeader = elf::FileHeader64<NE>;
/// The file header of this machine's binaries.
#[cfg(not(target_pointer_width = "64"))]
pub type FileHeader = elf::FileHeader32<NE>;
/// A program header.
pub type Segment = <FileHeader as Header>::ProgramHeader;
type Section = <FileHeader as Header>::SectionHeader;
type Relocation = <FileHeader as Header>::Rela;

/// An ELF file with this machine's word size and byte order.
pub struct Elf<'d, R: ReadRef<'d> = &'d [u8]> {
    pub(crate) data: R,
    pub(crate) header: &'d FileHeader,
    /// The program headers.
    pub segments: &'d [Segment],
    /// The section headers. Empty if the file has none, or they are damaged.
    pub sections: SectionTable<'d, FileHeader, R>,
}

/// Widens a field whose size depends on the target.
pub(crate) fn wide(number: impl Into<u64>) -> u64 {
    number.into()
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    /// Reads the headers. Everything else is read on demand.
    pub fn parse(data: R) -> Option<Self> {
        let header = FileHeader::parse(data).ok()?;
        Some(Self {
            data,
            header,
            segments: header.program_headers(NE, data).ok()?,
            sections: header.sections(NE, data).unwrap_or_default(),
        })
    }

    pub(crate) fn section_header(&self, name: &str) -> Option<&'d Section> {
        Some(self.sections.section_by_name(NE, name.as_bytes())?.1)
    }

    pub(crate) fn section_data(&self, name: &str) -> Option<&'d [u8]> {
        self.section_header(name)?.data(NE, self.data).ok()
    }

    /// The addresses of a section, unless it is missing or empty.
    pub fn section(&self, name: &str) -> Option<Range<u64>> {
        let section = self.section_header(name)?;
        let start = wide(section.sh_addr(NE));
        Some(start..start.checked_add(wide(section.sh_size(NE)))?).filter(|it| !it.is_empty())
    }

    /// The relocations that the loader applies. With `--emit-relocs`, a file has the linker's too.
    pub(crate) fn dynamic_relocations(&self) -> impl Iterator<Item = &'d Relocation> {
        let loaded = (self.sections.iter()).filter(|it| it.sh_flags(NE).contains(elf::SHF_ALLOC));
        loaded.flat_map(|section| {
            let table = section.rela(NE, self.data).ok().flatten();
            table.map_or(&[][..], |it| it.0)
        })
    }
}
