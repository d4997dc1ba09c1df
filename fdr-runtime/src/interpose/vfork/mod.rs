//! Interposes `vfork`, in machine code, since it returns twice on one stack.
//!
//! The child writes over the stack, so the return address and the saved state wait in registers during the system call. It
//! shares the shadow stack too. If it popped the return address from that, its next call would overwrite the entry
//! that the parent still needs. So where a shadow stack is on, the child leaves by a jump.

mod saved_state;

use saved_state::{after, before};

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn vfork() -> libc::pid_t {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "push rax",
        ".cfi_def_cfa_offset 16",
        "call {before}",
        "mov rsi, rax",
        "mov rdx, [rsp + 8]",
        ".cfi_register rip, rdx",
        "mov eax, {number}",
        "syscall",
        "mov [rsp + 8], rdx",
        ".cfi_offset rip, -8",
        "mov rdi, rax",
        "call {after}",
        "pop rcx",
        ".cfi_def_cfa_offset 8",
        "test eax, eax",
        "jnz 2f",
        // Without a shadow stack, this is a no-op.
        "xor ecx, ecx",
        "rdsspq rcx",
        "test rcx, rcx",
        "jnz 3f",
        "2: ret",
        "3: pop rcx",
        ".cfi_def_cfa_offset 0",
        ".cfi_register rip, rcx",
        "jmp rcx",
        ".cfi_endproc",
        before = sym before,
        after = sym after,
        number = const libc::SYS_vfork,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn vfork() -> libc::pid_t {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "bti c",
        "str x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x30, -16",
        "bl {before}",
        "mov x9, x0",
        "ldr x30, [sp]",
        ".cfi_restore x30",
        "mov x0, {flags}",
        "mov x1, sp",
        "mov x8, {number}",
        "svc 0",
        "str x30, [sp]",
        ".cfi_offset x30, -16",
        "mov x1, x9",
        "bl {after}",
        "ldr x30, [sp], 16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x30",
        "cbnz w0, 2f",
        // `chkfeat x16` clears the bit if the guarded control stack is on, and is a no-op on older CPUs.
        "mov x16, 1",
        "hint 40",
        "cbz x16, 3f",
        "2: ret",
        "3: br x30",
        ".cfi_endproc",
        before = sym before,
        after = sym after,
        flags = const libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD,
        number = const libc::SYS_clone,
    )
}
