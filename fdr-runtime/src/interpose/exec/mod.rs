//! Interposes the functions that start a program, so that its loader never complains about this library.
//!
//! Where the library could not be loaded, it is taken out of the new program's `LD_PRELOAD`, and a warning says why.
//! The `exec` functions may run in a signal handler or after `vfork`, so nothing on their way locks or allocates.

mod environment;
mod lists;
mod preload_check;
mod program;
mod shell;
mod spawn;
mod system_tools;

use std::ffi::{c_char, c_int};

use fdr_writer::internal::cpu_sampler::flush;
use fdr_writer::internal::process::set_exiting;

use crate::loader::next::{Next, next};
use environment::environ;
use preload_check::with_environment;
use program::Target;

/// A list of strings that ends with a null pointer.
type StringArray = *const *const c_char;
type Exec = unsafe extern "C" fn(*const c_char, StringArray) -> c_int;
type ExecWith = unsafe extern "C" fn(*const c_char, StringArray, StringArray) -> c_int;

next! {
    EXECV: c"execv" as Exec;
    EXECVP: c"execvp" as Exec;
    EXECVE: c"execve" as ExecWith;
    EXECVPE: c"execvpe" as ExecWith;
    FEXECVE: c"fexecve" as unsafe extern "C" fn(c_int, StringArray, StringArray) -> c_int;
    EXECVEAT: c"execveat" as unsafe extern "C" fn(c_int, *const c_char, StringArray, StringArray, c_int) -> c_int;
}

fn missing() -> c_int {
    // SAFETY: errno's location is valid on this thread.
    unsafe { *libc::__errno_location() = libc::ENOSYS };
    -1
}

/// # Safety
/// `target` and `environment` must be valid for `exec`.
unsafe fn replace_process(
    target: Target,
    environment: StringArray,
    exec: impl Fn(StringArray) -> Option<c_int>,
) -> c_int {
    // The time since the last sample would be lost.
    flush();
    set_exiting(true);
    // SAFETY: `target` and `environment` are valid for `exec`.
    let result =
        unsafe { with_environment(target, environment, &|it| exec(it).unwrap_or_else(missing)) };
    set_exiting(false);
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(
    path: *const c_char,
    arguments: StringArray,
    environment: StringArray,
) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe {
        replace_process(Target::path(path), environment, |environment| {
            Some(EXECVE.get()?(path, arguments, environment))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(
    name: *const c_char,
    arguments: StringArray,
    environment: StringArray,
) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe {
        replace_process(Target::Search(name), environment, |environment| {
            Some(EXECVPE.get()?(name, arguments, environment))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: StringArray) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe { inheriting(Target::path(path), path, arguments, &EXECV, &EXECVE) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: *const c_char, arguments: StringArray) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe { inheriting(Target::Search(name), name, arguments, &EXECVP, &EXECVPE) }
}

/// Calls `plain`, as the program did, unless the environment has to change.
unsafe fn inheriting(
    target: Target,
    name: *const c_char,
    arguments: StringArray,
    plain: &Next<Exec>,
    with: &Next<ExecWith>,
) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe {
        let own = environ;
        replace_process(target, own, |environment| {
            Some(if environment == own {
                plain.get()?(name, arguments)
            } else {
                with.get()?(name, arguments, environment)
            })
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fexecve(
    file: c_int,
    arguments: StringArray,
    environment: StringArray,
) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe {
        replace_process(Target::At(file, c"".as_ptr()), environment, |environment| {
            Some(FEXECVE.get()?(file, arguments, environment))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    folder: c_int,
    path: *const c_char,
    arguments: StringArray,
    environment: StringArray,
    flags: c_int,
) -> c_int {
    // SAFETY: the arguments are the caller's own, and valid for the function and its system call alike.
    unsafe {
        replace_process(Target::At(folder, path), environment, |environment| {
            Some(match EXECVEAT.get() {
                Some(next) => next(folder, path, arguments, environment, flags),
                // A program that has looked for the function has found ours.
                None => libc::syscall(
                    libc::SYS_execveat,
                    folder,
                    path,
                    arguments,
                    environment,
                    flags,
                ) as c_int,
            })
        })
    }
}
