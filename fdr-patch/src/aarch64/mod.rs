//! The machine code of sleds on AArch64.
//!
//! | Sled | Off | On |
//! |---|---|---|
//! | Entry, exit, tail exit | `b` over seven no-ops | `b` to the last two: `mov x16, x30; bl target`. The id lies before them as data. |
//! | Tail exit before `br x16` or `br x17` | The same | The same, between moves that park that register in `x9` |
//! | Event | `b` over pushes, moves, `bl target` and pops | A `b` to the next instruction, where LLVM's runtime has a `nop` |
//!
//! Of what we need, the architecture lets only `b`, `bl` and `nop` replace each other while another
//! core may run them. So the first word, which switches a sled, is always one of those. The rest is
//! laid down once, while no thread can reach it, and after that only its `bl` and its data change.

mod encoding;

use encoding::{B, BL, BR_X16, BR_X17, NOP, branch, branch_target, is_breakpoint, mov};
use fdr_elf::Kind;

use crate::code::{Call, JUMP_BYTES, STUB_BYTES, padded};

pub fn reach() -> usize {
    (1 << 27) - (1 << 16)
}

/// A tail exit's includes the branch that follows it.
pub fn sled_bytes(kind: Kind) -> usize {
    match kind {
        Kind::CustomEvent => 24,
        Kind::TypedEvent | Kind::TailExit => 36,
        _ => 32,
    }
}

pub fn switch_bytes(_: Kind) -> usize {
    4
}

/// A sled's words, and the indexes of those that matter.
struct Layout {
    words: [u32; 9],
    address: u64,
    /// Where it ends, and its first word branches when it is off.
    end: usize,
    /// Where that branches when it is on.
    start: usize,
    call: usize,
    /// The register through which a tail call goes, if the sled needs it too.
    parked: Option<u32>,
}

impl Layout {
    fn of(code: &[u8], address: u64, kind: Kind) -> Self {
        let word = |index| code.as_chunks().0.get(index).copied();
        let words = std::array::from_fn(|index| word(index).map_or(0, u32::from_le_bytes));
        // Once the sled is laid down, a breakpoint on the branch must not change its shape.
        let parked = [(16, BR_X16), (17, BR_X17)]
            .into_iter()
            .filter(|_| kind == Kind::TailExit)
            .find(|&(register, branch)| words[8] == branch || words[7] == mov(register, 9))
            .map(|(register, _)| register);
        let (end, start, call) = match kind {
            Kind::CustomEvent => (6, 1, 4),
            Kind::TypedEvent => (9, 1, 6),
            _ if parked.is_some() => (8, 4, 6),
            _ => (8, 6, 7),
        };
        Self {
            words,
            address,
            end,
            start,
            call,
            parked,
        }
    }

    fn call_address(&self) -> u64 {
        self.address.wrapping_add(self.call as u64 * 4)
    }

    /// A first word that branches to `index`.
    fn switch_to(index: usize) -> u32 {
        branch(B, 0, index as u64 * 4)
    }

    /// The trampolines find the id 16 bytes before their return address.
    fn id(&self) -> usize {
        self.call - 3
    }

    /// The moves around a function's call.
    fn moves(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        let parking = |register| [(self.start, mov(9, register)), (7, mov(register, 9))];
        let parking = self.parked.map(parking).into_iter().flatten();
        parking.chain([(self.call - 1, mov(16, 30))])
    }

    /// LLVM moves an event's arguments to `x0` and up one by one, even if an earlier move has overwritten
    /// the source. Such a move becomes a load of the copy that the sled has pushed.
    fn fix_argument_order(&mut self, count: u32) {
        let (call, words) = (self.call, &mut self.words);
        let index = |register: u32| call - (count - register) as usize;
        for to in 1..count {
            let is_source = |&from: &u32| words[index(to)] == mov(to, from);
            let is_overwritten = |&from: &u32| words[index(from)] != mov(from, from);
            if let Some(from) = (0..to).find(is_source).filter(is_overwritten) {
                words[index(to)] = encoding::load_from_stack(to, from);
            }
        }
    }

