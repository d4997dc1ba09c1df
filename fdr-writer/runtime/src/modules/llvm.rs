//! Hears when LLVM's own runtime, which is linked into the executable, changes sleds.
//!
//! Its functions are hidden, but it brackets each change with calls of `mprotect`. So the
//! executable's import of that, and nobody else's, is led here.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Release;

use object::read::elf::{Rela, SectionHeader};
use object::{LittleEndian as LE, SymbolIndex};

use super::file::ModuleFile;
use super::image::Image;
use super::with_modules;
use crate::arch;
use crate::memory::{self, CODE, Writable};

/// Starts listening, if the executable may have LLVM's runtime.
pub fn listen(executable: &Image) -> Option<()> {
    let file = ModuleFile::of(executable).ok()?;
    let sections = file.sections().ok()?;
    // The runtime starts from there, and little else does.
    sections.section_by_name(LE, b".preinit_array")?;
    for (relocations, symbols) in sections
        .iter()
        .filter_map(|section| section.rela(LE, file.bytes()).ok()?)
    {
        let Ok(symbols) = sections.symbol_table_by_index(LE, file.bytes(), symbols) else {
            continue;
        };
        for import in relocations
            .iter()
            .filter(|relocation| arch::IMPORTS.contains(&relocation.r_type(LE, false)))
        {
            let symbol = symbols.symbol(SymbolIndex(import.r_sym(LE, false) as usize));
            if symbol.and_then(|symbol| symbols.symbol_name(LE, symbol)) == Ok(b"mprotect") {
                redirect(
                    executable,
                    executable.bias.wrapping_add(import.r_offset(LE) as usize),
                );
            }
        }
    }
    Some(())
}

fn redirect(executable: &Image, slot: usize) -> Option<()> {
    let bytes = slot..slot
        .checked_add(size_of::<usize>())
        .filter(|_| slot.is_multiple_of(size_of::<usize>()))?;
    let segment = executable.segment_with(&bytes)?;
    // The loader protects those pages that end within this range.
    let is_sealed = executable.segments_of(libc::PT_GNU_RELRO).any(|sealed| {
        memory::pages(sealed.bytes.clone()).start <= slot
            && memory::pages(bytes.clone()).end <= sealed.bytes.end
    });
    // SAFETY: the protection is the one that the loader gave, and the slot holds a function of this type.
    unsafe {
        let _writable = Writable::new(
            bytes,
            if is_sealed {
                libc::PROT_READ
            } else {
                segment.access
            },
        )
        .ok()?;
        AtomicUsize::from_ptr(slot as *mut usize).store(mprotect as *const () as usize, Release);
    }
    Some(())
}

unsafe extern "C" fn mprotect(start: *mut c_void, length: usize, access: c_int) -> c_int {
    let bytes = start as usize..(start as usize).wrapping_add(length);
    let tell = |is_changing| {
        with_modules(|modules, loader, recording| {
            let (image, module) = modules.at(loader, bytes.start)?;
            module.share(&image, recording, &bytes, is_changing);
            Some(())
        })
    };
    if access == CODE | libc::PROT_WRITE {
        tell(true);
    }
    // SAFETY: this is what the program asked for.
    let result = unsafe { memory::protect(&bytes, access) };
    if access == CODE && result.is_ok() {
        tell(false);
    }
    result.map_or(-1, |()| 0)
}
