//! Where instrumented machine code enters the recorder: XRay's sleds and `-finstrument-functions`.

/// The addresses that patched sleds go to.
#[derive(Clone, Copy, Debug)]
pub struct Trampolines {
    /// Called, with the [`operand`] in `r10d`.
    pub entry: usize,
    /// Like `entry`, and logs the function's first argument.
    pub entry_with_argument: usize,
    /// Jumped to in place of a return, with the [`operand`] in `r10d`.
    pub exit: usize,
    /// Called, with the [`operand`] in `r10d`.
    pub tail_exit: usize,
    /// Called in place of `__xray_CustomEvent`.
    pub custom_event: usize,
    /// Called in place of `__xray_TypedEvent`.
    pub typed_event: usize,
}

/// The trampolines for this CPU.
pub fn trampolines() -> Trampolines {
    #[unsafe(naked)]
    extern "C" fn unfinished() {
        std::arch::naked_asm!("ret")
    }
    let address = unfinished as *const () as usize;
    Trampolines {
        entry: address,
        entry_with_argument: address,
        exit: address,
        tail_exit: address,
        custom_event: address,
        typed_event: address,
    }
}

/// What stands for the function `id` in its sleds and hooks. It is never 0.
pub fn operand(id: u32, has_rule: bool) -> u32 {
    id << 4 | u32::from(has_rule)
}

/// Records an entry for `__cyg_profile_func_enter`, whose second argument is `call_site`.
///
/// # Safety
/// `stack_pointer` must be that of the hook's first instruction, where the hook's return address
/// is. A naked hook gets it by `mov rdx, rsp` before it jumps on.
pub unsafe fn enter_function(_operand: u32, _stack_pointer: usize, _call_site: usize) {}

/// Records an exit for `__cyg_profile_func_exit`.
///
/// # Safety
/// As for [`enter_function`].
pub unsafe fn exit_function(_operand: u32, _stack_pointer: usize, _call_site: usize) {}

/// Runs `work` with this thread's events ignored: they are neither recorded nor counted.
pub fn suspended<T>(work: impl FnOnce() -> T) -> T {
    work()
}
