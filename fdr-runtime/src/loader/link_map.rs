//! Searches the loader's list of modules without its lock, which a signal handler or a forked child cannot take.
//!
//! The modules that come with the program are first in the list, and never leave it. So a search is safe from
//! `dlclose` as long as it is for a name that one of them defines.

use std::ffi::{CStr, c_char, c_int};
use std::{iter, ptr};

use fdr_writer::internal::lookup::{Dynamic, Symbols};

/// The public start of `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    pub bias: usize,
    name: *const c_char,
    dynamic: *const Dynamic,
    next: *const LinkMap,
    previous: *const LinkMap,
}

/// The start of `struct r_debug`, by which a debugger finds the list.
#[repr(C)]
struct Rendezvous {
    version: c_int,
    first: *const LinkMap,
}

/// glibc exports the structure, and musl a pointer to it. The other of the two is null.
#[repr(C)]
struct Exports {
    glibc: *const Rendezvous,
    musl: *const *const Rendezvous,
}

// Stable Rust has no weak references.
std::arch::global_asm!(
    ".weak _r_debug, _dl_debug_addr",
    ".pushsection .data.rel.ro.fdr_loader_exports, \"aw\"",
    ".balign 8",
    ".globl fdr_loader_exports",
    ".hidden fdr_loader_exports",
    "fdr_loader_exports:",
    ".dc.a _r_debug, _dl_debug_addr",
    ".popsection",
);

unsafe extern "C" {
    static fdr_loader_exports: Exports;
    /// The linker puts it at this module's own dynamic section.
    static _DYNAMIC: Dynamic;
    /// And this at its ELF header.
    static __ehdr_start: libc::Elf64_Ehdr;
}

impl LinkMap {
    /// The module's path, as the loader was given it.
    pub fn name(&self) -> &CStr {
        // SAFETY: the loader gives every module a terminated name, which lasts as long as its entry.
        unsafe { CStr::from_ptr(self.name) }
    }

    pub fn next(&self) -> Option<&'static Self> {
        // SAFETY: the link is null or leads to a module that is loaded.
        unsafe { self.next.as_ref() }
    }

    fn previous(&self) -> Option<&'static Self> {
        // SAFETY: the link is null or leads to a module that is loaded.
        unsafe { self.previous.as_ref() }
    }

    /// Whether it is in the program's own list. The loader's lock must be held.
    pub fn is_in_first_namespace(&self) -> bool {
        from(executable()).any(|module| ptr::eq(module, self))
    }

    pub fn symbols(&self) -> Option<Symbols<'_>> {
        // SAFETY: these are the module's own bias and dynamic section.
        unsafe { Some(Symbols::new(self.bias, self.dynamic.as_ref()?)) }
    }

    fn find(&self, name: &CStr) -> Option<usize> {
        self.symbols()?.find(name)
    }
}

/// `first`, and the modules after it.
pub fn from(first: Option<&'static LinkMap>) -> impl Iterator<Item = &'static LinkMap> {
    iter::successors(first, |module| module.next())
}

fn executable() -> Option<&'static LinkMap> {
    // SAFETY: the loader fills these in before any module's code runs, and keeps the first entry for good.
    unsafe {
        let Exports { glibc, musl } = fdr_loader_exports;
        let rendezvous = glibc.as_ref().or_else(|| musl.as_ref()?.as_ref())?;
        rendezvous.first.as_ref()
    }
}

/// This library's entry. After `dlmopen` it is in another list, and is not found.
pub fn own() -> Option<&'static LinkMap> {
    from(executable()).find(|module| ptr::eq(module.dynamic, &raw const _DYNAMIC))
}

/// Whether `address` is in this library's code, which linkers put before its dynamic section.
pub fn is_own_code(address: usize) -> bool {
    ((&raw const __ehdr_start).addr()..(&raw const _DYNAMIC).addr()).contains(&address)
}

/// The definition that the loader would choose.
pub fn find_first(name: &CStr) -> Option<usize> {
    from(executable()).find_map(|module| module.find(name))
}

/// The definition that this library's own hides.
pub fn find_next(name: &CStr) -> Option<usize> {
    let own = own();
    let after = from(own.and_then(LinkMap::next)).find_map(|module| module.find(name));
    // If another library has brought this one in, the C library comes before it.
    after.or_else(|| {
        let last = own.or_else(|| from(executable()).last());
        iter::successors(last, |module| module.previous())
            // The executable's definition, or that of another copy of this library, may lead back here.
            .filter(|module| module.previous().is_some())
            .filter(|module| module.find(c"fdr_recorder_v1").is_none())
            .find_map(|module| module.find(name))
    })
}

/// Whether the process's loader and C library are musl.
pub fn is_musl() -> bool {
    // SAFETY: the loader has filled this in, and it never changes.
    unsafe { fdr_loader_exports.glibc.is_null() }
}
