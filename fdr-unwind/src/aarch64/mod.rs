//! Registers, stack frames and signal frames on AArch64.
//!
//! The tables are read with gimli alone. framehop takes the return address to be in `x30`, which in
//! the sleds' trampolines it is not.

use std::arch::asm;
use std::mem::offset_of;

use gimli::{
    AArch64, BaseAddresses, CfaRule, EhFrame, EhFrameOffset, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow, Vendor,
};
use libc::{mcontext_t, siginfo_t, ucontext_t};

use crate::image::Image;
use crate::step::{Memory, Step};

/// `mov x8, SYS_rt_sigreturn` and `svc 0`: what a signal handler returns to.
const SIGNAL_RETURN: [u32; 2] = [0xd280_1168, 0xd400_0001];
const BRANCH_TO_X17: u32 = 0xd61f_0220;
/// Stands for a register whose value is lost.
const LOST: usize = 0;

/// Sets up what [`Rule::find`] needs, which on this CPU is nothing.
pub fn prepare() {}

/// Whether `code` begins with a jump such as leads a sled to the recorder.
pub fn is_jump(code: &[u8; 12]) -> bool {
    code.as_chunks().0.contains(&BRANCH_TO_X17.to_le_bytes())
}

/// What unwinding starts from.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Registers {
    pc: usize,
    sp: usize,
    fp: usize,
    lr: usize,
    /// The sleds' trampolines keep return addresses in these two.
    x16: usize,
    x17: usize,
}

