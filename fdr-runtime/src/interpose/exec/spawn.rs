//! `posix_spawn` and `posix_spawnp`.

use std::ffi::{CStr, c_char, c_int, c_void};

use fdr_writer::internal::lookup;

use super::{StringArray, Target, with_environment};
use crate::loader::next::{Next, next};

type Spawn = unsafe extern "C" fn(
    *mut libc::pid_t,
    *const c_char,
    *const c_void,
    *const c_void,
    StringArray,
    StringArray,
) -> c_int;

next! {
    SPAWN: c"posix_spawn" as Spawn;
    SPAWNP: c"posix_spawnp" as Spawn;
}

macro_rules! spawn {
    ($name:ident: $symbol:literal, $next:ident, $target:path) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pid: *mut libc::pid_t,
            path: *const c_char,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: StringArray,
            environment: StringArray,
        ) -> c_int {
            // SAFETY: the caller's arguments must be valid for the function that this one replaces.
            unsafe {
                with_environment($target(path), environment, &|environment| {
                    let call = |spawn: Spawn| {
                        spawn(pid, path, actions, attributes, arguments, environment)
                    };
                    match $next.get().map_or(libc::ENOSYS, call) {
                        libc::ENOEXEC => old_version($symbol).map_or(libc::ENOEXEC, call),
                        code => code,
                    }
                })
            }
        }
    };
}

spawn!(posix_spawn: c"posix_spawn", SPAWN, Target::path);
spawn!(posix_spawnp: c"posix_spawnp", SPAWNP, Target::Search);

/// The version from before glibc 2.15, if a module was linked with it. Our definition hides both.
///
/// They differ only in that the old one gives a script without `#!` to the shell.
fn old_version(name: &CStr) -> Option<Spawn> {
    lookup::find_map(|module| {
        module
            .symbols()?
            .imports(name, c"GLIBC_2.2.5")
            .then_some(())
    })?;
    let address = lookup::find_map(|module| module.symbols()?.find_superseded(name))?;
    // SAFETY: both versions have this signature.
    Some(unsafe { std::mem::transmute::<usize, Spawn>(address) })
}
