//! Registers, stack frames and signal frames on x86-64.

mod tables;

use std::mem::offset_of;

use framehop::x86_64::UnwindRegsX86_64;
use libc::{REG_RBP, REG_RIP, REG_RSP, ucontext_t};

use crate::image::Image;
use crate::step::{Memory, Step};
pub use tables::prepare;

/// `mov $SYS_rt_sigreturn, %rax` and `syscall`: what a signal handler returns to.
const SIGNAL_RETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

/// Whether `code` begins with a jump such as leads a sled to the recorder.
pub fn is_jump(code: &[u8; 12]) -> bool {
    matches!(code, [0xff, 0x25, ..] | [0xe9, ..])
}

/// What unwinding starts from.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Registers {
    pc: usize,
    sp: usize,
    bp: usize,
}

impl Registers {
    /// Those of the function that this is inlined into.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, bp);
        // SAFETY: this only copies registers. They are named, since the compiler might choose rbp.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]",
                "mov rcx, rsp",
                "mov rdx, rbp",
                out("rax") pc,
                out("rcx") sp,
                out("rdx") bp,
                options(preserves_flags),
            );
        }
        Self { pc, sp, bp }
    }

    /// The registers that [`Self::sampled`] takes, as `perf_event_open` numbers them.
    pub const PERF_MASK: u64 = 1 << 6 | 1 << 7 | 1 << 8;

    /// Those of a perf sample.
    pub fn sampled(mut words: impl Iterator<Item = usize>) -> Option<Self> {
        let (bp, sp, pc) = (words.next()?, words.next()?, words.next()?);
        Some(Self { pc, sp, bp })
    }

    /// Those of a function that is in a call and will go on at `pc`. They point into the call's instruction.
    #[inline(always)]
    pub fn in_call(pc: usize, sp: usize, bp: usize) -> Self {
        let pc = pc.wrapping_sub(1);
        Self { pc, sp, bp }
    }

    /// Those that a signal has interrupted.
    pub fn interrupted(context: &ucontext_t) -> Self {
        let [pc, sp, bp] = [REG_RIP, REG_RSP, REG_RBP]
            .map(|name| context.uc_mcontext.gregs[name as usize] as usize);
        Self { pc, sp, bp }
    }

    /// The address of the next instruction.
    #[inline(always)]
    pub fn pc(&self) -> usize {
        self.pc
    }

    /// The lowest address of the stack that is in use.
    #[inline(always)]
    pub fn stack_pointer(&self) -> usize {
        self.sp
    }
}

/// How to get from one instruction's frame to its caller's. From the top, it has 32 bits for how far the
/// frame's end is above `rsp` or `rbp`, 24 for how far below that end `rbp` is saved, if it is, and a kind.
#[derive(Clone, Copy)]
pub struct Rule(u64);

const FROM_SP: u8 = 0;
const FROM_BP: u8 = 1;
const END: u8 = 2;
const SIGNAL: u8 = 3;
const UNKNOWN: u8 = 4;
const DATA: u8 = 5;
/// The frame's end is stored below `rbp`, by as much as the top bits say.
const REALIGNED: u8 = 6;

impl Rule {
    /// That of a function's first instruction.
    pub(crate) const AT_ENTRY: Self = Self(8 << 32 | FROM_SP as u64);

    /// The rule at `pc`. `None` means: try again later. It may change `errno`.
    ///
    /// It lets framehop unwind a made-up frame, and sees where it looked.
    #[cold]
    #[inline(never)]
    pub fn find(image: &Image, pc: usize, is_return: bool) -> Option<Self> {
        const SP: u64 = 1 << 40;
        const BP: u64 = 1 << 41;
        /// The made-up word at each address is its complement.
        fn word_at(address: u64) -> u64 {
            !address
        }

        if !image.is_code(pc.wrapping_sub(is_return.into())) {
            return Some(Self(DATA.into()));
        }
        let returns_from_signal = |start: usize| {
            let code = image.bytes_around(start);
            code.is_some_and(|(bytes, index)| bytes[index..].starts_with(&SIGNAL_RETURN))
        };
        if returns_from_signal(pc) || !is_return && returns_from_signal(pc.wrapping_sub(7)) {
            return Some(Self(SIGNAL.into()));
        }
        let mut registers = UnwindRegsX86_64::new(pc as u64, SP, BP);
        let outcome = tables::unwind(image, (pc, is_return), &mut registers, word_at)?;
        let end = registers.sp();
        let (kind, base) = if end < BP {
            (FROM_SP, SP)
        } else {
            (FROM_BP, BP)
        };
        let size = end.wrapping_sub(base);
        let saved = (registers.bp() != BP).then(|| end.wrapping_sub(!registers.bp()));
        let saved = saved.unwrap_or(0);
        let fits = (8..1 << 32).contains(&size) && saved < 1 << 24;
        if (kind, size, saved) == (FROM_BP, 16, 16)
            && let Some(entry) = tables::instructions_at(image, pc.wrapping_sub(is_return.into()))
            && let Some(rule) = Self::in_place_of_guess(entry)
        {
            return Some(rule);
        }
        Some(Self(match outcome {
            Ok(None) => END.into(),
            Ok(Some(word)) if fits && word == word_at(end - 8) => {
                size << 32 | saved << 8 | u64::from(kind)
            }
            _ => UNKNOWN.into(),
        }))
    }

