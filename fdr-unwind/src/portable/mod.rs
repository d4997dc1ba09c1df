//! A CPU that has no file of its own here. Its samples have no frames, and are marked as cut.

use crate::image::Image;
use crate::step::{Memory, Step};

/// Sets up what [`Rule::find`] needs, which on this CPU is nothing.
pub fn prepare() {}

/// Whether `code` begins with a jump such as leads a sled to the recorder.
pub fn is_jump(_code: &[u8; 12]) -> bool {
    false
}

/// What unwinding starts from.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Registers(usize);

impl Registers {
    /// Those of the function that this is inlined into.
    pub fn here() -> Self {
        Self(0)
    }

    /// The registers that [`Self::sampled`] takes, as `perf_event_open` numbers them.
    pub const PERF_MASK: u64 = 0;

    /// Those of a perf sample.
    pub fn sampled(_words: impl Iterator<Item = usize>) -> Option<Self> {
        Some(Self(0))
    }

    /// Those of a function that is in a call and will go on at `pc`. They point into the call's instruction.
    pub fn in_call(_pc: usize, _sp: usize, _fp: usize) -> Self {
        Self(0)
    }

    /// Those that a signal has interrupted.
    pub fn interrupted(_context: &libc::ucontext_t) -> Self {
        Self(0)
    }

    /// The address of the next instruction.
    #[inline(always)]
    pub fn pc(&self) -> usize {
        self.0
    }

    /// The lowest address of the stack that is in use.
    #[inline(always)]
    pub fn stack_pointer(&self) -> usize {
        self.0
    }
}

/// How to get from one instruction's frame to its caller's.
#[derive(Clone, Copy)]
pub struct Rule;

impl Rule {
    pub(crate) const AT_ENTRY: Self = Self;

    /// The rule at `pc`.
    pub fn find(_image: &Image, _pc: usize, _is_return: bool) -> Option<Self> {
        None
    }

    pub(crate) fn outside_modules(_pc: usize, _memory: &mut impl Memory) -> Option<Self> {
        None
    }

    /// The rule as a word, for a cache.
    #[inline(always)]
    pub fn to_bits(self) -> u64 {
        0
    }

    /// The inverse of [`Self::to_bits`].
    #[inline(always)]
    pub fn from_bits(_bits: u64) -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn is_for_data(self) -> bool {
        false
    }

    #[inline(always)]
    pub(crate) fn is_for_signal(self) -> bool {
        false
    }

    pub(crate) fn step(
        self,
        _registers: &mut Registers,
        _memory: &mut impl Memory,
    ) -> Option<Step> {
        None
    }
}
