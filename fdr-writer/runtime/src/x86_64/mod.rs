//! The machine code of sleds on x86-64.
//!
//! | Sled | Off | On |
//! |---|---|---|
//! | Entry, tail exit | `jmp +9`, no-ops | `mov $operand, %r10d; call target` |
//! | Exit | `ret`, no-ops | `mov $operand, %r10d; jmp target` |
//! | Event | `jmp` over pushes, moves, `call target` and pops | A no-op in place of the `jmp` |
//!
//! The first two bytes switch a sled, in one store. The others change only while it is off.

mod arguments;

use std::ops::Range;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Release;

use object::elf;

use crate::sleds::{Call, Kind};

pub const KNOWS_SLEDS: bool = true;
/// How far a sled's call goes, less a margin for the size of what it calls.
pub const REACH: usize = (1 << 31) - (1 << 16);
pub const JUMP_SIZE: usize = 16;
pub const STUB_SIZE: usize = 48;
/// The kinds of relocation by which a module gets the address of a function: for calls, for its table, and for data.
pub const IMPORTS: [elf::RelocationType; 3] = [
    elf::R_X86_64_JUMP_SLOT,
    elf::R_X86_64_GLOB_DAT,
    elf::R_X86_64_64,
];

const MOVE_TO_R10D: [u8; 2] = [0x41, 0xba];
/// With the prefix that LLVM uses, and with another, by which we know an event sled that it has switched on.
const NO_OPS: [[u8; 2]; 2] = [[0x66, 0x90], [0x40, 0x90]];
const SHORT_JUMP: u8 = 0xeb;
const RETURN: u8 = 0xc3;
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;

/// Whether LLVM makes its long no-ops of such bytes.
fn is_of_no_op(byte: u8) -> bool {
    matches!(
        byte,
        0x00 | 0x02 | 0x08 | 0x0f | 0x1f | 0x2e | 0x40 | 0x44 | 0x66 | 0x80 | 0x84 | 0x90
    )
}

pub fn sled_size(kind: Kind) -> usize {
    match kind {
        Kind::CustomEvent => 17,
        Kind::TypedEvent => 22,
        _ => 11,
    }
}

/// Where a sled's call or jump is, and its opcode.
fn branch(kind: Kind) -> (usize, u8) {
    match kind {
        Kind::CustomEvent => (10, CALL),
        Kind::TypedEvent => (14, CALL),
        Kind::Exit => (6, JUMP),
        _ => (6, CALL),
    }
}

/// A sled's first two bytes when it is off.
fn off(kind: Kind) -> [u8; 2] {
    if kind == Kind::Exit {
        [RETURN, MOVE_TO_R10D[1]]
    } else {
        [SHORT_JUMP, sled_size(kind) as u8 - 2]
    }
}

/// What the sled at `address` calls, if it is on. Gives `None` if the bytes are no sled of this kind.
///
/// # Safety
/// The sled's bytes must be readable.
pub unsafe fn read(address: usize, kind: Kind) -> Option<Option<Call>> {
    // SAFETY: the caller's promise.
    let (bytes, target) = unsafe {
        (
            std::slice::from_raw_parts(address as *const u8, sled_size(kind)),
            target(address, kind),
        )
    };
    let (switch, rest) = bytes
        .split_first_chunk::<2>()
        .filter(|_| address.is_multiple_of(2))?;
    let (at, opcode) = branch(kind);
    let has_branch = bytes[at] == opcode;
    if *switch == off(kind) || kind == Kind::Exit && switch[0] == RETURN {
        let is_padding = || !kind.is_event() && rest.iter().all(|&byte| is_of_no_op(byte));
        return (has_branch || is_padding()).then_some(None);
    }
    let operand = if kind.is_event() {
        NO_OPS.iter().position(|no_op| no_op == switch)? as u32
    } else {
        u32::from_le_bytes(*rest.first_chunk().filter(|_| *switch == MOVE_TO_R10D)?)
    };
    has_branch.then_some(Some(Call { operand, target }))
}

/// Where the branch in the sled at `address` goes, if it has one, even while the sled is off.
///
/// # Safety
/// The sled's bytes must be readable.
pub unsafe fn target(address: usize, kind: Kind) -> usize {
    let field = address + branch(kind).0 + 1;
    // SAFETY: the caller's promise.
    (field + 4).wrapping_add_signed(unsafe { (field as *const i32).read_unaligned() } as isize)
}

/// Changes to sleds. Here each takes effect at once.
#[derive(Default)]
pub struct Batch {}

