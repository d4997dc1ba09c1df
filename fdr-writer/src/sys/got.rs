//! GOT entries, and the other relocated words in which a module holds the address of an imported function.

use std::cell::OnceCell;
use std::ffi::CStr;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use object::elf;

use super::lookup::{Module, Symbols};
use super::protection::{Writable, pages};

/// The kinds of relocation by which a module gets the address of a function: for calls, for its table, and for data.
/// There are none for a CPU that is not known.
pub const IMPORTS: &[elf::RelocationType] = if cfg!(target_pointer_width = "32") {
    &[]
} else if cfg!(target_arch = "x86_64") {
    &[
        elf::R_X86_64_JUMP_SLOT,
        elf::R_X86_64_GLOB_DAT,
        elf::R_X86_64_64,
    ]
} else if cfg!(target_arch = "aarch64") {
    &[
        elf::R_AARCH64_JUMP_SLOT,
        elf::R_AARCH64_GLOB_DAT,
        elf::R_AARCH64_ABS64,
    ]
} else {
    &[]
};

/// A module's imports. Those that RELRO seals are writable from the first change until this is dropped.
pub struct Got<'a> {
    module: Module<'a>,
    unsealed: OnceCell<Writable>,
}

/// One such word.
pub struct GotEntry<'a> {
    got: &'a Got<'a>,
    symbols: Symbols<'a>,
    /// An index into `symbols`.
    symbol: u32,
    is_call: bool,
    /// Aligned, and inside one of the module's writable segments.
    word: &'a AtomicUsize,
}

impl<'a> Got<'a> {
    /// That of `module`.
    pub fn of(module: Module<'a>) -> Self {
        let unsealed = OnceCell::new();
        Self { module, unsealed }
    }

    /// All of its words.
    pub fn entries(&self) -> impl Iterator<Item = GotEntry<'_>> {
        let symbols = self.module.symbols().filter(|_| !IMPORTS.is_empty());
        symbols.into_iter().flat_map(move |symbols| {
            symbols.relocations().filter_map(move |&[offset, info, _]| {
                let kind = IMPORTS.iter().position(|kind| kind.0 == info as u32)?;
                let address = self.module.bias.wrapping_add(offset as usize);
                let is_data = self.module.is_writable(address);
                (is_data && address.is_multiple_of(size_of::<usize>())).then(|| GotEntry {
                    got: self,
                    symbols,
                    symbol: (info >> 32) as u32,
                    is_call: kind == 0,
                    // SAFETY: it is aligned, and mapped for as long as the module is borrowed.
                    word: unsafe { AtomicUsize::from_ptr(address as *mut usize) },
                })
            })
        })
    }

    /// The loader protects those pages that end within the segment.
    fn sealed_pages(&self, address: usize) -> Option<Range<usize>> {
        let page_start = |address| pages(address..address).start;
        (self.module.spans_of(libc::PT_GNU_RELRO))
            .map(|span| page_start(span.start)..page_start(span.end))
            .find(|sealed| sealed.contains(&address))
    }
}

impl<'a> GotEntry<'a> {
    /// The symbol that it stands for.
    pub fn name(&self) -> &'a CStr {
        // SAFETY: the index comes from one of the module's relocations.
        unsafe { self.symbols.name(self.symbol) }.unwrap_or_default()
    }

    /// The version of it that the module asks another for.
    pub fn version(&self) -> Option<&'a CStr> {
        // SAFETY: the index comes from one of the module's relocations.
        (self.symbols).needed_version(unsafe { self.symbols.version(self.symbol) })
    }

    /// The address that it holds.
    pub fn target(&self) -> usize {
        self.word.load(Acquire)
    }

    /// Whether it serves only calls. Any other may be a variable, which the program can change.
    pub fn is_call(&self) -> bool {
        self.is_call
    }

    /// Whether it leads back into the module, as it does until the loader looks it up at the first call.
    pub fn is_unresolved(&self) -> bool {
        self.is_call && self.got.module.contains(self.target())
    }

    /// Has it lead to `target`, unless it is a variable that the program changes meanwhile.
    ///
    /// # Safety
    /// The function at `target` must have the signature and the effects of the one that is imported.
    pub unsafe fn redirect(&self, target: usize) -> io::Result<()> {
        let (before, address) = (self.target(), self.word.as_ptr().addr());
        // Linkers make one such segment. A second is opened for each change.
        let mut _other = None;
        if let Some(sealed) = self.got.sealed_pages(address)
            && !(self.got.unsealed.get()).is_some_and(|it| it.contains(address))
        {
            // SAFETY: the protection is the one that the loader gave.
            _other = (self.got.unsealed)
                .set(unsafe { Writable::new(sealed, libc::PROT_READ) }?)
                .err();
        }
        if self.is_call {
            self.word.store(target, Release);
        } else {
            let _ = self.word.compare_exchange(before, target, Release, Relaxed);
        }
        Ok(())
    }
}
