//! Forwards to the unwinder that the process has loaded, so that the library needs no `libgcc_s`.
//!
//! Needing it would load the system's before the program's own, newer one, which the loader then takes for the same.
//! A private copy will not do either: an exception or a cancellation that passes through our frames comes with a
//! context that only its own unwinder can read.

#![allow(non_snake_case, reason = "the names are those of the Itanium C++ ABI")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;

use fdr_writer::internal::lookup;

use crate::loader::link_map::find_next;

/// It keeps no address, since the unwinder may be unloaded with a plugin.
fn find(name: &CStr) -> usize {
    let found = lookup::find(name).or_else(|| {
        // Only a panic of ours, or an exception from an unwinder that is linked statically, gets here.
        let open = find_next(c"dlopen").or_else(|| lookup::find(c"__libc_dlopen_mode"))?;
        // SAFETY: both have this signature.
        unsafe {
            let open =
                transmute::<usize, unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void>(open);
            open(c"libgcc_s.so.1".as_ptr(), libc::RTLD_NOW);
        }
        lookup::find(name)
    });
    // No caller can go on without it.
    found.unwrap_or_else(|| std::process::abort())
}

/// Every argument and result is an integer or a pointer, and is passed on in its register.
macro_rules! forward {
    ($($name:ident($($argument:ident),*);)*) => {$(
        unsafe extern "C-unwind" fn $name($($argument: usize),*) -> usize {
            // SAFETY: the name is terminated, and the function takes what our caller has passed.
            unsafe {
                let name = concat!(stringify!($name), "\0").as_bytes();
                let real = find(CStr::from_bytes_with_nul_unchecked(name));
                transmute::<usize, unsafe extern "C-unwind" fn($($argument: usize),*) -> usize>(real)($($argument),*)
            }
        }
        hidden!($name);
    )*};
}

forward! {
    _Unwind_Backtrace(visit, data);
    _Unwind_DeleteException(exception);
    _Unwind_FindEnclosingFunction(address);
    _Unwind_GetCFA(context);
    _Unwind_GetDataRelBase(context);
    _Unwind_GetIP(context);
    _Unwind_GetIPInfo(context, is_before_instruction);
    _Unwind_GetLanguageSpecificData(context);
    _Unwind_GetRegionStart(context);
    _Unwind_GetTextRelBase(context);
    _Unwind_RaiseException(exception);
    _Unwind_Resume(exception);
    _Unwind_SetGR(context, register, value);
    _Unwind_SetIP(context, address);
}
