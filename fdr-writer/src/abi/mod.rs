//! The C interface between copies of the recorder in one process, which may be of other releases and compilers.
//!
//! One copy, the primary, does all recording, and the others call it through its [`Table`]. No layout here may change.
//! The module that implements a table defines its `OWN`.

pub mod allocations;
pub mod errors;
mod options;
pub mod phases;
pub mod sampling;
pub mod spans;
mod table;

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

pub use options::Options;
pub use table::{Table, Write};

/// The table that this copy forwards to, or null.
static PRIMARY: AtomicPtr<Table> = AtomicPtr::new(ptr::null_mut());

/// The recorder that this copy forwards to, if it does.
#[inline(always)]
pub(crate) fn primary() -> Option<&'static Table> {
    // SAFETY: the pointer is null or comes from a static reference.
    unsafe { PRIMARY.load(Acquire).as_ref() }
}

/// Has this copy forward to `table` from now on.
pub fn set_primary(table: &'static Table) {
    PRIMARY.store(ptr::from_ref(table).cast_mut(), Release);
}
