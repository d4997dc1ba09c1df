//! Serves the hooks that `-finstrument-functions` has each function call with its own address.
//!
//! All that they need is put in the [`directory`] when a module is loaded, so they take no lock,
//! allocate nothing and make no system call.

pub mod directory;

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use fdr_writer::internal::abi::Table;
use fdr_writer::internal::hooks;

use crate::arch;

/// The table of the primary copy of this library if that is another one, or null.
static OTHER_COPY: AtomicPtr<Table> = AtomicPtr::new(ptr::null_mut());

/// Passes the calls of the hooks on to another copy of this library.
pub fn forward_to(table: &'static Table) {
    OTHER_COPY.store(ptr::from_ref(table).cast_mut(), Release);
}

#[inline]
fn other_copy() -> Option<&'static Table> {
    // SAFETY: the pointer is null or comes from a static reference.
    unsafe { OTHER_COPY.load(Acquire).as_ref() }
}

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
    // SAFETY: the hook's return address is at `stack_pointer`, which is all that either callee requires.
    unsafe {
        match directory::id(function) {
            Some(directory::LEFT_OUT) => {}
            Some(id) => hooks::enter_function(id, stack_pointer, call_site),
            None => other_copy().map_or((), |other| {
                (other.enter_hook)(function, call_site, stack_pointer)
            }),
        }
    }
}

/// # Safety
/// As for [`enter`].
pub unsafe extern "C" fn exit(function: usize, call_site: usize, stack_pointer: usize) {
    // SAFETY: the hook's return address is at `stack_pointer`, which is all that either callee requires.
    unsafe {
        match directory::id(function) {
            Some(directory::LEFT_OUT) => {}
            Some(id) => hooks::exit_function(id, stack_pointer, call_site),
            None => other_copy().map_or((), |other| {
                (other.exit_hook)(function, call_site, stack_pointer)
            }),
        }
    }
}
