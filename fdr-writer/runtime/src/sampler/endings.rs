//! Stands in for the ways to end a program that skip `atexit`, so that the time since the last sample counts.

use std::ffi::{c_char, c_int};

use fdr_writer::internal::sampler::settle;

use super::next::{Next, next};

type Words = *const *const c_char;
type Exec = unsafe extern "C" fn(*const c_char, Words) -> c_int;

next! {
    EXIT: c"_exit" as unsafe extern "C" fn(c_int) -> !;
    EXECV: c"execv" as Exec;
    EXECVP: c"execvp" as Exec;
    EXECVE: c"execve" as unsafe extern "C" fn(*const c_char, Words, Words) -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = find_all;

/// The first call of any of them may be in a signal handler or a forked child, which cannot search.
extern "C" fn find_all() {
    _ = (EXIT.get(), EXECV.get(), EXECVP.get(), EXECVE.get());
}

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    settle();
    loop {
        // SAFETY: both end the process.
        unsafe {
            match EXIT.get() {
                Some(next) => next(status),
                None => libc::syscall(libc::SYS_exit_group, status),
            }
        };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: Words) -> c_int {
    settle();
    // SAFETY: our caller keeps the C library's contract.
    (EXECV.get()).map_or(-1, |next| unsafe { next(path, arguments) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: *const c_char, arguments: Words) -> c_int {
    settle();
    // SAFETY: our caller keeps the C library's contract.
    (EXECVP.get()).map_or(-1, |next| unsafe { next(name, arguments) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, arguments: Words, environment: Words) -> c_int {
    settle();
    // SAFETY: our caller keeps the C library's contract.
    (EXECVE.get()).map_or(-1, |next| unsafe { next(path, arguments, environment) })
}
