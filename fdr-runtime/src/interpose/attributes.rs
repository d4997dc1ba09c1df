//! Interposes the calls that set what a recording thread would otherwise have to ask the kernel for.

use std::ffi::{c_char, c_int, c_ulong};

use fdr_writer::internal::{attributes, process};

use crate::loader::next::{Next, next};

next! {
    SET_NAME: c"pthread_setname_np" as unsafe extern "C" fn(libc::pthread_t, *const c_char) -> c_int;
    // It takes its further arguments as if they were declared.
    PRCTL: c"prctl" as unsafe extern "C" fn(c_int, c_ulong, c_ulong, c_ulong, c_ulong) -> c_int;
    SIGALTSTACK: c"sigaltstack" as unsafe extern "C" fn(*const libc::stack_t, *mut libc::stack_t) -> c_int;
    UNSHARE: c"unshare" as unsafe extern "C" fn(c_int) -> c_int;
    SETNS: c"setns" as unsafe extern "C" fn(c_int, c_int) -> c_int;
}

/// # Safety
/// The kernel must have just read a thread's name from `name`.
unsafe fn copy(name: *const c_char) -> attributes::Name {
    let mut copy = attributes::Name::default();
    // SAFETY: it reads what the kernel has read, and leaves the copy's last zero.
    unsafe {
        name.copy_to_nonoverlapping(
            copy.as_mut_ptr().cast(),
            libc::strnlen(name, copy.len() - 1),
        )
    };
    copy
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setname_np(thread: libc::pthread_t, name: *const c_char) -> c_int {
    // SAFETY: POSIX requires that the thread exists and that the name is terminated.
    unsafe {
        // First, since a detached thread may end as soon as it has its name. A longer one is refused.
        if libc::strnlen(name, 16) < 16 {
            attributes::set_name_of(thread, copy(name));
        }
        SET_NAME
            .get()
            .map_or(libc::ENOSYS, |next| next(thread, name))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int {
    if option == libc::PR_SET_DUMPABLE {
        crate::sleds::before_change_of_identity();
    }
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    unsafe {
        let result = PRCTL.get().map_or(-1, |next| next(option, a, b, c, d));
        if option == libc::PR_SET_NAME && result == 0 {
            attributes::set_own_name(copy(a as *const c_char));
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the caller's arguments must be valid for the function that this one replaces. After a success, `new` is null or readable.
    unsafe {
        let result = SIGALTSTACK.get().map_or(-1, |next| next(new, old));
        if let Some(new) = new.as_ref().filter(|_| result == 0) {
            let bytes = if new.ss_flags & libc::SS_DISABLE == 0 {
                new.ss_size
            } else {
                0
            };
            attributes::set_signal_stack(new.ss_sp.addr()..new.ss_sp.addr().saturating_add(bytes));
        }
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unshare(flags: c_int) -> c_int {
    if flags & libc::CLONE_NEWPID != 0 {
        process::children_may_move();
    }
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    UNSHARE.get().map_or(-1, |next| unsafe { next(flags) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setns(file: c_int, kinds: c_int) -> c_int {
    if kinds == 0 || kinds & libc::CLONE_NEWPID != 0 {
        process::children_may_move();
    }
    // SAFETY: the caller's arguments must be valid for the function that this one replaces.
    SETNS.get().map_or(-1, |next| unsafe { next(file, kinds) })
}