impl Registers {
    /// Those of the function that this is inlined into.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, fp, lr);
        // SAFETY: this only copies registers. They are named, since the compiler might choose x30.
        unsafe {
            asm!(
                "adr x0, .",
                "mov x1, sp",
                "mov x2, x29",
                "mov x3, x30",
                out("x0") pc,
                out("x1") sp,
                out("x2") fp,
                out("x3") lr,
                options(preserves_flags),
            );
        }
        Self {
            pc,
            sp,
            fp,
            lr,
            x16: LOST,
            x17: LOST,
        }
    }

    /// The registers that [`Self::sampled`] takes, as `perf_event_open` numbers them.
    pub const PERF_MASK: u64 = 0b11 << 16 | 0b1111 << 29;

    /// Those of a perf sample.
    pub fn sampled(mut words: impl Iterator<Item = usize>) -> Option<Self> {
        Some(Self {
            x16: words.next()?,
            x17: words.next()?,
            fp: words.next()?,
            lr: words.next()?,
            sp: words.next()?,
            pc: words.next()?,
        })
    }

    /// Those of a function that is in a call and will go on at `pc`. They point into the call's instruction.
    #[inline(always)]
    pub fn in_call(pc: usize, sp: usize, fp: usize) -> Self {
        Self {
            pc: pc.wrapping_sub(1),
            sp,
            fp,
            lr: LOST,
            x16: LOST,
            x17: LOST,
        }
    }

    /// Those that a signal has interrupted.
    pub fn interrupted(context: &ucontext_t) -> Self {
        let saved = &context.uc_mcontext;
        let [x16, x17, fp, lr] = [16, 17, 29, 30].map(|number| saved.regs[number] as usize);
        Self {
            pc: saved.pc as usize,
            sp: saved.sp as usize,
            fp,
            lr,
            x16,
            x17,
        }
    }

    /// Those in the kernel's frame at `sp`.
    fn in_signal_frame(sp: usize, memory: &mut impl Memory) -> Option<Self> {
        const FIRST: usize = size_of::<siginfo_t>()
            + offset_of!(ucontext_t, uc_mcontext)
            + offset_of!(mcontext_t, regs);
        // `sp` and `pc` follow `x30`.
        let mut saved = |number: usize| memory.read(sp.checked_add(FIRST + number * 8)?);
        Some(Self {
            x16: saved(16)?,
            x17: saved(17)?,
            fp: saved(29)?,
            lr: saved(30)?,
            sp: saved(31)?,
            pc: saved(32)?,
        })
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

/// A return address without the signature of pointer authentication.
#[inline(always)]
fn unsigned(mut address: usize) -> usize {
    // SAFETY: `xpaclri` changes only the link register, and is a no-op on older CPUs.
    unsafe { asm!("hint 7", inout("x30") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

/// How to get from one instruction's frame to its caller's. From the top, it has 24 bits for how many
/// words the frame's end is above `sp` or `x29`, 24 for how many below that end `x30` is saved, 8 for
/// how many below that `x29` is, 4 for where the return address is, and a kind. 0 words mean: not saved.
#[derive(Clone, Copy)]
pub struct Rule(u64);

const FROM_SP: u8 = 0;
const FROM_FP: u8 = 1;
const END: u8 = 2;
const SIGNAL: u8 = 3;
const UNKNOWN: u8 = 4;
const DATA: u8 = 5;
/// Code without tables that has made a call, and so has a frame record.
const RECORD: u8 = 6;
/// Code without tables that may or may not have one.
const LEAF_OR_RECORD: u8 = 7;

/// Where the return address is, in all code but the trampolines.
const IN_X30: u8 = 0;
/// It is in `x30`, and the caller's own `x30` in `x16`.
const BESIDE_X16: u8 = 1;
/// It is in `x17`, and the caller's own `x30` in `x16`.
const IN_X17: u8 = 2;
/// It is saved just below the caller's own `x30`.
const BELOW_X30: u8 = 3;

/// Room for the rules of every register that a function may save, with no heap.
struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 64];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// The instruction `index` places after the one at `pc`.
fn instruction(image: &Image, pc: usize, index: isize) -> Option<u32> {
    let (bytes, start) = image.bytes_around(pc.wrapping_add_signed(index * 4))?;
    Some(u32::from_le_bytes(*bytes[start..].first_chunk()?))
}

/// Whether `pc` is in an entry of a procedure linkage table, for which the linkers write no tables.
fn is_in_stub(image: &Image, pc: usize) -> bool {
    /// Only the table's header pushes anything.
    const PUSH: u32 = 0xa9bf_7bf0;
    let is_page_to_x16 = |word: u32| word & 0x9f00_001f == 0x9000_0010;
    (-3..=0).any(|first: isize| {
        let word = |index| instruction(image, pc, first + index);
        word(0).is_some_and(is_page_to_x16)
            && word(3) == Some(BRANCH_TO_X17)
            && word(-1) != Some(PUSH)
    })
}

impl Rule {
    /// That of the first instruction that a sled calls.
    pub(crate) const AT_ENTRY: Self = Self((BESIDE_X16 << 4 | FROM_SP) as u64);

    /// The rule at `pc`.
    #[cold]
    #[inline(never)]
    pub fn find(image: &Image, pc: usize, is_return: bool) -> Option<Self> {
        let address = pc.wrapping_sub(is_return.into());
        let returns_from_signal = |first: isize| {
            [first, first + 1].map(|index| instruction(image, pc, index)) == SIGNAL_RETURN.map(Some)
        };
        let kind = if !image.is_code(address) {
            DATA
        } else if returns_from_signal(0) || !is_return && returns_from_signal(-1) {
            SIGNAL
        } else {
            match Self::in_tables(image, address) {
                Ok(Some(rule)) => return Some(rule),
                Err(gimli::Error::NoUnwindInfoForAddress) if is_return => RECORD,
                Err(gimli::Error::NoUnwindInfoForAddress) if is_in_stub(image, pc) => FROM_SP,
                Err(gimli::Error::NoUnwindInfoForAddress) => LEAF_OR_RECORD,
                Ok(None) | Err(_) => UNKNOWN,
            }
        };
        Some(Self(kind.into()))
    }

    /// Emulators keep the return from a signal in a page of their own.
    pub(crate) fn outside_modules(pc: usize, memory: &mut impl Memory) -> Option<Self> {
        let mut word = |at: usize| Some((memory.read(at & !7)? >> (at % 8 * 8)) as u32);
        let starts_at =
            |start: usize| [start, start.wrapping_add(4)].map(&mut word) == SIGNAL_RETURN.map(Some);
        // Another signal may land on its second instruction.
        let is_found = [pc, pc.wrapping_sub(4)].into_iter().any(starts_at);
        is_found.then_some(Self(SIGNAL.into()))
    }

    /// `Ok(None)` if the tables say something that a rule cannot.
    fn in_tables(image: &Image, address: usize) -> gimli::Result<Option<Self>> {
        let (segment, index) = image
            .unwind_entry(address)
            .ok_or(gimli::Error::NoUnwindInfoForAddress)?;
        let mut tables = EhFrame::new(segment, NativeEndian);
        tables.set_vendor(Vendor::AArch64);
        let bases = BaseAddresses::default().set_eh_frame(segment.as_ptr().addr() as u64);
        let entry =
            tables.fde_from_offset(&bases, EhFrameOffset(index), EhFrame::cie_from_offset)?;
        let mut context = UnwindContext::<usize, Storage>::new_in();
        let row = entry.unwind_info_for_address(&tables, &bases, &mut context, address as u64)?;
        Ok(Self::of_row(row, entry.cie().return_address_register()))
    }

    fn of_row(row: &UnwindTableRow<usize, Storage>, column: Register) -> Option<Self> {
        use RegisterRule::{Offset, Register as In, SameValue, Undefined};
        let words =
            |bytes: i64| (bytes % 8 == 0 && (0..8 << 24).contains(&bytes)).then_some(bytes / 8);
        let rule = |register| row.register(register).unwrap_or(SameValue);
        let (place, lr) = match (column, rule(column), rule(AArch64::X30)) {
            (_, Undefined, _) => return Some(Self(END.into())),
            (AArch64::X30, _, SameValue) => (IN_X30, 0),
            (AArch64::X30, _, Offset(lr @ ..0)) => (IN_X30, lr),
            (_, In(AArch64::X30), In(AArch64::X16)) => (BESIDE_X16, 0),
            (AArch64::X17, SameValue, In(AArch64::X16)) => (IN_X17, 0),
            (_, Offset(pc), Offset(lr @ ..0)) if lr.checked_sub(pc) == Some(8) => (BELOW_X30, lr),
            _ => return None,
        };
        let lr = words(lr.checked_neg()?)?;
        let fp = match rule(AArch64::X29) {
            SameValue => 0,
            Offset(fp) => i8::try_from(words(fp.checked_neg()?)? - lr).ok()?,
            _ => return None,
        };
        let (kind, size) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => match register {
                AArch64::SP => (FROM_SP, words(offset)?),
                AArch64::X29 => (FROM_FP, words(offset)?),
                _ => return None,
            },
            _ => return None,
        };
        let low = u16::from_le_bytes([place << 4 | kind, fp as u8]);
        Some(Self(
            (size as u64) << 40 | (lr as u64) << 16 | u64::from(low),
        ))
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

    #[inline(always)]
    fn kind(self) -> u8 {
        self.0 as u8 & 0xf
    }

    /// Whether the address is not in code, so that the step to it was wrong.
    #[inline(always)]
    pub(crate) fn is_for_data(self) -> bool {
        self.kind() == DATA
    }

    #[inline(always)]
    pub(crate) fn is_for_signal(self) -> bool {
        self.kind() == SIGNAL
    }

    /// `None` if the way up cannot be found.
    #[inline(always)]
    pub(crate) fn step(self, registers: &mut Registers, memory: &mut impl Memory) -> Option<Step> {
        let Registers { sp, fp, lr, .. } = *registers;
        let (size, lr_below) = (
            (self.0 >> 40) as usize * 8,
            (self.0 << 24 >> 40) as usize * 8,
        );
        let fp_below_lr = isize::from((self.0 >> 8) as i8) * 8;
        let end = match self.kind() {
            FROM_SP if sp != LOST => sp.wrapping_add(size),
            // `x29` leads to the frame record, whose place in the frame is known.
            FROM_SP if fp_below_lr == 8 && lr_below != 0 => fp.wrapping_add(lr_below + 8),
            FROM_FP => fp.wrapping_add(size),
            END => return Some(Step::End),
            SIGNAL if sp != LOST => {
                *registers = Registers::in_signal_frame(sp, memory)?;
                return Some(Step::Interrupted);
            }
            RECORD | LEAF_OR_RECORD => return self.guess(registers, memory),
            _ => return None,
        };
        if end < sp || end == sp && lr_below != 0 {
            return None;
        }
        let lr_slot = end.wrapping_sub(lr_below);
        if fp_below_lr != 0 {
            registers.fp = memory.read(lr_slot.wrapping_add_signed(-fp_below_lr))?;
        }
        let (pc, lr) = match self.0 as u8 >> 4 {
            IN_X30 if lr_below != 0 => (memory.read(lr_slot)?, LOST),
            IN_X30 => (Some(lr).filter(|&lr| lr != LOST)?, LOST),
            BESIDE_X16 => (lr, registers.x16),
            IN_X17 => (registers.x17, registers.x16),
            _ => (memory.read(lr_slot.wrapping_sub(8))?, memory.read(lr_slot)?),
        };
        (registers.pc, registers.sp, registers.lr) = (unsigned(pc), end, lr);
        Some(if registers.pc == 0 {
            Step::End
        } else {
            Step::Caller
        })
    }

    /// Goes by the frame record, which does not tell where the frame ends.
    fn guess(self, registers: &mut Registers, memory: &mut impl Memory) -> Option<Step> {
        let (record, lr) = (registers.fp, unsigned(registers.lr));
        let mut word = |offset| memory.read(record.checked_add(offset)?);
        let saved = word(8).map(unsigned).filter(|_| record >= registers.sp);
        if self.kind() == LEAF_OR_RECORD && saved != Some(lr) {
            registers.pc = lr;
        } else {
            registers.pc = saved?;
            registers.fp = word(0).filter(|&next| next > record || next == 0)?;
        }
        (registers.sp, registers.lr) = (LOST, LOST);
        (registers.pc != 0).then_some(Step::Caller)
    }
}
