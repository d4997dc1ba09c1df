//! What the machine code for every CPU has in common.

/// No sled of any kind is longer, on any CPU.
pub const MAX_SLED_BYTES: usize = 36;
/// The size of what [`Cpu::jump`](crate::Cpu::jump) gives.
pub const JUMP_BYTES: usize = 24;
/// The size of what [`Cpu::stub`](crate::Cpu::stub) gives.
pub const STUB_BYTES: usize = 48;

/// What a sled that is on does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The function's id. An event's sled has none.
    pub id: u32,
    /// The address that it calls.
    pub target: u64,
    /// Whether it has the form that LLVM's own runtime gives it.
    pub is_llvm_form: bool,
}

/// The bytes, followed by zeros.
pub(crate) fn padded<const N: usize>(bytes: impl IntoIterator<Item = u8>) -> [u8; N] {
    let mut bytes = bytes.into_iter();
    std::array::from_fn(|_| bytes.next().unwrap_or_default())
}
