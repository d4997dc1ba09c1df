//! `__clear_cache` for AArch64, which would otherwise come from `libgcc_s`.

use std::arch::asm;

hidden!(__clear_cache);

/// Makes instruction fetches see the code that was written between `start` and `end`.
unsafe extern "C" fn __clear_cache(start: usize, end: usize) {
    // SAFETY: the range is mapped, and Linux lets a program read the cache type and maintain its own lines.
    unsafe {
        let cache_type: usize;
        asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack));
        // Each field is the logarithm of a line's size in words.
        let lines = |field: usize| {
            let size = 4 << (cache_type >> field & 0xf);
            (start & !(size - 1)..end).step_by(size)
        };
        lines(16).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack)));
        asm!("dsb ish", options(nostack));
        lines(0).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack)));
        asm!("dsb ish", "isb", options(nostack));
    }
}
