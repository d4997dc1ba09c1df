//! Hears of each module before its code runs, and joins the ring of `fdr record` once there is something to record.

use std::ffi::c_char;

use fdr_writer::internal::guest;

use crate::{host, leader, malloc, modules};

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
    if !unsafe { environ }.is_null() || leader::found().is_some() {
        (leader::find().notice_modules)();
    }
}

/// Runs once, in the copy of this library that leads.
pub fn enter_fdr_record() {
    host::unnoticed(|| {
        guest::enter();
        modules::unexport_gmon_start();
        if guest::head().is_some_and(|head| head.every_program_joins() || modules::has_work()) {
            join();
        }
    });

    modules::patch_loaded();
    malloc::start_up();
}

pub fn join_if_instrumented() {
    if guest::may_join() {
        host::unnoticed(|| modules::has_work().then(join));
    }
}

pub fn join() {
    #[cfg(not(fdr_archive))]
    if crate::interpose::given::is_in_effect() {
        fdr_writer::internal::process::rely_on_interposers();
    }
    guest::join();
}
