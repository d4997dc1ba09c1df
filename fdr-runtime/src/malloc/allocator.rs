//! Finds the allocator that the loader gives to the program.
//!
//! `dlsym` will not do: for a function whose address an executable takes, it may give that
//! executable's stub, which then leads to the wrapper.

use std::sync::atomic::Ordering::Release;

use fdr_elf::WRITER_SECTION;
use object::LittleEndian as LE;
use object::elf::{self, SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::Sym;

use super::wrappers::{FUNCTIONS, MALLOC, REAL};
use crate::loader::Image;
use crate::module_file::ModuleFile;
use crate::problem::Problem;

/// What only the C library defines. No module after it is searched.
const OF_LIBC: &str = "gnu_get_libc_version";
/// The names under which other allocators are linked into executables, Rust's above all.
const BUILT_IN: [&str; 6] = [
    "malloc",
    "_rjem_malloc",
    "_rjem_mallocx",
    "je_malloc",
    "mi_malloc_aligned",
    "tc_malloc",
];

/// What is known of the process's allocators.
pub struct Allocator {
    /// Where the module that defines the program's `malloc` begins.
    module: usize,
    /// Whether another module defines a `malloc` too.
    pub has_competitor: bool,
}

impl Allocator {
    /// Fills in [`REAL`], or says why it cannot.
    pub fn find(images: &[Image]) -> Option<Self> {
        let executable = images.first()?;
        if fdr_writer::internal::got::IMPORTS.is_empty() {
            Problem::ImportsOfOtherCpu.report(executable);
            return None;
        }
        if let Some(name) = built_in(executable) {
            Problem::BuiltInAllocator(name).report(executable);
        }
        let (mut first, mut module) = ([None; FUNCTIONS.len()], None);
        for image in images.iter().filter(|image| !image.is_vdso()) {
            let Some(defined) = Definitions::of(image, SHT_DYNSYM) else {
                // It may be the allocator.
                Problem::AllocatorUnknown.report(image);
                return None;
            };
            let is_allocator = module.is_none() && defined.has(FUNCTIONS[MALLOC].name);
            module = module.or(is_allocator.then(|| image.extent().start));
            for (function, first) in FUNCTIONS.iter().zip(&mut first) {
                let is_wrapped = is_allocator || function.is_standard();
                let found = defined.address(function.name);
                *first = first.or(found.map(|address| if is_wrapped { address } else { 0 }));
            }
            if defined.has(OF_LIBC) {
                break;
            }
        }
        // Symbol versions can make the loader choose otherwise. What it gave to this library shows that.
        let given = libc::malloc as *const () as usize;
        if first[MALLOC] != Some(given) && !executable.extent().contains(&given) {
            Problem::AllocatorAmbiguous.report(executable);
            return None;
        }
        for (real, address) in REAL.iter().zip(first) {
            real.store(address.unwrap_or(0), Release);
        }
        Some(Self {
            module: module?,
            has_competitor: false,
        })
    }

    /// Looks for another `malloc` in a module.
    pub fn notice_competitor(&mut self, image: &Image) {
        self.has_competitor = self.has_competitor
            || image.extent().start != self.module
                && Definitions::of(image, SHT_DYNSYM)
                    .is_none_or(|defined| defined.has(FUNCTIONS[MALLOC].name));
    }
}

/// The name of an allocator that is part of the executable, unless that may report its allocations itself.
fn built_in(executable: &Image) -> Option<&'static str> {
    let file = ModuleFile::of(executable).ok()?;
    let embeds_writer = file
        .loaded_section(WRITER_SECTION, executable)
        .ok()?
        .is_some();
    let tables = [SHT_DYNSYM, SHT_SYMTAB].map(|kind| Definitions::of(executable, kind));
    let is_defined = |name: &&str| tables.iter().flatten().any(|defined| defined.has(name));
    let found = BUILT_IN.into_iter().find(is_defined)?;
    let is_wrapped = embeds_writer && tables.iter().flatten().any(|defined| defined.has_wrapper);
    (!is_wrapped).then_some(found)
}

/// The functions of interest that a module defines.
struct Definitions {
    /// The address is 0 where a resolver chooses it.
    addresses: Vec<(&'static str, usize)>,
    /// Whether it has the writer's global allocator.
    has_wrapper: bool,
}

impl Definitions {
    fn of(image: &Image, kind: elf::SectionType) -> Option<Self> {
        let file = ModuleFile::of(image).ok()?;
        let symbols = file.sections().ok()?.symbols(LE, file.bytes(), kind).ok()?;
        let wanted = FUNCTIONS
            .iter()
            .map(|function| function.name)
            .chain(BUILT_IN)
            .chain([OF_LIBC]);
        let (mut addresses, mut has_wrapper) = (Vec::new(), false);
        for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(LE)) {
            let name = symbols.symbol_name(LE, symbol).unwrap_or_default();
            if let Some(name) = wanted.clone().find(|wanted| wanted.as_bytes() == name) {
                let address = image.bias.wrapping_add(symbol.st_value(LE) as usize);
                addresses.push((
                    name,
                    if symbol.st_type() == elf::STT_FUNC {
                        address
                    } else {
                        0
                    },
                ));
            }
            has_wrapper |= kind == SHT_SYMTAB
                && str::from_utf8(name)
                    .is_ok_and(|name| name.contains("Sampled") && name.contains("fdr_writer"));
        }
        Some(Self {
            addresses,
            has_wrapper,
        })
    }

    fn address(&self, name: &str) -> Option<usize> {
        let found = self.addresses.iter().find(|(defined, _)| *defined == name);
        found.map(|&(_, address)| address)
    }

    fn has(&self, name: &str) -> bool {
        self.address(name).is_some()
    }
}
