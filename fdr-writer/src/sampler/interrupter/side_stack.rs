//! A stack for the callback, since the one that the signal finds may be a fiber's, or a small signal stack.

use memmap2::{MmapMut, MmapOptions};

/// Only the pages that are touched cost anything.
const BYTES: usize = 256 << 10;

pub struct SideStack(MmapMut);

impl SideStack {
    pub fn new() -> Option<Self> {
        MmapOptions::new()
            .len(BYTES)
            .stack()
            .map_anon()
            .ok()
            .map(Self)
    }

    /// Signals must be held back: the kernel would take the thread to have left its signal stack.
    #[cfg(target_arch = "x86_64")]
    pub fn run(&mut self, mut work: &mut dyn FnMut()) {
        extern "C" fn call(work: &mut &mut dyn FnMut()) {
            work();
        }
        // SAFETY: the end of the mapping is aligned, nothing else uses it, and the callee keeps r12.
        unsafe {
            std::arch::asm!(
                "mov r12, rsp",
                "mov rsp, {top}",
                "call {call}",
                "mov rsp, r12",
                top = in(reg) self.0.as_mut_ptr_range().end,
                call = sym call,
                in("rdi") &raw mut work,
                out("r12") _,
                clobber_abi("C"),
            );
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn run(&mut self, work: &mut dyn FnMut()) {
        _ = &self.0;
        work();
    }
}
