//! The counter and the stack pointer on x86-64.

use std::arch::asm;
use std::arch::x86_64::__cpuid;

/// Whether [`counter`] runs at one rate in every power state, and this process may read it.
pub fn counter_is_invariant() -> bool {
    const POWER_MANAGEMENT: u32 = 0x8000_0007;
    const INVARIANT_TSC: u32 = 1 << 8;
    let mut access = libc::PR_TSC_ENABLE;
    // SAFETY: PR_GET_TSC writes one int through the pointer.
    unsafe { libc::prctl(libc::PR_GET_TSC, &raw mut access) };
    access == libc::PR_TSC_ENABLE
        && __cpuid(0x8000_0000).eax >= POWER_MANAGEMENT
        && __cpuid(POWER_MANAGEMENT).edx & INVARIANT_TSC != 0
}

/// Reads the time-stamp counter. The compiler moves no memory access across it.
#[inline(always)]
pub fn counter() -> u64 {
    let (low, high): (u64, u64);
    // SAFETY: rdtsc only writes these two registers.
    unsafe { asm!("rdtsc", out("rax") low, out("rdx") high, options(nostack, preserves_flags)) };
    high << 32 | low
}

/// An address in the current stack frame.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: this only copies a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}
