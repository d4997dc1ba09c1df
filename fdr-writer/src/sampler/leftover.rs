//! The stack of CPU time that a thread is known to have used, but not where.

use crate::samples::Registers;

/// Those of a stack whose only frame is [`time_after_last_sample`].
#[cfg(target_arch = "x86_64")]
pub fn registers(stack_pointer: usize) -> Registers {
    // SAFETY: zeros are a valid context.
    let mut context: libc::ucontext_t = unsafe { std::mem::zeroed() };
    let registers = &mut context.uc_mcontext.gregs;
    registers[libc::REG_RIP as usize] = (time_after_last_sample as *const ()).addr() as _;
    registers[libc::REG_RSP as usize] = stack_pointer as _;
    Registers::interrupted(&context)
}

/// It never runs. It has a name for profiles to show, and tables that say that it has no caller.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
extern "C" fn time_after_last_sample() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "ud2",
        ".cfi_endproc"
    )
}

#[cfg(not(target_arch = "x86_64"))]
pub fn registers(_stack_pointer: usize) -> Registers {
    Registers::here()
}
