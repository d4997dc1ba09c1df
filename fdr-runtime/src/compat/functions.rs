//! Functions that an old glibc lacks or keeps in libpthread and libdl, or that musl names otherwise.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use libc::{AT_FDCWD, ENOSYS, pthread_attr_t, pthread_t, syscall};

use crate::loader::link_map::{find_first, is_musl};
use crate::loader::next::{Next, next};

/// Defines functions that call the process's own, and give the value after `or` while it has none.
macro_rules! optional {
    ($(fn $name:ident($($argument:ident: $type:ty),*) or $missing:expr;)*) => {$(
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the name is terminated, and the signature is that of the C library's header.
            static REAL: Next<unsafe extern "C" fn($($type),*) -> c_int> = unsafe {
                Next::new(CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes()))
            };
            // SAFETY: the caller's arguments must be valid for the function that this one replaces.
            REAL.get_by(find_first).map_or($missing, |real| unsafe { real($($argument),*) })
        }
        hidden!($name);
    )*};
}

optional! {
    fn dladdr(address: *const c_void, found: *mut libc::Dl_info) or 0;
    fn pthread_attr_getguardsize(attributes: *const pthread_attr_t, size: *mut usize) or ENOSYS;
    fn pthread_attr_getstack(attributes: *const pthread_attr_t, start: *mut *mut c_void, size: *mut usize) or ENOSYS;
    // The standard library asserts that this succeeds. `pthread_create` then reports that there are no threads.
    fn pthread_attr_setstacksize(attributes: *mut pthread_attr_t, size: usize) or 0;
    fn pthread_detach(thread: pthread_t) or ENOSYS;
    fn pthread_getattr_np(thread: pthread_t, attributes: *mut pthread_attr_t) or ENOSYS;
    fn pthread_join(thread: pthread_t, result: *mut *mut c_void) or ENOSYS;

}

hidden!(
    stat64,
    lstat64,
    fstat64,
    gettid,
    __sigaction,
    pthread_atfork
);

unsafe extern "C" fn stat64(path: *const c_char, status: *mut libc::stat64) -> c_int {
    // SAFETY: on these CPUs the kernel's structure is the C library's.
    unsafe { syscall(libc::SYS_newfstatat, AT_FDCWD, path, status, 0) as c_int }
}

unsafe extern "C" fn lstat64(path: *const c_char, status: *mut libc::stat64) -> c_int {
    let flags = libc::AT_SYMLINK_NOFOLLOW;
    // SAFETY: on these CPUs the kernel's structure is the C library's.
    unsafe { syscall(libc::SYS_newfstatat, AT_FDCWD, path, status, flags) as c_int }
}

unsafe extern "C" fn fstat64(file: c_int, status: *mut libc::stat64) -> c_int {
    let (path, flags) = (c"".as_ptr(), libc::AT_EMPTY_PATH);
    // SAFETY: on these CPUs the kernel's structure is the C library's.
    unsafe { syscall(libc::SYS_newfstatat, file, path, status, flags) as c_int }
}

extern "C" fn gettid() -> libc::pid_t {
    // SAFETY: gettid has no arguments and cannot fail.
    unsafe { syscall(libc::SYS_gettid) as libc::pid_t }
}

type SetAction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
type Handler = Option<unsafe extern "C" fn()>;

next! {
    GLIBC_SIGACTION: c"__sigaction" as SetAction;
    SIGACTION: c"sigaction" as SetAction;
    GLIBC_ATFORK: c"__register_atfork" as unsafe extern "C" fn(Handler, Handler, Handler, *const c_void) -> c_int;
    ATFORK: c"pthread_atfork" as unsafe extern "C" fn(Handler, Handler, Handler) -> c_int;
}

/// The C library's `sigaction`, past every interposer.
unsafe extern "C" fn __sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    let real = if is_musl() {
        SIGACTION.get()
    } else {
        GLIBC_SIGACTION.get()
    };
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    real.map_or(-1, |real| unsafe { real(number, new, old) })
}

unsafe extern "C" fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces. The handlers need no owner, as they are never unloaded.
    unsafe {
        if is_musl() {
            ATFORK
                .get()
                .map_or(ENOSYS, |real| real(prepare, parent, child))
        } else {
            (GLIBC_ATFORK.get()).map_or(ENOSYS, |real| real(prepare, parent, child, ptr::null()))
        }
    }
}
