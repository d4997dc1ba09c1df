//! The few instructions that we write or look for.

pub const NOP: u32 = 0xd503_201f;
pub const B: u32 = 0x1400_0000;
pub const BL: u32 = 0x9400_0000;
pub const BR_X16: u32 = 0xd61f_0200;
pub const BR_X17: u32 = 0xd61f_0220;
/// `ldr x17, .+12`
pub const LOAD_X17_FROM_12_ON: u32 = 0x5800_0071;
/// `stp x16, x17, [sp, -16]!`
pub const PUSH_X16_X17: u32 = 0xa9bf_47f0;
/// `stp x0, x30, [sp, -16]!`
pub const PUSH_X0_X30: u32 = 0xa9bf_7be0;
/// `ldp x0, x30, [sp], 16`
pub const POP_X0_X30: u32 = 0xa8c1_7be0;

const DISTANCE: u32 = (1 << 26) - 1;

pub fn mov(to: u32, from: u32) -> u32 {
    0xaa00_03e0 | from << 16 | to
}

/// `ldr to, [sp, 8 * slot]`
pub fn load_from_stack(to: u32, slot: u32) -> u32 {
    0xf940_03e0 | slot << 10 | to
}

/// Whether it is an `stp` or `str` that puts `x30` on the stack.
pub fn saves_link_register(word: u32) -> bool {
    let is_pair = word & 0xff40_03e0 == 0xa900_03e0;
    let is_single = word & 0xffc0_03e0 == 0xf900_03e0 || word & 0xffe0_0fe0 == 0xf800_0fe0;
    (is_pair || is_single) && word & 31 == 30 || is_pair && word >> 10 & 31 == 30
}

/// A [`B`] or [`BL`] for `address`.
pub fn branch(opcode: u32, address: u64, target: u64) -> u32 {
    opcode | (target.wrapping_sub(address) >> 2) as u32 & DISTANCE
}

/// Where the `word` at `address` goes, if it has that opcode.
pub fn branch_target(opcode: u32, word: u32, address: u64) -> Option<u64> {
    let distance = ((word << 6) as i32 >> 4) as i64;
    (word & !DISTANCE == opcode).then(|| address.wrapping_add_signed(distance))
}

pub fn is_breakpoint(word: u32) -> bool {
    word & 0xffe0_001f == 0xd420_0000
}
