//! Which copy of this library records, if a process has several, and the table that it exports.
//!
//! The first shared one leads, which under `fdr record` is the preloaded one. A copy that is linked
//! into the executable leads only if there is no other.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use fdr_writer::internal::guest;
use fdr_writer::internal::link::{self, Options, SamplerTable, Table, serve};

use crate::{hooks, host, malloc, modules, startup};

static OWN: Table = Table {
    size: size_of::<Table>(),
    enter: serve::enter,
    enter_with: serve::enter_with,
    exit: serve::exit,
    event: serve::event,
    is_recording: serve::is_recording,
    start,
    stop: serve::stop,
    snapshot: serve::snapshot,
    snapshot_to: serve::snapshot_to,
    error: serve::error,
    notice_modules,
    enter_hook: hooks::enter,
    exit_hook: hooks::exit,
    backtrace: serve::backtrace,
    allocations: &malloc::TABLE,
    phases: link::PhaseTable::OWN,
    sampler: &SamplerTable::OWN,
    spans: &link::SpanTable::OWN,
    warn: serve::warn,
};

/// The table of the process's recorder, once it is known.
static FOUND: AtomicPtr<Table> = AtomicPtr::new(ptr::null_mut());

/// Other modules' constructors may ask before ours has run, so this also starts the recorder up.
#[unsafe(no_mangle)]
extern "C" fn fdr_recorder_v1() -> &'static Table {
    offer()
}

fn offer() -> &'static Table {
    is_in_executable()
        .then(link::next_table)
        .flatten()
        .unwrap_or_else(|| {
            if link::lead() {
                startup::enter_fdr_record();
            }
            &OWN
        })
}

/// The table of the process's recorder, for the C API. Once this library is loaded, it is async-signal-safe, but for the
/// first call of a program that has found the API by `dlsym`.
#[inline]
pub fn table() -> &'static Table {
    let table = find();
    if guest::may_join() {
        host::unnoticed(startup::join);
        notice_modules();
    }
    table
}

/// Like [`table`], but leaves a process that has nothing to record out of the recording.
#[inline]
pub fn find() -> &'static Table {
    found().unwrap_or_else(|| {
        let table = host::unnoticed(link::first_table)
            .flatten()
            .unwrap_or_else(offer);
        FOUND.store(ptr::from_ref(table).cast_mut(), Release);
        table
    })
}

/// Like [`table`], but does not search.
#[inline]
pub fn found() -> Option<&'static Table> {
    // SAFETY: the pointer is null or comes from a static reference.
    unsafe { FOUND.load(Acquire).as_ref() }
}

/// The table of the process's recorder, if that is known to be in another copy of this library.
#[inline]
pub fn other() -> Option<&'static Table> {
    found().filter(|&table| !ptr::eq(table, &OWN))
}

fn is_in_executable() -> bool {
    unsafe extern "C" {
        /// The linker puts it at this module's own ELF header.
        static __ehdr_start: libc::Elf64_Ehdr;
    }
    // SAFETY: the header is mapped, and getauxval only reads the auxiliary vector.
    unsafe {
        (&raw const __ehdr_start).addr() as u64 + __ehdr_start.e_phoff
            == libc::getauxval(libc::AT_PHDR)
    }
}

unsafe extern "C" fn start(options: *const Options) -> c_int {
    // SAFETY: the table's caller vouches for the options.
    unsafe { serve::start(options, modules::patch_loaded) }
}

extern "C" fn notice_modules() {
    startup::join_if_instrumented();
    modules::patch_loaded();
    malloc::notice_modules();
}
