//! Knows the small tools that scripts start by the hundred, and that can neither record nor lead to anything that does.
//!
//! Loading this library would make such a tool a third slower.

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, SectionHeader64};

use super::file::File;

/// A program from elsewhere might start another by a bare instruction, which no import shows.
const FOLDERS: [&[u8]; 2] = [b"/bin/", b"/usr/bin/"];
/// Parts of the names of the functions that record, load code or start a program.
const IMPORTS: [&str; 13] = [
    "__cyg",
    "fdr_",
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
const SECTIONS: [&str; 2] = [fdr_elf::MAP_SECTION, fdr_elf::WRITER_SECTION];
/// Longer tables are not read, to spare the stack of a signal handler.
const MAX_TABLE_BYTES: usize = 3072;

pub fn is_in_system_folder(path: &[u8]) -> bool {
    let mut names = FOLDERS.iter().filter_map(|it| path.strip_prefix(*it));
    names.any(|name| !name.contains(&b'/'))
}

/// Whether the executable needs only glibc, and has none of those imports and sections.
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
    let mut buffer = [0; MAX_TABLE_BYTES];
    let mut table_passes = |offset, size: u64, passes: &dyn Fn(&[u8]) -> bool| {
        let table = file.read_at(offset, buffer.get_mut(..size as usize)?);
        Some(table.len() as u64 == size && passes(table))
    };

    // Linkers put the table of strings in the first segment.
    let (first, strings) = (segment(elf::PT_LOAD)?, values(elf::DT_STRTAB).next()?);
    let within =
        (strings.checked_sub(first.p_vaddr.get(LE))).filter(|&it| it < first.p_filesz.get(LE))?;
    let needs_little = table_passes(
        first.p_offset.get(LE).checked_add(within)?,
        values(elf::DT_STRSZ).next()?,
        &|table| {
            let is_libc =
                |at| (table.get(at as usize..)).is_some_and(|it| it.starts_with(b"libc.so.6\0"));
            values(elf::DT_NEEDED).all(is_libc) && lacks(table, &IMPORTS)
        },
    )?;
    needs_little.then_some(())?;
    let [names] = file.read::<SectionHeader64<LE>, 1>(
        header.e_shoff.get(LE),
        header.e_shstrndx.get(LE).0.into(),
    )?;
    table_passes(names.sh_offset.get(LE), names.sh_size.get(LE), &|table| {
        lacks(table, &SECTIONS)
    })
}

fn lacks(table: &[u8], words: &[&str]) -> bool {
    // SAFETY: the search reads only within its two slices.
    let find = |word: &str| unsafe {
        libc::memmem(
            table.as_ptr().cast(),
            table.len(),
            word.as_ptr().cast(),
            word.len(),
        )
    };
    words.iter().all(|word| find(word).is_null())
}
