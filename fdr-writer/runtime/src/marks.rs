//! Tells quickly, by its tables of names, that a module has nothing to record. Nothing here locks or allocates.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SectionHeader64};

use crate::raw_file::File;

/// Parts of the names of the hooks, and of the functions of `fdr.h`.
pub const IMPORTS: [&str; 2] = ["__cyg_profile_func", "fdr_"];
const SECTIONS: [&str; 2] = [fdr_elf::MAP_SECTION, fdr_elf::WRITER_SECTION];

/// Whether none of `words` stands in `table`.
pub fn lacks(table: &[u8], words: &[&str]) -> bool {
    let (start, size) = (table.as_ptr().cast(), table.len());
    // SAFETY: the search reads only within its two slices.
    let find = |word: &str| unsafe { libc::memmem(start, size, word.as_ptr().cast(), word.len()) };
    words.iter().all(|word| find(word).is_null())
}

/// Whether the file has neither sleds nor a recorder. `None` if that cannot be told.
pub fn lacks_sections(file: &File, header: &FileHeader64<LE>) -> Option<bool> {
    const CHUNK: usize = 1024;
    const OVERLAP: usize = 32;
    let index = Some(header.e_shstrndx.get(LE).0).filter(|&index| index != 0)?;
    let [names] = file.read::<SectionHeader64<LE>, 1>(header.e_shoff.get(LE), index.into())?;
    let (first, size) = (names.sh_offset.get(LE), names.sh_size.get(LE));
    for at in (0..size).step_by(CHUNK - OVERLAP) {
        let buffer = &mut [0; CHUNK][..CHUNK.min((size - at) as usize)];
        let wanted = buffer.len();
        let chunk =
            Some(file.read_at(first.checked_add(at)?, buffer)).filter(|it| it.len() == wanted)?;
        if !lacks(chunk, &SECTIONS) {
            return Some(false);
        }
    }
    Some(true)
}
