//! Knows the small tools that scripts start by the hundred, and that can neither record nor lead to anything that does.
//!
//! Loading this library would make such a tool a third slower.

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64};

use crate::markers;
use crate::raw_file::File;

/// A program from elsewhere might start another by a bare instruction, which no import shows.
const FOLDERS: [&[u8]; 2] = [b"/bin/", b"/usr/bin/"];
/// Parts of the names of the functions that load code or start a program.
const IMPORTS: [&str; 11] = [
    "dlopen",
    "dlmopen",
    "dlsym",
    "dlvsym",
    "exec",
    "spawn",
    "system",
    "popen",
    "wordexp",
    "syscall",
    "pthread_create",
];

/// A program with more names is no small tool.
const MAX_TABLE_BYTES: usize = 4096;

pub fn is_in_system_folder(path: &[u8]) -> bool {
    let mut names = FOLDERS.iter().filter_map(|it| path.strip_prefix(*it));
    names.any(|name| !name.contains(&b'/'))
}

/// Whether the executable needs only glibc, and has neither those imports nor anything to record.
#[inline(never)]
pub fn is_self_contained(file: &File, header: &FileHeader64<LE>) -> Option<bool> {
    let segments = file.read::<ProgramHeader64<LE>, 16>(header.e_phoff.get(LE), 0)?;
    let segments = segments.get(..header.e_phnum.get(LE).into())?;
    let segment = |kind| segments.iter().find(|it| it.p_type.get(LE) == kind);
    let entries = file.read::<Dyn64<LE>, 48>(segment(elf::PT_DYNAMIC)?.p_offset.get(LE), 0)?;
    let entries = &entries[..(entries.iter()).position(|it| it.d_tag.get(LE) == elf::DT_NULL)?];
    let values = |tag| {
        let tagged = entries.iter().filter(move |it| it.d_tag.get(LE) == tag);
        tagged.map(|it| it.d_val.get(LE))
    };
    // Linkers put the table of strings in the first segment.
    let (first, strings) = (segment(elf::PT_LOAD)?, values(elf::DT_STRTAB).next()?);
    let within =
        (strings.checked_sub(first.p_vaddr.get(LE))).filter(|&it| it < first.p_filesz.get(LE))?;
    let (mut buffer, size) = ([0; MAX_TABLE_BYTES], values(elf::DT_STRSZ).next()? as usize);
    let table = &*file.read_at(
        first.p_offset.get(LE).checked_add(within)?,
        buffer.get_mut(..size)?,
    );
    let is_libc = |at| (table.get(at as usize..)).is_some_and(|it| it.starts_with(b"libc.so.6\0"));
    Some(
        table.len() == size
            && values(elf::DT_NEEDED).all(is_libc)
            && markers::lacks(table, &markers::IMPORTS)
            && markers::lacks(table, &IMPORTS)
            && markers::lacks_sections(file, header, &markers::SECTIONS)?,
    )
}
