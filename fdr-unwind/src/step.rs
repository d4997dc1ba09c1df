//! What one step up a stack reads, and where it leads.

/// A stack whose pointers may be nonsense.
pub trait Memory {
    /// The word at `address`, if that is aligned and can be read.
    fn read(&mut self, address: usize) -> Option<usize>;
}

#[cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    allow(dead_code)
)]
pub enum Step {
    /// To a return address.
    Caller,
    /// To the instruction that a signal interrupted.
    Interrupted,
    /// Nowhere: the frame is the thread's first.
    End,
}
