//! The symbol and section names that mark a module as instrumented, and quick searches for them. Nothing here locks or allocates.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SectionHeader64};

use crate::raw_file::File;

/// Part of the names of the hooks.
pub const HOOKS: &str = "__cyg_profile_func";
/// Parts of the names of the hooks, and of the functions of `fdr.h`.
pub const IMPORTS: [&str; 2] = [HOOKS, "fdr_"];
/// The sections of sleds and of a recorder.
pub const SECTIONS: [&str; 2] = [fdr_elf::MAP_SECTION, fdr_elf::WRITER_SECTION];
/// gold leaves it in all that it links.
pub const GOLD_SECTION: &str = ".note.gnu.gold-version";
/// Those, and the one that calls for a search for sleds without a map.
pub const SECTIONS_OR_GOLD: [&str; 3] = [SECTIONS[0], SECTIONS[1], GOLD_SECTION];

/// Whether none of `words` occurs in `table`.
pub fn lacks(table: &[u8], words: &[impl AsRef<[u8]>]) -> bool {
    let (start, size) = (table.as_ptr().cast(), table.len());
    // SAFETY: the search reads only within its two slices.
    let find = |word: &[u8]| unsafe { libc::memmem(start, size, word.as_ptr().cast(), word.len()) };
    words.iter().all(|word| find(word.as_ref()).is_null())
}

/// Whether the file has none of these sections. `None` if that cannot be told.
pub fn lacks_sections(
    file: &File,
    header: &FileHeader64<LE>,
    wanted_names: &[&str],
) -> Option<bool> {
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
        if !lacks(chunk, wanted_names) {
            return Some(false);
        }
    }
    Some(true)
}
