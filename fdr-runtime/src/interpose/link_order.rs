//! Lets a shared AddressSanitizer start behind this library.
//!
//! It ends a program in which `dl_iterate_phdr` lists another library before its own, in case that one replaces
//! `malloc`. This one does not, so it is listed last while the sanitizer starts. The option that skips the check
//! will not do: the program's own `__asan_default_options` would take the place of ours, or ours that of a library's.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::dl_phdr_info;

use crate::loader::link_map;
use crate::loader::next::{Next, next};

/// It may throw.
type Visit = unsafe extern "C-unwind" fn(*mut dl_phdr_info, usize, *mut c_void) -> c_int;
type Iterate = unsafe extern "C-unwind" fn(Visit, *mut c_void) -> c_int;

next! {
    ITERATE: c"dl_iterate_phdr" as Iterate;
}

/// The loader initialises a preloaded library after those that follow it, such as the sanitizer.
static IS_INITIALISED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    IS_INITIALISED.store(true, Relaxed);
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dl_iterate_phdr(visit: Visit, data: *mut c_void) -> c_int {
    let Some(iterate) = ITERATE.get() else {
        return 0;
    };
    let in_the_way = (!IS_INITIALISED.load(Relaxed) && !link_map::is_own_code(visit as usize))
        .then(bias_before_sanitizer);
    // SAFETY: `visit` gets only what the loader passes, and its own `data`.
    unsafe {
        let Some(own_bias) = in_the_way.flatten() else {
            return iterate(visit, data);
        };
        let pass = |wants_own| {
            let mut pass = Pass {
                visit,
                data,
                own_bias,
                wants_own,
            };
            iterate(Pass::filter, (&raw mut pass).cast())
        };
        match pass(false) {
            0 => pass(true),
            answer => answer,
        }
    }
}

/// This library's bias, if the sanitizer comes right after it.
fn bias_before_sanitizer() -> Option<usize> {
    let own = link_map::own()?;
    let path = own.next()?.name().to_bytes();
    let file = path.rsplit(|&byte| byte == b'/').next()?;
    (file.starts_with(b"libasan.so") || file.starts_with(b"libclang_rt.asan")).then_some(own.bias)
}

/// One pass over the modules, for this library or for all others.
struct Pass {
    visit: Visit,
    data: *mut c_void,
    own_bias: usize,
    wants_own: bool,
}

impl Pass {
    unsafe extern "C-unwind" fn filter(
        info: *mut dl_phdr_info,
        size: usize,
        pass: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the `Pass` that it was given.
        unsafe {
            let pass = &*pass.cast::<Self>();
            if ((*info).dlpi_addr as usize == pass.own_bias) != pass.wants_own {
                return 0;
            }
            (pass.visit)(info, size, pass.data)
        }
    }
}