    /// framehop gives a frame pointer's rule also for an entry that it cannot follow. This is the rule
    /// for an entry that is seen to be such.
    fn in_place_of_guess(instructions: &[u8]) -> Option<Self> {
        // gcc's `DW_CFA_def_cfa_expression` of `DW_OP_breg6`, a negative offset and `DW_OP_deref`.
        let stored_end = instructions.windows(5).find_map(|bytes| match *bytes {
            [0x0f, 3, 0x76, offset @ 0x40..0x80, 0x06] => Some(0x80 - u64::from(offset)),
            _ => None,
        });
        // `DW_CFA_def_cfa` or `DW_CFA_def_cfa_register`, of `rbp`.
        let sets_bp = |bytes: &[u8]| matches!(bytes, [0x0c | 0x0d, 6]);
        match stored_end {
            Some(below) => Some(Self(below << 32 | u64::from(REALIGNED))),
            None if instructions.windows(2).any(sets_bp) => None,
            None => Some(Self(UNKNOWN.into())),
        }
    }

    /// The rule for a return from a signal that is in no module. Here it is always in the C library.
    pub(crate) fn outside_modules(_pc: usize, _memory: &mut impl Memory) -> Option<Self> {
        None
    }

    /// The rule as a word, for a cache.
    #[inline(always)]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`Self::to_bits`].
    #[inline(always)]
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// Whether the address is not in code, so that the step to it was wrong.
    #[inline(always)]
    pub(crate) fn is_for_data(self) -> bool {
        self.0 as u8 == DATA
    }

    #[inline(always)]
    pub(crate) fn is_for_signal(self) -> bool {
        self.0 as u8 == SIGNAL
    }

    /// `None` if the way up cannot be found.
    #[inline(always)]
    pub(crate) fn step(self, registers: &mut Registers, memory: &mut impl Memory) -> Option<Step> {
        let distance = (self.0 >> 32) as usize;
        let end = match self.0 as u8 {
            FROM_SP => registers.sp.wrapping_add(distance),
            FROM_BP => registers.bp.wrapping_add(distance),
            REALIGNED => {
                let end = memory.read(registers.bp.wrapping_sub(distance))?;
                registers.bp = memory.read(registers.bp)?;
                end
            }
            END => return Some(Step::End),
            SIGNAL => {
                let saved = registers
                    .sp
                    .checked_add(offset_of!(ucontext_t, uc_mcontext))?;
                let [pc, sp, bp] = [REG_RIP, REG_RSP, REG_RBP]
                    .map(|name| memory.read(saved.wrapping_add(name as usize * 8)));
                (registers.pc, registers.sp, registers.bp) = (pc?, sp?, bp?);
                return Some(Step::Interrupted);
            }
            _ => return None,
        };
        if end <= registers.sp {
            return None;
        }
        if let saved @ 1.. = (self.0 as u32 >> 8) as usize {
            // An epilogue that has popped `rbp` keeps its rule, but a copy of the stack begins at `rsp`.
            let slot = end.wrapping_sub(saved);
            let popped = || (slot < registers.sp).then_some(registers.bp);
            registers.bp = memory.read(slot).or_else(popped)?;
        }
        (registers.pc, registers.sp) = (memory.read(end.wrapping_sub(8))?, end);
        Some(if registers.pc == 0 {
            Step::End
        } else {
            Step::Caller
        })
    }
}
