//! Serves the hooks that `-finstrument-functions` has each function call with its own address.
//!
//! All that they need is put in the [`directory`] when a module is loaded, so they take no lock,
//! allocate nothing and make no system call.

pub mod directory;

use fdr_writer::internal::hooks;

use crate::{arch, leader};

#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __cyg_profile_func_enter(function: usize, call_site: usize) {
    arch::hook!(enter)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __cyg_profile_func_exit(function: usize, call_site: usize) {
    arch::hook!(exit)
}

/// # Safety
/// `stack_pointer` must be where the hook's return address is.
pub unsafe extern "C" fn enter(function: usize, call_site: usize, stack_pointer: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match directory::id(function) {
            Some(directory::LEFT_OUT) => {}
            Some(id) => hooks::enter_function(id, stack_pointer, call_site),
            None => leader::other().map_or((), |other| {
                (other.enter_hook)(function, call_site, stack_pointer)
            }),
        }
    }
}

/// # Safety
/// As for [`enter`].
pub unsafe extern "C" fn exit(function: usize, call_site: usize, stack_pointer: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match directory::id(function) {
            Some(directory::LEFT_OUT) => {}
            Some(id) => hooks::exit_function(id, stack_pointer, call_site),
            None => leader::other().map_or((), |other| {
                (other.exit_hook)(function, call_site, stack_pointer)
            }),
        }
    }
}
