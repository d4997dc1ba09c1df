//! On a CPU that has no module of its own, the work stays on the present stack.

/// Calls `function` on the present stack, with signals blocked.
///
/// # Safety
/// `function` must accept `argument`.
pub unsafe fn on_side_stack(
    argument: *mut std::ffi::c_void,
    function: unsafe extern "C" fn(*mut std::ffi::c_void),
) {
    // SAFETY: `function` accepts `argument`, as this function requires.
    fdr_ring::os::with_signals_blocked(|| unsafe { function(argument) });
}
