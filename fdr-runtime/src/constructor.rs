//! The entry points by which the loader announces each module, before its code runs.

use std::ffi::c_char;

use crate::primary;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = __gmon_start__;

/// Each module's `_init` calls this, if it exists, just before the module's constructors.
///
/// It is meant for `gprof`. The interposer of `dlopen` comes too late for the constructors, so it
/// serves only the modules that make no such call.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    // SAFETY: this only reads the pointer, which is null until libc has been initialised.
    if !unsafe { environ }.is_null() || primary::found().is_some() {
        (primary::find().notice_modules)();
    }
}