    fn target(&self) -> Option<u64> {
        branch_target(BL, self.words[self.call], self.call_address())
    }
}

/// Where LLVM's runtime has laid down its own code for a function, a thread may be in that, so it stays.
pub fn read(code: &[u8], address: u64, kind: Kind) -> Option<Option<Call>> {
    let sled = (address.is_multiple_of(4)).then(|| Layout::of(code, address, kind))?;
    let is_laid = || kind.is_event() || sled.moves().all(|(index, word)| sled.words[index] == word);
    let target = sled.target().filter(|_| is_laid());
    let (id, is_llvm_form) = match sled.words[0] {
        off if off == Layout::switch_to(sled.end) => {
            let is_padding = !kind.is_event()
                && sled.words[1..sled.end].iter().all(|&word| word == NOP)
                && !(kind == Kind::TailExit && is_breakpoint(sled.words[sled.end]));
            return (target.is_some() || is_padding).then_some(None);
        }
        NOP if kind.is_event() => (0, true),
        on if on != Layout::switch_to(sled.start) => return None,
        _ if kind.is_event() => (0, false),
        _ => (sled.words[sled.id()], false),
    };
    target.map(|target| {
        Some(Call {
            id,
            target,
            is_llvm_form,
        })
    })
}

pub fn target(code: &[u8], address: u64, kind: Kind) -> u64 {
    Layout::of(code, address, kind).target().unwrap_or(0)
}

pub fn write(code: &mut [u8], address: u64, kind: Kind, call: Option<Call>) {
    let mut sled = Layout::of(code, address, kind);
    sled.words[0] = match call {
        None => Layout::switch_to(sled.end),
        Some(Call {
            is_llvm_form: true, ..
        }) => NOP,
        Some(_) => Layout::switch_to(sled.start),
    };
    if let Some(Call { id, target, .. }) = call {
        if kind.is_event() {
            sled.fix_argument_order(if kind == Kind::TypedEvent { 3 } else { 2 });
        } else {
            sled.words[sled.id()] = id;
            (sled.moves()).for_each(|(index, word)| sled.words[index] = word);
        }
        sled.words[sled.call] = branch(BL, sled.call_address(), target);
    }
    for (bytes, word) in code.as_chunks_mut().0.iter_mut().zip(sled.words) {
        *bytes = word.to_le_bytes();
    }
}

fn bytes<const N: usize>(words: [u32; N]) -> impl Iterator<Item = u8> {
    words.into_iter().flat_map(u32::to_le_bytes)
}

pub fn jump(kind: Kind, target: u64) -> [u8; JUMP_BYTES] {
    use encoding::{LOAD_X17_FROM_12_ON, PUSH_X16_X17};
    // At an event's sled x17 may be in use, so this runs the trampoline's first instruction, which saves it.
    let (first, target) = if kind.is_event() {
        (PUSH_X16_X17, target + 4)
    } else {
        (NOP, target)
    };
    padded(bytes([first, LOAD_X17_FROM_12_ON, BR_X17, 0]).chain(target.to_le_bytes()))
}

/// Only events are shared with LLVM's runtime.
pub fn stub(address: u64, kind: Kind, llvms: Call, ours: u64) -> [u8; STUB_BYTES] {
    use encoding::{POP_X0_X30, PUSH_X0_X30};
    let call = branch(BL, address + 4, llvms.target);
    padded(bytes([PUSH_X0_X30, call, POP_X0_X30, NOP]).chain(jump(kind, ours)))
}

/// LLVM overlooks that the call overwrites the link register, which a function may not have saved.
pub fn survives_event(code: &[u8]) -> bool {
    let mut words = code.as_chunks().0.iter();
    words.any(|&word| encoding::saves_link_register(u32::from_le_bytes(word)))
}

pub fn has_call(code: &[u8], address: u64, target: u64) -> bool {
    let mut words = code.as_chunks().0.iter().zip((address..).step_by(4));
    words.any(|(&word, at)| branch_target(BL, u32::from_le_bytes(word), at) == Some(target))
}
