//! What the library needs to know of AArch64. `fdr-patch` has the sleds.

use std::ffi::c_int;
use std::ops::Range;

use rustix::thread::{MembarrierCommand, membarrier};

/// None is searched for: a sled is a jump over no-ops here, which padding can be too.
pub const ENTRY_SLEDS: &[&[u8]] = &[];

unsafe extern "C" {
    /// The compiler's runtime has it. It knows the lines' sizes, and which steps this CPU can skip.
    fn __clear_cache(start: usize, end: usize);
}

/// Cleans the data cache and invalidates every core's instruction cache for `code`, which must be mapped.
pub fn publish(code: &Range<usize>) {
    // SAFETY: it changes no memory.
    unsafe { __clear_cache(code.start, code.end) };
}

/// Has every core that runs this process discard the instructions that it has already fetched.
///
/// Where the kernel refuses, as it does before Linux 4.16, that happens at each core's next interrupt.
pub fn synchronize_cores() {
    let synchronize = || membarrier(MembarrierCommand::PrivateExpeditedSyncCore);
    let register = || membarrier(MembarrierCommand::RegisterPrivateExpeditedSyncCore);
    let _ = synchronize().or_else(|_| register().and_then(|()| synchronize()));
}

/// The protection that the loader adds to the code of a module with these `properties`, the content of its
/// `PT_GNU_PROPERTY`. Patching must not take away the checks of branch targets.
pub fn added_protection(properties: &[u8]) -> c_int {
    const FEATURES: u32 = 0xc000_0000;
    const FEATURE_BTI: u32 = 1;
    const HWCAP2_BTI: u64 = 1 << 17;
    const PROT_BTI: c_int = 0x10;
    // The note's header has four words, and each property is aligned to two.
    let words = properties.as_chunks().0;
    let wants_bti = words.windows(3).step_by(2).skip(2).any(|property| {
        let [kind, size, bits] = [0, 1, 2].map(|index| u32::from_le_bytes(property[index]));
        (kind, size) == (FEATURES, 4) && bits & FEATURE_BTI != 0
    });
    // SAFETY: getauxval only reads the auxiliary vector.
    let has_bti = unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_BTI != 0;
    if wants_bti && has_bti { PROT_BTI } else { 0 }
}

/// The body of a hook of `-finstrument-functions`. It calls `$handler` with one more argument: where
/// its own return address is, which is just below its caller's stack pointer.
macro_rules! hook {
    ($handler:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "bti c",
            "stp x29, x30, [sp, -16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "mov x29, sp",
            "add x2, sp, 8",
            "bl {}",
            "ldp x29, x30, [sp], 16",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym $handler,
        )
    };
}
pub(crate) use hook;
