//! Joins `fdr record`'s ring before the program's own code runs, and hears of each module that is loaded.

use std::ffi::c_char;

use crate::{host, leader, malloc, modules};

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
    // SAFETY: this only reads the pointer, which is null until libc has been initialised.
    if !unsafe { environ }.is_null() || leader::found().is_some() {
        (leader::table().notice_modules)();
    }
}

/// Runs once, in the copy of this library that leads.
pub fn join_fdr_record() {
    host::unnoticed(fdr_writer::internal::attach_from_environment);
    modules::before_main(modules::patch_loaded);
    malloc::start_up();
}
