//! Keeps `fork` safe in the signal handlers of a program that has one thread.
//!
//! Once a process has had a second thread, even one of ours, glibc's `fork` waits for the locks of `malloc`
//! and of the list of streams, which the interrupted code may hold. `_Fork` does what `fork` would have
//! done without us, provided that the program has no fork handlers.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use fdr_writer::internal::sampler::in_forked_child;
use fdr_writer::internal::{has_one_thread_besides_ours, is_in_signal_handler};

use crate::host;
use crate::interpose::next::{Next, next};

/// A fork handler may throw.
type Fork = unsafe extern "C-unwind" fn() -> libc::pid_t;
type Handler = Option<unsafe extern "C" fn()>;

next! {
    FORK: c"fork" as Fork;
    BARE_FORK: c"_Fork" as Fork;
    REGISTER: c"__register_atfork" as unsafe extern "C" fn(Handler, Handler, Handler, *const c_void) -> c_int;
}

static FOUND_BARE_FORK: OnceLock<Fork> = OnceLock::new();
static PROGRAM_HAS_HANDLERS: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = find_all;

/// A signal handler cannot search, and a search that fails would allocate.
extern "C" fn find_all() {
    FORK.get();
    BARE_FORK.get().map(|found| FOUND_BARE_FORK.set(found));
}

/// What `pthread_atfork` calls, with the handle of its caller's module.
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_atfork(
    prepare: Handler,
    parent: Handler,
    child: Handler,
    module: *const c_void,
) -> c_int {
    unsafe extern "C" {
        static __dso_handle: *const c_void;
    }
    // SAFETY: the handle never changes, and our caller keeps the C library's contract.
    unsafe {
        PROGRAM_HAS_HANDLERS.fetch_or(module != __dso_handle, SeqCst);
        (REGISTER.get()).map_or(libc::ENOMEM, |next| next(prepare, parent, child, module))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn fork() -> libc::pid_t {
    let may_wait_for_itself = || has_one_thread_besides_ours() && is_in_signal_handler();
    let bare_fork = FOUND_BARE_FORK.get().filter(|_| {
        !PROGRAM_HAS_HANDLERS.load(SeqCst) && host::unnoticed(may_wait_for_itself) == Some(true)
    });
    let Some(bare_fork) = bare_fork else {
        // SAFETY: our caller keeps the C library's contract.
        return FORK.get().map_or(-1, |next| unsafe { next() });
    };
    host::unnoticed(|| host::before_fork());
    // SAFETY: as above. Our own threads are between their jobs.
    let pid = unsafe { bare_fork() };
    if pid == 0 {
        // The child gets no thread to follow orders, since starting one allocates.
        host::in_child();
        host::unnoticed(|| in_forked_child());
    } else {
        host::in_parent();
    }
    pid
}
