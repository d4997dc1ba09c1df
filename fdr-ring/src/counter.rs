//! The CPU's counter.

/// Whether this process may read the counter.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn is_permitted() -> bool {
    let mut access = libc::PR_TSC_ENABLE;
    // SAFETY: PR_GET_TSC writes one int through the pointer, or fails in a kernel that forbids nothing.
    unsafe { libc::prctl(libc::PR_GET_TSC, &raw mut access) };
    access == libc::PR_TSC_ENABLE
}

cfg_if::cfg_if! {
    if #[cfg(target_arch = "x86_64")] {
        /// Whether it runs at one rate in every power state, and may be read.
        pub fn is_invariant() -> bool {
            use std::arch::x86_64::__cpuid;
            const POWER_MANAGEMENT: u32 = 0x8000_0007;
            const INVARIANT_TSC: u32 = 1 << 8;
            is_permitted()
                && __cpuid(0x8000_0000).eax >= POWER_MANAGEMENT
                && __cpuid(POWER_MANAGEMENT).edx & INVARIANT_TSC != 0
        }

        /// Reads the time-stamp counter. The compiler moves no memory access across it.
        #[inline(always)]
        pub fn counter() -> u64 {
            let (low, high): (u64, u64);
            // SAFETY: rdtsc only writes these two registers.
            unsafe {
                std::arch::asm!("rdtsc", out("rax") low, out("rdx") high, options(nostack, preserves_flags))
            };
            high << 32 | low
        }
    } else if #[cfg(target_arch = "aarch64")] {
        /// The generic timer runs at one rate by definition.
        pub fn is_invariant() -> bool {
            is_permitted()
        }

        /// Reads the virtual counter. The compiler moves no memory access across it, and the barrier keeps
        /// the CPU from reading it before the instructions that come first.
        #[inline(always)]
        pub fn counter() -> u64 {
            let ticks;
            // SAFETY: this only writes the register.
            unsafe {
                std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags))
            };
            ticks
        }
    } else {
        /// No counter is known here, so the recorder uses `CLOCK_MONOTONIC`.
        pub fn is_invariant() -> bool {
            false
        }

        pub fn counter() -> u64 {
            crate::os::nanoseconds(libc::CLOCK_MONOTONIC)
        }
    }
}
