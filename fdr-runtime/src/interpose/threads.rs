//! Has each thread that begins while sampling is on register itself, and passes its creator's name on to it.

use std::ffi::{c_int, c_void};

use fdr_writer::internal::attributes;
use fdr_writer::internal::cpu_sampler::{self, emulation};
use libc::{pthread_attr_t, pthread_t};

use crate::loader::next::{Next, next};

/// `pthread_exit` and cancellation unwind it. That of a C11 thread returns an `int`, in the same register.
type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

next! {
    PTHREAD_CREATE: c"pthread_create" as
        unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, Routine, *mut c_void) -> c_int;
    THRD_CREATE: c"thrd_create" as unsafe extern "C" fn(*mut pthread_t, Routine, *mut c_void) -> c_int;
}

const THRD_ERROR: c_int = 2;

#[derive(Clone, Copy)]
struct Launch {
    routine: Routine,
    argument: *mut c_void,
    is_blocked_by_program: bool,
    name: Option<attributes::Name>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    PTHREAD_CREATE.get().map_or(libc::ENOSYS, |next| {
        // SAFETY: the caller's arguments must be valid for the function that this one replaces.
        create(routine, argument, |routine, argument| unsafe {
            next(thread, attributes, routine, argument)
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(
    thread: *mut pthread_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    THRD_CREATE.get().map_or(THRD_ERROR, |next| {
        // SAFETY: the caller's arguments must be valid for the function that this one replaces.
        create(routine, argument, |routine, argument| unsafe {
            next(thread, routine, argument)
        })
    })
}

/// `next` returns 0 if it has started a thread.
fn create(
    routine: Routine,
    argument: *mut c_void,
    next: impl FnOnce(Routine, *mut c_void) -> c_int,
) -> c_int {
    let (is_blocked_by_program, name) =
        (emulation::is_blocked_by_program(), attributes::own_name());
    if !cpu_sampler::is_on() && !is_blocked_by_program && name.is_none() {
        return next(routine, argument);
    }
    let launch = Box::into_raw(Box::new(Launch {
        routine,
        argument,
        is_blocked_by_program,
        name,
    }));
    let code = next(begin_thread, launch.cast());
    if code != 0 {
        // SAFETY: no thread was started, so the box is still ours.
        drop(unsafe { Box::from_raw(launch) });
    }
    code
}

/// It ends in a tail call, so that an optimised build leaves no frame of ours under the program's.
unsafe extern "C-unwind" fn begin_thread(launch: *mut c_void) -> *mut c_void {
    // SAFETY: the box is this thread's, and the routine takes its argument.
    unsafe {
        let (routine, argument) = register(launch.cast());
        routine(argument)
    }
}

#[inline(never)]
unsafe fn register(launch: *mut Launch) -> (Routine, *mut c_void) {
    // SAFETY: the caller owns the box.
    let launch = *unsafe { Box::from_raw(launch) };
    if let Some(launch_name) = launch.name {
        attributes::inherit_name(launch_name)
    }
    if cpu_sampler::is_on() || launch.is_blocked_by_program {
        cpu_sampler::register_new_thread(launch.is_blocked_by_program);
    }
    (launch.routine, launch.argument)
}
