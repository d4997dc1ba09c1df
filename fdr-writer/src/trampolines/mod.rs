//! The machine code that patched sleds call. Each CPU's folder describes its calling convention.

cfg_if::cfg_if! {
    if #[cfg(target_arch = "x86_64")] {
        mod x86_64;
        use x86_64::all;
    } else if #[cfg(target_arch = "aarch64")] {
        mod aarch64;
        use aarch64::all;
    } else {
        /// There are no sleds.
        fn all() -> [usize; 6] {
            [0; 6]
        }
    }
}

use crate::thread::fix_thread_offset;

/// The address of the trampoline for each kind of sled in `xray_instr_map`.
pub fn addresses() -> [usize; 6] {
    fix_thread_offset();
    all()
}
