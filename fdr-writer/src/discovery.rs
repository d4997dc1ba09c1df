//! Finds the process's primary copy of the recorder as this one is loaded.
//!
//! The copy in `libfdr_runtime` is the primary: it exports a [`Table`] under a versioned C symbol. Every other copy
//! looks for that symbol, and then forwards all calls. A copy that finds none records by itself.

use std::ffi::CStr;
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::{self, Table};
use crate::control::attach;
use crate::cpu_sampler::interrupts::emulation;
use crate::state::recorder;
use crate::sys::{lookup, nodelete};
use crate::thread;

static IS_PRIMARY: AtomicBool = AtomicBool::new(false);

#[used]
// Before the constructors that have no priority, which may run traced code.
#[unsafe(link_section = ".init_array.00101")]
static AT_LOAD: extern "C" fn() = at_load;

/// This section tells the supervisor that the module holds the recorder, whose own sleds must stay off.
#[used]
#[unsafe(link_section = "fdr_writer")]
static MARK: u8 = 1;

extern "C" fn at_load() {
    match first_table() {
        None => {
            attach::connect();
            attach::join();
        }
        Some(_) if IS_PRIMARY.load(Relaxed) => {}
        Some(table) => {
            abi::set_primary(table);
            recorder::forward();
        }
    }
    // The program may have been started with the signal blocked.
    emulation::unblock_for_sampler(false);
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
    nodelete::pin_module_at(symbol);
    // SAFETY: the symbol's version stands for this signature, and its library is never unloaded.
    Some(unsafe { mem::transmute::<usize, extern "C" fn() -> &'static Table>(symbol)() })
}

/// Makes this copy the primary. Returns false if it was already.
pub fn become_primary() -> bool {
    thread::fix_thread_offset();
    !IS_PRIMARY.swap(true, Relaxed)
}
