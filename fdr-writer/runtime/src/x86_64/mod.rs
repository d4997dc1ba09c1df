//! The machine code of sleds on x86-64.
//!
//! | Sled | Off | On |
//! |---|---|---|
//! | Entry, tail exit | `jmp +9`, no-ops | `mov $operand, %r10d; call target` |
//! | Exit | `ret`, no-ops | `mov $operand, %r10d; jmp target` |
//! | Event | `jmp` over pushes, moves, `call target` and pops | A no-op in place of the `jmp` |
//!
//! The first two bytes switch a sled, in one store. The others change only while it is off.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Release;

use crate::sleds::{Call, Kind};

/// How far a sled's call goes, less a margin for the size of what it calls.
pub const REACH: usize = (1 << 31) - (1 << 16);
pub const JUMP_SIZE: usize = 16;

const MOVE_TO_R10D: [u8; 2] = [0x41, 0xba];
const NO_OP: [u8; 2] = [0x66, 0x90];
const SHORT_JUMP: u8 = 0xeb;
const RETURN: u8 = 0xc3;
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
/// The bytes of which LLVM makes its long no-ops.
const NO_OP_BYTES: [u8; 12] = [
    0x00, 0x02, 0x08, 0x0f, 0x1f, 0x2e, 0x40, 0x44, 0x66, 0x80, 0x84, 0x90,
];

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

/// A sled's first two bytes when it is off, and when it is on.
fn switches(kind: Kind) -> [[u8; 2]; 2] {
    let skip = [SHORT_JUMP, sled_size(kind) as u8 - 2];
    match kind {
        Kind::Exit => [[RETURN, MOVE_TO_R10D[1]], MOVE_TO_R10D],
        Kind::CustomEvent | Kind::TypedEvent => [skip, NO_OP],
        _ => [skip, MOVE_TO_R10D],
    }
}

/// What the sled at `address` calls, if it is on. Gives `None` if the bytes are no sled of this kind.
///
/// # Safety
/// The sled's bytes must be readable.
pub unsafe fn read(address: usize, kind: Kind) -> Option<Option<Call>> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, sled_size(kind)) };
    let ([off, on], (at, opcode)) = (switches(kind), branch(kind));
    let number = |at: usize| i32::from_le_bytes([0, 1, 2, 3].map(|index| bytes[at + index]));
    let has_branch = bytes[at] == opcode;
    let is_off = if kind == Kind::Exit {
        bytes[0] == RETURN
    } else {
        bytes[..2] == off
    };
    if !address.is_multiple_of(2) {
        None
    } else if is_off {
        let is_padding =
            || !kind.is_event() && bytes[2..].iter().all(|byte| NO_OP_BYTES.contains(byte));
        (has_branch || is_padding()).then_some(None)
    } else {
        let operand = if kind.is_event() { 0 } else { number(2) as u32 };
        let target = (address + at + 5).wrapping_add_signed(number(at + 1) as isize);
        (has_branch && bytes[..2] == on).then_some(Some(Call { operand, target }))
    }
}

/// Switches the sled at `address` on or off.
///
/// # Safety
/// It must be writable, and [`read`] must know it. The target must handle its kind, and be within [`REACH`].
pub unsafe fn write(address: usize, kind: Kind, call: Option<Call>) {
    let ([off, on], (at, opcode)) = (switches(kind), branch(kind));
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
            switch(off);
        }
        if let Some(Call { operand, target }) = call {
            if !kind.is_event() {
                ((address + 2) as *mut u32).write_unaligned(operand);
            }
            ((address + at) as *mut u8).write(opcode);
            ((address + at + 1) as *mut u32)
                .write_unaligned(target.wrapping_sub(address + at + 5) as u32);
            switch(on);
        }
    }
}

/// Code that jumps to any address and changes no register: `jmp *2(%rip)`, `ud2` and the address.
pub fn jump(target: usize) -> [u8; JUMP_SIZE] {
    let mut code = [0xff, 0x25, 2, 0, 0, 0, 0x0f, 0x0b, 0, 0, 0, 0, 0, 0, 0, 0];
    code[8..].copy_from_slice(&target.to_le_bytes());
    code
}
