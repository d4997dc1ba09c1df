//! Joins `fdr record`'s ring before the program's own code runs, and hears of each module that is loaded.

use std::ffi::c_char;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::{host, modules};

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = __gmon_start__;

/// Each module's `_init` calls this, if it exists, just before the module's constructors.
///
/// It is meant for `gprof`, whose own definition in an executable wins over this one. A wrapper
/// around `dlopen` would come too late for the constructors, and would have the loader search our
/// `RUNPATH` and `$ORIGIN` in place of the caller's.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    static HAS_TRIED: AtomicBool = AtomicBool::new(false);
    // SAFETY: this only reads the pointer, which is null until libc has been initialised.
    if unsafe { environ }.is_null() && !HAS_TRIED.load(Relaxed) {
        return;
    }
    if !HAS_TRIED.swap(true, Relaxed) {
        host::unnoticed(fdr_writer::internal::attach_from_environment);
    }
    modules::patch_loaded();
}
