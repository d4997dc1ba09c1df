//! The register that leads to thread-local storage, which a program may point at memory of its own, as Go does.
//!
//! It is read without following it, and without touching `errno`.

cfg_if::cfg_if! {
    if #[cfg(target_arch = "x86_64")] {
        use std::sync::atomic::AtomicBool;
        use std::sync::atomic::Ordering::Relaxed;

        static HAS_INSTRUCTION: AtomicBool = AtomicBool::new(false);

        pub fn prepare() {
            const HWCAP2_FSGSBASE: u64 = 1 << 1;
            // SAFETY: getauxval only reads the auxiliary vector.
            let features = unsafe { libc::getauxval(libc::AT_HWCAP2) };
            HAS_INSTRUCTION.store(features & HWCAP2_FSGSBASE != 0, Relaxed);
        }

        pub fn read() -> usize {
            const ARCH_GET_FS: i32 = 0x1003;
            let mut base = 0;
            // SAFETY: the kernel has said that the instruction is allowed. The call writes only `base`, and
            // cannot fail.
            unsafe {
                if HAS_INSTRUCTION.load(Relaxed) {
                    std::arch::asm!("rdfsbase {}", out(reg) base, options(nomem, nostack, preserves_flags));
                } else {
                    libc::syscall(libc::SYS_arch_prctl, ARCH_GET_FS, &raw mut base);
                }
            }
            base
        }
    } else {
        pub fn prepare() {}

        pub fn read() -> usize {
            // Where it cannot be read, every thread has the same.
            crate::sys::arch::thread_pointer().max(1)
        }
    }
}
