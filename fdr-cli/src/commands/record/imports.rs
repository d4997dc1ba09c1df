//! Rewrites what the preloaded library asks of the loader, so that every loader accepts it.
//!
//! A child inherits `LD_PRELOAD` whatever its C library, and dies if a library, version or symbol is missing. The
//! linker asks for those of the machine that built `fdr`. The library itself calls only what every C library has:
//! see its module `compat`.

use object::elf::{self, Dyn64, FileHeader64, SectionHeader64, Sym64, Vernaux, Verneed, Versym};
use object::read::elf::{FileHeader, SectionHeader};
use object::{NativeEndian as NE, Pod, SectionIndex};

/// musl's loader takes this name for itself too.
const LIBC: &[u8] = b"libc.so.6";
/// The last release of glibc 2 whose versions stay required. Without a version a symbol gets its oldest one, which is
/// wrong for `realpath` and other early ones.
const NEWEST_REQUIRED: u32 = 17;

/// Gives `library` with only libc needed, no recent version required, and every import weak.
///
/// Gives `None` unless it is a 64-bit library that is linked with glibc.
pub fn relax(library: &[u8]) -> Option<Vec<u8>> {
    let header = FileHeader64::<NE>::parse(library).ok()?;
    let sections = header.sections(NE, library).ok()?;
    let section = |kind| sections.iter().find(|it| it.sh_type(NE) == kind);
    let names = SectionIndex(section(elf::SHT_DYNSYM)?.sh_link(NE) as usize);
    let names = sections.strings(NE, library, names).ok()?;

    let (mut files, _) = sections.gnu_verneed(NE, library).ok()??;
    let (file, mut versions) = std::iter::from_fn(|| files.next().ok()?)
        .find(|(file, _)| file.file(NE, names) == Ok(LIBC))?;
    let required: Vec<_> = std::iter::from_fn(|| versions.next().ok()?)
        .filter(|version| version.name(NE, names).is_ok_and(stays_required))
        .copied()
        .collect();

    let mut copy = library.to_vec();
    write_requirements(
        contents(&mut copy, section(elf::SHT_GNU_VERNEED)?)?,
        *file,
        &required,
    )?;
    for Versym(index) in contents::<Versym<NE>>(&mut copy, section(elf::SHT_GNU_VERSYM)?)? {
        let is_required = |version: &Vernaux<NE>| version.vna_other.get(NE).0 == index.get(NE).0;
        if index.get(NE).0 > elf::VER_NDX_GLOBAL.0 && !required.iter().any(is_required) {
            index.set(NE, elf::VER_NDX_GLOBAL.into());
        }
    }
    let symbols = contents::<Sym64<NE>>(&mut copy, section(elf::SHT_DYNSYM)?)?;
    for symbol in symbols.iter_mut().skip(1) {
        if symbol.st_shndx.get(NE) == elf::SHN_UNDEF {
            symbol.set_st_info(elf::STB_WEAK, symbol.st_type());
        }
    }
    let entries = contents::<Dyn64<NE>>(&mut copy, section(elf::SHT_DYNAMIC)?)?;
    let is_unwanted = |entry: &Dyn64<NE>| {
        entry.d_tag.get(NE) == elf::DT_NEEDED && names.get(entry.d_val.get(NE) as u32) != Ok(LIBC)
    };
    // The sort is stable, and moves them behind the entry that ends the list.
    entries.sort_by_key(is_unwanted);
    let count = (entries.iter_mut()).find(|entry| entry.d_tag.get(NE) == elf::DT_VERNEEDNUM)?;
    count.d_val.set(NE, 1);
    Some(copy)
}

fn stays_required(version: &[u8]) -> bool {
    let minor = || {
        let numbers = str::from_utf8(version).ok()?.strip_prefix("GLIBC_2.")?;
        numbers.split('.').next()?.parse::<u32>().ok()
    };
    // A loader that does not know packed relocations would run the library without them.
    version == b"GLIBC_ABI_DT_RELR" || minor().is_some_and(|minor| minor <= NEWEST_REQUIRED)
}

fn contents<'a, T: Pod>(file: &'a mut [u8], section: &SectionHeader64<NE>) -> Option<&'a mut [T]> {
    let (start, size) = section.file_range(NE)?;
    let bytes = file.get_mut(start as usize..)?.get_mut(..size as usize)?;
    object::slice_from_all_bytes_mut(bytes).ok()
}

/// Replaces a table of required versions by one for a single `file`.
fn write_requirements(
    table: &mut [u8],
    mut file: Verneed<NE>,
    versions: &[Vernaux<NE>],
) -> Option<()> {
    file.vn_cnt.set(NE, versions.len() as u16);
    file.vn_aux.set(NE, size_of_val(&file) as u32);
    file.vn_next.set(NE, 0);
    let (first, rest) = object::from_bytes_mut(table).ok()?;
    *first = file;
    let (written, _) = object::slice_from_bytes_mut(rest, versions.len()).ok()?;
    written.copy_from_slice(versions);
    for version in written.iter_mut() {
        version.vna_next.set(NE, size_of::<Vernaux<NE>>() as u32);
    }
    written.last_mut()?.vna_next.set(NE, 0);
    Some(())
}