impl Batch {
    /// Switches the sled at `address` on or off.
    ///
    /// # Safety
    /// It must be writable, and [`read`] must know it. The target must handle its kind, and be within [`REACH`].
    pub unsafe fn write(&mut self, address: usize, kind: Kind, call: Option<Call>) {
        let (at, opcode) = branch(kind);
        // SAFETY: the caller's promise. No thread enters the rest of a sled that is off.
        unsafe {
            let present = read(address, kind).flatten();
            if present == call {
                return;
            }
            let switch = |bytes| {
                AtomicU16::from_ptr(address as *mut u16).store(u16::from_le_bytes(bytes), Release)
            };
            if present.is_some() {
                switch(off(kind));
            }
            if let Some(Call { operand, target }) = call {
                if kind.is_event() {
                    let count = if kind == Kind::TypedEvent { 3 } else { 2 };
                    let before_call = (address + 2) as *mut u8;
                    arguments::mend(std::slice::from_raw_parts_mut(before_call, at - 2), count);
                } else {
                    ((address + 2) as *mut u32).write_unaligned(operand);
                }
                ((address + at) as *mut u8).write(opcode);
                ((address + at + 1) as *mut u32)
                    .write_unaligned(target.wrapping_sub(address + at + 5) as u32);
                switch(if kind.is_event() {
                    NO_OPS[operand as usize % NO_OPS.len()]
                } else {
                    MOVE_TO_R10D
                });
            }
        }
    }
}

/// Code that jumps to any address and changes no register: `jmp *2(%rip)`, `ud2` and the address.
pub fn jump(_: Kind, target: usize) -> [u8; JUMP_SIZE] {
    let mut code = [0xff, 0x25, 2, 0, 0, 0, 0x0f, 0x0b, 0, 0, 0, 0, 0, 0, 0, 0];
    code[8..].copy_from_slice(&target.to_le_bytes());
    code
}

/// Code for `address` that makes the `first` call, which must be within reach, and goes on to the `second`.
///
/// The second finds the stack as if the sled had come straight to it.
pub fn stub(address: usize, kind: Kind, first: Call, second: Call) -> [u8; STUB_SIZE] {
    // At an event's sled, r10 may be in use.
    let load = |call: Call| {
        let bytes = MOVE_TO_R10D.into_iter().chain(call.operand.to_le_bytes());
        bytes.filter(move |_| !kind.is_event())
    };
    // `lea` moves the stack and keeps the flags. LLVM's handlers count on the alignment that the sled gives them.
    let move_stack = |bytes: i8| [0x48, 0x8d, 0x64, 0x24, bytes as u8];
    let before = || move_stack(-8).into_iter().chain(load(first)).chain([CALL]);
    let distance = first.target.wrapping_sub(address + before().count() + 4) as u32;
    let after = move_stack(8)
        .into_iter()
        .chain(load(second))
        .chain(jump(kind, second.target));
    let mut code = before().chain(distance.to_le_bytes()).chain(after);
    std::array::from_fn(|_| code.next().unwrap_or_default())
}

/// Instruction caches follow stores by themselves here.
pub fn publish(_code: &Range<usize>) {}

/// Whether a function can return after the call in an event's sled. Here its return address is on the stack.
pub fn survives_event(_: &[u8]) -> bool {
    true
}

/// Whether the `code` at `address` has a direct call of `target`.
pub fn has_call(code: &[u8], address: usize, target: usize) -> bool {
    let mut places = code.array_windows().zip(address + 5..);
    places.any(|(&[opcode, distance @ ..], next): (&[u8; 5], usize)| {
        opcode == CALL && next.wrapping_add_signed(i32::from_le_bytes(distance) as isize) == target
    })
}

/// The loader gives code no protection but what its segment asks for.
pub fn added_protection(_properties: &[u8]) -> libc::c_int {
    0
}

/// The body of a hook of `-finstrument-functions`. It calls `$handler` with one more argument: where
/// its own return address is.
macro_rules! hook {
    ($handler:path) => {
        std::arch::naked_asm!(".cfi_startproc", "mov rdx, rsp", "jmp {}", ".cfi_endproc", sym $handler)
    };
}

pub(crate) use hook;

/// Starts to bring a byte into the cache.
pub fn prefetch(byte: *const u8) {
    // SAFETY: a prefetch never faults.
    unsafe { std::arch::x86_64::_mm_prefetch(byte.cast(), std::arch::x86_64::_MM_HINT_T0) };
}
