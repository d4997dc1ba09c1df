//! One recorder per process, however many copies of this crate it holds.
//!
//! The copy in `libfdr_runtime` leads: it exports a [`Table`] under a versioned C symbol. Every
//! other copy looks for that as it is loaded, and then forwards all that it is asked to do. All of that
//! is in this module: the API calls [`front`], [`allocations`], [`phases`], [`sampling`] and [`spans`].

pub mod allocations;
mod forward;
pub mod front;
mod options;
pub mod phases;
pub mod sampler_table;
pub mod sampling;
pub mod serve;
pub mod spans;
mod table;

use std::ffi::CStr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::{mem, ptr};

pub use options::Options;
pub use table::{Table, Write};

use crate::{guest, lookup, recorder, residence, thread};

/// The table that this copy forwards to, or null.
static LEADER: AtomicPtr<Table> = AtomicPtr::new(ptr::null_mut());
static LEADS: AtomicBool = AtomicBool::new(false);

#[used]
// Before the constructors that have no priority, which may run traced code.
#[unsafe(link_section = ".init_array.00101")]
static AT_LOAD: extern "C" fn() = at_load;

/// Tells the supervisor that a module has functions of ours, whose sleds stay off.
#[used]
#[unsafe(link_section = "fdr_writer")]
static MARK: u8 = 1;

extern "C" fn at_load() {
    match first_table() {
        None => {
            guest::enter();
            guest::join();
        }
        Some(_) if LEADS.load(Relaxed) => {}
        Some(table) => {
            LEADER.store(ptr::from_ref(table).cast_mut(), Release);
            recorder::forward();
        }
    }
    // The program may have been started with the signal blocked.
    crate::sampler::interrupter::program::open_mask(false);
}

/// The table that the process's first `libfdr_runtime` gives.
pub fn first_table() -> Option<&'static Table> {
    find(lookup::find)
}

/// The table that the first `libfdr_runtime` after this module gives.
pub fn next_table() -> Option<&'static Table> {
    find(lookup::find_next)
}

fn find(search: fn(&CStr) -> Option<usize>) -> Option<&'static Table> {
    let symbol = search(c"fdr_recorder_v1")?;
    residence::depend_on(symbol);
    // SAFETY: the symbol's version stands for this signature, and its library is never unloaded.
    Some(unsafe { mem::transmute::<usize, extern "C" fn() -> &'static Table>(symbol)() })
}

/// Says that the process's table is this copy's own. Returns whether that is news.
pub fn lead() -> bool {
    thread::fix_thread_offset();
    !LEADS.swap(true, Relaxed)
}

/// The recorder that this copy forwards to, if it does.
#[inline(always)]
pub(crate) fn leader() -> Option<&'static Table> {
    // SAFETY: the pointer is null or comes from a static reference.
    unsafe { LEADER.load(Acquire).as_ref() }
}
