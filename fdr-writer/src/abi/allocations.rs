//! The table for samples of allocations.

/// The functions of `allocation_sampler`, as a part of the [`Table`](super::Table).
#[repr(C)]
#[allow(
    missing_docs,
    reason = "each is described under its name in `allocation_sampler`"
)]
pub struct AllocationTable {
    pub enter: extern "C" fn() -> bool,
    pub leave: extern "C" fn(usize) -> bool,
    pub sample: extern "C" fn(usize),
    pub class_named: unsafe extern "C" fn(*const u8, usize) -> u32,
    pub set_class: extern "C" fn(u32) -> u32,
    pub switch_all: extern "C" fn(bool),
    pub switch_class: extern "C" fn(u32, bool),
    pub set_rate: extern "C" fn(u64),
}

impl AllocationTable {
    /// Counts an allocation of the caller of the function that this is inlined in.
    #[inline(always)]
    pub fn report(&self, bytes: usize) {
        if (self.enter)() && (self.leave)(bytes) {
            (self.sample)(bytes);
            // A tail call would give up the frame.
            std::hint::black_box(());
        }
    }
}
