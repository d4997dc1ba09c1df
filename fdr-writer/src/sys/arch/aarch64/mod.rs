//! The stack pointer, the thread pointer and return addresses on AArch64.

mod frames;

use std::arch::asm;

pub use frames::{hook_return_slot, is_hook_frame_dead, is_sled_frame_dead};

/// A call pushes nothing here. But a sled's place is counted as if it did, which keeps it below its
/// caller's stack pointer, and the hooks push their own return address.
pub const RETURN_ADDRESS_BYTES: usize = 8;

/// An address in the current stack frame.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: this only copies a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// The address that thread-local storage is relative to.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: this only copies a register.
    unsafe {
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags))
    };
    pointer
}

/// Whether this module's thread-local storage is at one distance from every [`thread_pointer`].
/// Linking this makes it so, by one initial-exec relocation.
#[inline(never)]
pub fn has_static_tls() -> bool {
    // SAFETY: this only reads the global offset table.
    unsafe {
        asm!(
            ".pushsection .tbss, \"awT\", @nobits",
            "2: .zero 1",
            ".popsection",
            "adrp {0}, :gottprel:2b",
            "ldr {0}, [{0}, :gottprel_lo12:2b]",
            out(reg) _,
            options(readonly, nostack, preserves_flags),
        );
    }
    true
}

#[cfg(all(test, not(loom)))]
mod tests {
    use fdr_ring::clock::Clock;

    #[test]
    fn the_measured_rate_is_the_timers_own() {
        let nominal: u64;
        // SAFETY: this only copies a register.
        unsafe { std::arch::asm!("mrs {}, cntfrq_el0", out(reg) nominal) };
        let clock = Clock::choose(None);
        assert!(matches!(clock, Clock::Counter));
        let measured = clock.calibrate().ticks_per_second;
        assert!(measured.abs_diff(nominal) < nominal / 100, "{measured}");
    }
}
