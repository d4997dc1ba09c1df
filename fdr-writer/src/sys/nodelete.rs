//! Keeps the recorder in memory when it is part of a plugin.

use std::ffi::{c_char, c_int, c_void};

use super::lookup;

/// Keeps `dlclose` from unloading this code, to which threads, destructors and patched sleds will lead.
pub fn pin_own_module() {
    pin(|module| module.contains(pin_own_module as *const () as usize));
}

/// Keeps `dlclose` from unloading the module at `address`, unless that is this code's own.
pub fn pin_module_at(address: usize) {
    pin(|module| module.contains(address) && !module.contains(pin_module_at as *const () as usize));
}

fn pin(is_wanted: impl Fn(&lookup::Module) -> bool) {
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    let mut is_executable = true;
    let plugin = lookup::find_map(|module| {
        let is_permanent = std::mem::take(&mut is_executable)
            || module.symbols().is_some_and(|it| it.is_never_unloaded());
        (!is_permanent && is_wanted(module)).then_some(module.name.as_ptr())
    });
    // A direct call of `dlopen` would make the linker warn about every static program.
    if let Some(name) = plugin
        && let Some(open) = lookup::find(c"dlopen")
    {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: `Open` is dlopen's signature, and the name lasts while the module is loaded.
        unsafe { std::mem::transmute::<usize, Open>(open)(name, flags) };
    }
}
