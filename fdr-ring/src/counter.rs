//! The CPU's counter.

/// Whether this process may read the counter.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn is_permitted() -> bool {
    use rustix::process::{TimeStampCounterReadability, time_stamp_counter_readability};

    // The request fails in a kernel that cannot forbid it.
    time_stamp_counter_readability() != Ok(TimeStampCounterReadability::RaiseSIGSEGV)
}

cfg_if::cfg_if! {
    if #[cfg(target_arch = "x86_64")] {
        /// Whether it runs at one rate in every power state, is trusted by the kernel, and may be read.
        pub fn is_reliable() -> bool {
            use std::arch::x86_64::__cpuid;
            const POWER_MANAGEMENT: u32 = 0x8000_0007;
            const INVARIANT_TSC: u32 = 1 << 8;
            is_permitted()
                && __cpuid(0x8000_0000).eax >= POWER_MANAGEMENT
                && __cpuid(POWER_MANAGEMENT).edx & INVARIANT_TSC != 0
                && offers_tsc(crate::os::read_start(CLOCK_SOURCES, &mut [0; 256]))
        }

        const CLOCK_SOURCES: &std::ffi::CStr =
            c"/sys/devices/system/clocksource/clocksource0/available_clocksource";

        /// The kernel takes a TSC that it has marked unstable off its list. Without a list, the CPU's word holds.
        fn offers_tsc(sources: &[u8]) -> bool {
            let mut names = sources.split(u8::is_ascii_whitespace);
            sources.is_empty() || names.any(|name| matches!(name, b"tsc" | b"tsc-early"))
        }

        #[test]
        fn a_tsc_that_the_kernel_does_not_offer_is_not_used() {
            assert!(offers_tsc(b"kvm-clock tsc acpi_pm \n") && offers_tsc(b""));
            assert!(!offers_tsc(b"hpet acpi_pm \n") && !offers_tsc(b"hyperv_clocksource_tsc_page \n"));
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
        pub fn is_reliable() -> bool {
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
        /// No counter is known here, so the recorder uses `CLOCK_MONOTONIC_RAW`.
        pub fn is_reliable() -> bool {
            false
        }

        /// Reads `CLOCK_MONOTONIC`, for want of a counter.
        pub fn counter() -> u64 {
            crate::os::nanoseconds(libc::CLOCK_MONOTONIC)
        }
    }
}
