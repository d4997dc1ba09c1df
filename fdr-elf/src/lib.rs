//! No part of the API: what the recorder and the supervisor read of ELF files.
//!
//! Both list a module's functions with this code, so that they agree on ids without passing names to each other.
//! Addresses are those in the file, unless a function says otherwise.

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only our own crates use it")]

mod debug_file;
mod hooks;
mod sleds;
mod symbols;

use std::fs::Metadata;
use std::ops::Range;

pub use debug_file::DebugFiles;
pub use hooks::Hooked;
use object::read::elf::{
    FileHeader as _, NoteIterator, ProgramHeader, SectionHeader as _, SectionTable,
};
use object::{NativeEndian as NE, ReadRef, elf};
pub use sleds::{Kind, MAP_SECTION, Sled};
pub use symbols::Symbols;

#[cfg(target_pointer_width = "64")]
pub type FileHeader = elf::FileHeader64<NE>;
#[cfg(not(target_pointer_width = "64"))]
pub type FileHeader = elf::FileHeader32<NE>;
pub type Segment = <FileHeader as object::read::elf::FileHeader>::ProgramHeader;
type Section = <FileHeader as object::read::elf::FileHeader>::SectionHeader;

/// Marks a module that embeds `fdr-writer`.
pub const WRITER_SECTION: &str = "fdr_writer";

/// A file for this kind of machine.
pub struct Elf<'d, R: ReadRef<'d> = &'d [u8]> {
    data: R,
    header: &'d FileHeader,
    pub segments: &'d [Segment],
    /// Empty if the file has none, or they are damaged.
    pub sections: SectionTable<'d, FileHeader, R>,
}

/// Numbers are as wide as addresses.
fn wide(number: impl Into<u64>) -> u64 {
    number.into()
}

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    pub fn parse(data: R) -> Option<Self> {
        let header = FileHeader::parse(data).ok()?;
        Some(Self {
            data,
            header,
            segments: header.program_headers(NE, data).ok()?,
            sections: header.sections(NE, data).unwrap_or_default(),
        })
    }

    /// Empty if it has none.
    pub fn build_id(&self) -> &'d [u8] {
        build_id(self.segments, |segment| segment.data(NE, self.data).ok()).unwrap_or_default()
    }

    fn section_header(&self, name: &str) -> Option<&'d Section> {
        Some(self.sections.section_by_name(NE, name.as_bytes())?.1)
    }

    fn section_data(&self, name: &str) -> Option<&'d [u8]> {
        self.section_header(name)?.data(NE, self.data).ok()
    }

    /// The addresses of a section, unless it is missing or empty.
    pub fn section(&self, name: &str) -> Option<Range<u64>> {
        let section = self.section_header(name)?;
        let start = wide(section.sh_addr(NE));
        Some(start..start.checked_add(wide(section.sh_size(NE)))?).filter(|it| !it.is_empty())
    }
}

/// The GNU build id among the notes of `segments`, in a file or in memory.
pub fn build_id<'a>(
    segments: &[Segment],
    contents: impl Fn(&Segment) -> Option<&'a [u8]>,
) -> Option<&'a [u8]> {
    let lists = segments.iter().filter(|it| it.p_type(NE) == elf::PT_NOTE);
    lists
        .filter_map(|list| {
            NoteIterator::<FileHeader>::new(NE, list.p_align(NE), contents(list)?).ok()
        })
        .flat_map(|notes| notes.map_while(Result::ok))
        .find(|note| note.n_type(NE) == elf::NT_GNU_BUILD_ID && note.name() == elf::ELF_NOTE_GNU)
        .map(|note| note.desc())
}

/// Tells a file from others: its device, its inode, its size, and its time of modification in seconds and nanoseconds.
pub type Stamp = [[u8; 8]; 5];

#[cfg(unix)]
pub fn stamp(file: &Metadata) -> Stamp {
    use std::os::unix::fs::MetadataExt;
    let (seconds, nanoseconds) = (file.mtime() as u64, file.mtime_nsec() as u64);
    [file.dev(), file.ino(), file.size(), seconds, nanoseconds].map(u64::to_le_bytes)
}
