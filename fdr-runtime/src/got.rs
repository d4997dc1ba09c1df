//! GOT entries, and the other relocated words in which a module holds the address of an imported function.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use object::read::elf::{Rela, SectionHeader};
use object::{LittleEndian as LE, SymbolIndex, elf};

use crate::arch;
use crate::loader::Image;
use crate::memory::{self, Writable};
use crate::module_file::ModuleFile;
use crate::problem::Problem;

/// One such word.
pub struct GotEntry<'a> {
    /// The symbol that it stands for.
    pub name: &'a [u8],
    kind: elf::RelocationType,
    /// Aligned, and inside one of the image's writable segments.
    bytes: Range<usize>,
    image: &'a Image<'a>,
}

/// The imports of `image`, which was loaded from `file`.
pub fn got_entries<'a>(
    file: &'a ModuleFile,
    image: &'a Image<'a>,
) -> Result<impl Iterator<Item = GotEntry<'a>>, Problem> {
    let (sections, data) = (file.sections()?, file.bytes());
    let tables = sections.iter().filter_map(move |section| {
        let (relocations, symbols) = section.rela(LE, data).ok()??;
        let symbols = sections.symbol_table_by_index(LE, data, symbols).ok()?;
        // With `--emit-relocs`, the linker's own are there too.
        let is_for_loader =
            sections.section(symbols.section()).ok()?.sh_type(LE) == elf::SHT_DYNSYM;
        is_for_loader.then_some((relocations, symbols))
    });
    Ok(tables.flat_map(move |(relocations, symbols)| {
        relocations.iter().filter_map(move |relocation| {
            let kind =
                Some(relocation.r_type(LE, false)).filter(|kind| arch::IMPORTS.contains(kind))?;
            let symbol = symbols.symbol(SymbolIndex(relocation.r_sym(LE, false) as usize));
            let start = image.bias.wrapping_add(relocation.r_offset(LE) as usize);
            let bytes = start..start.checked_add(size_of::<usize>())?;
            let is_data = image.segment_with(&bytes)?.access & libc::PROT_WRITE != 0;
            (is_data && start.is_multiple_of(size_of::<usize>())).then_some(GotEntry {
                name: symbols.symbol_name(LE, symbol.ok()?).ok()?,
                kind,
                bytes,
                image,
            })
        })
    }))
}

impl GotEntry<'_> {
    fn word(&self) -> &AtomicUsize {
        // SAFETY: it is aligned, and mapped for as long as the image is borrowed.
        unsafe { AtomicUsize::from_ptr(self.bytes.start as *mut usize) }
    }

    /// The address that it holds.
    pub fn target(&self) -> usize {
        self.word().load(Acquire)
    }

    /// Whether it serves only calls. Any other may be a variable, which the program can change.
    pub fn is_call(&self) -> bool {
        arch::IMPORTS.first() == Some(&self.kind)
    }

    /// Whether it leads back into the module, as it does until the loader looks it up at the first call.
    pub fn is_unresolved(&self) -> bool {
        self.is_call() && self.image.extent().contains(&self.target())
    }

    /// # Safety
    /// The function at `target` must have the signature and the effects of the one that is imported.
    pub unsafe fn redirect(&self, target: usize) -> io::Result<()> {
        // The loader protects those pages that end within this range.
        let is_sealed = self.image.segments_of(libc::PT_GNU_RELRO).any(|sealed| {
            memory::pages(sealed.bytes.clone()).start <= self.bytes.start
                && memory::pages(self.bytes.clone()).end <= sealed.bytes.end
        });
        // SAFETY: the protection is the one that the loader gave.
        let unseal = || unsafe { Writable::new(self.bytes.clone(), libc::PROT_READ) };
        let _writable = is_sealed.then(unseal).transpose()?;
        self.word().store(target, Release);
        Ok(())
    }
}
