//! The machine code of sleds on x86-64.
//!
//! | Sled | Off | On | As LLVM's runtime has it |
//! |---|---|---|---|
//! | Entry, tail exit | `jmp +9`, no-ops | `test $(id << 8 \| 9), %eax; call target; nop` | `mov $id, %r10d; call target` |
//! | Exit | `ret`, no-ops | The same, with `ret` for the `nop` | `mov $id, %r10d; jmp target` |
//! | Event | `jmp` over pushes, moves, `call target` and pops | `jmp +0` | A no-op for the `jmp` |
//!
//! Ours changes no register: the trampoline finds the id by its return address.

mod arguments;

use fdr_elf::Kind;

use crate::code::{Call, JUMP_BYTES, STUB_BYTES, padded};

const TEST: [u8; 2] = [0xa9, 9];
const MOVE_TO_R10D: [u8; 2] = [0x41, 0xba];
const SHORT_JUMP: u8 = 0xeb;
const JUMP_TO_NEXT: [u8; 2] = [SHORT_JUMP, 0];
const LONG_NO_OP: [u8; 2] = [0x66, 0x90];
const NO_OP: u8 = 0x90;
const RETURN: u8 = 0xc3;
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;

pub fn reach() -> usize {
    (1 << 31) - (1 << 16)
}

pub fn sled_bytes(kind: Kind) -> usize {
    match kind {
        Kind::CustomEvent => 17,
        Kind::TypedEvent => 22,
        _ => 11,
    }
}

pub fn switch_bytes(kind: Kind) -> usize {
    if kind == Kind::Exit { 1 } else { 2 }
}

/// Whether LLVM makes its long no-ops of such bytes.
fn is_of_no_op(byte: u8) -> bool {
    matches!(
        byte,
        0x00 | 0x02 | 0x08 | 0x0f | 0x1f | 0x2e | 0x40 | 0x44 | 0x66 | 0x80 | 0x84 | 0x90
    )
}

/// Where a sled's call or jump is, and its opcode.
fn branch(kind: Kind, is_llvm_form: bool) -> (usize, u8) {
    match kind {
        Kind::CustomEvent => (10, CALL),
        Kind::TypedEvent => (14, CALL),
        _ if !is_llvm_form => (5, CALL),
        Kind::Exit => (6, JUMP),
        _ => (6, CALL),
    }
}

fn word_at(code: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([code[at], code[at + 1], code[at + 2], code[at + 3]])
}

fn branch_target(code: &[u8], address: u64, at: usize) -> u64 {
    (address.wrapping_add(at as u64 + 5)).wrapping_add_signed((word_at(code, at + 1) as i32).into())
}

pub fn read(code: &[u8], address: u64, kind: Kind) -> Option<Option<Call>> {
    let (&switch, rest) = code.split_first_chunk::<2>()?;
    (address.is_multiple_of(2) && code.len() == sled_bytes(kind)).then_some(())?;
    let has_branch = |is_llvm_form| {
        let (at, opcode) = branch(kind, is_llvm_form);
        code[at] == opcode
    };
    let is_off = match kind {
        Kind::Exit => switch[0] == RETURN,
        _ => switch == [SHORT_JUMP, code.len() as u8 - 2],
    };
    if is_off {
        let is_padding = || !kind.is_event() && rest.iter().all(|&byte| is_of_no_op(byte));
        return (has_branch(false) || has_branch(true) || is_padding()).then_some(None);
    }
    let (id, is_llvm_form) = match (switch, kind.is_event()) {
        (JUMP_TO_NEXT, true) => (0, false),
        (LONG_NO_OP, true) => (0, true),
        (TEST, false) => (word_at(code, 1) >> 8, false),
        (MOVE_TO_R10D, false) => (word_at(code, 2), true),
        _ => return None,
    };
    let target = branch_target(code, address, branch(kind, is_llvm_form).0);
    has_branch(is_llvm_form).then_some(Some(Call {
        id,
        target,
        is_llvm_form,
    }))
}

pub fn target(code: &[u8], address: u64, kind: Kind) -> u64 {
    branch_target(code, address, branch(kind, false).0)
}

pub fn write(code: &mut [u8], address: u64, kind: Kind, call: Option<Call>) {
    let Some(Call {
        id,
        target,
        is_llvm_form,
    }) = call
    else {
        match kind {
            Kind::Exit => code[0] = RETURN,
            _ => (code[0], code[1]) = (SHORT_JUMP, code.len() as u8 - 2),
        }
        return;
    };
    let (at, opcode) = branch(kind, is_llvm_form);
    let switch = if kind.is_event() {
        let count = if kind == Kind::TypedEvent { 3 } else { 2 };
        arguments::fix_order(&mut code[2..at], count);
        if is_llvm_form {
            LONG_NO_OP
        } else {
            JUMP_TO_NEXT
        }
    } else {
        code[2..at].copy_from_slice(&id.to_le_bytes()[..at - 2]);
        code[10] = if kind == Kind::Exit { RETURN } else { NO_OP };
        if is_llvm_form { MOVE_TO_R10D } else { TEST }
    };
    code[..2].copy_from_slice(&switch);
    code[at] = opcode;
    let distance = target.wrapping_sub(address + at as u64 + 5) as u32;
    code[at + 1..at + 5].copy_from_slice(&distance.to_le_bytes());
}

/// `jmp *2(%rip)`, `ud2` and the address.
pub fn jump(_: Kind, target: u64) -> [u8; JUMP_BYTES] {
    padded(
        [0xff, 0x25, 2, 0, 0, 0, 0x0f, 0x0b]
            .into_iter()
            .chain(target.to_le_bytes()),
    )
}

pub fn stub(address: u64, kind: Kind, llvms: Call, ours: u64) -> [u8; STUB_BYTES] {
    // LLVM's handlers count on the alignment that its own sleds give them: an exit's jumps, and the others call.
    // `lea` moves the stack and keeps the flags.
    let move_stack = |bytes: i8| {
        let code = [0x48, 0x8d, 0x64, 0x24, bytes as u8].into_iter();
        code.filter(move |_| kind != Kind::Exit)
    };
    // At an event's sled, r10 may be in use.
    let load = MOVE_TO_R10D.into_iter().chain(llvms.id.to_le_bytes());
    let before = (move_stack(-8).chain(load.filter(|_| !kind.is_event()))).chain([CALL]);
    let distance = (llvms.target).wrapping_sub(address + before.clone().count() as u64 + 4) as u32;
    let after = move_stack(8).chain(jump(kind, ours));
    padded(before.chain(distance.to_le_bytes()).chain(after))
}

/// Here its return address is on the stack.
pub fn survives_event(_: &[u8]) -> bool {
    true
}

pub fn has_call(code: &[u8], address: u64, target: u64) -> bool {
    let mut places = code.array_windows().zip(address + 5..);
    places.any(|(&[opcode, distance @ ..], next): (&[u8; 5], u64)| {
        opcode == CALL && next.wrapping_add_signed(i32::from_le_bytes(distance).into()) == target
    })
}
