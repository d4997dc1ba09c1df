//! Which copy of this library records, if a process has several, and the table that it exports.
//!
//! The first shared copy is the primary, which under `fdr record` is the preloaded one. A copy that is linked
//! into the executable is the primary only if there is no other.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use fdr_writer::internal::abi::{self, Options, SamplerTable, Table};
use fdr_writer::internal::{connection, serve};

use crate::{attach, hooks, host, malloc, modules, startup};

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
    phases: abi::PhaseTable::OWN,
    sampler: &SamplerTable::OWN,
    spans: &abi::SpanTable::OWN,
    warn: serve::warn,
};

/// The table of the process's recorder, once it is known.
static FOUND: AtomicPtr<Table> = AtomicPtr::new(ptr::null_mut());

/// Other modules' constructors may ask before ours has run, so this also starts the recorder up.
#[unsafe(no_mangle)]
extern "C" fn fdr_recorder_v1() -> &'static Table {
    own_or_next_table()
}

fn own_or_next_table() -> &'static Table {
    is_in_executable()
        .then(abi::next_table)
        .flatten()
        .unwrap_or_else(|| {
            if abi::become_primary() {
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
    if connection::may_join() {
        host::transparently(attach::join);
        notice_modules();
    }
    table
}

/// Like [`table`], but leaves a process that has nothing to record out of the recording.
#[inline]
pub fn find() -> &'static Table {
    found().unwrap_or_else(|| {
        let table = host::transparently(abi::first_table)
            .flatten()
            .unwrap_or_else(own_or_next_table);
        if !ptr::eq(table, &OWN) {
            hooks::forward_to(table);
        }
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
    // SAFETY: the table's `start` requires that `options` is null or valid.
    unsafe { serve::start(options, modules::patch_loaded) }
}

extern "C" fn notice_modules() {
    startup::join_if_instrumented();
    modules::patch_loaded();
    malloc::notice_modules();
    modules::wrap_waits();
}
