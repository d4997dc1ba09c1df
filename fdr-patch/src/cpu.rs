//! What differs between CPUs. All of it works on plain bytes, so either kind of machine can patch either.

use fdr_elf::Kind;

use crate::code::{Call, JUMP_BYTES, STUB_BYTES};
use crate::{aarch64, x86_64};

/// An instruction set. Its methods read and write the machine code of sleds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    /// x86-64.
    X86_64 = 1,
    /// 64-bit Arm.
    Aarch64,
}

macro_rules! by_cpu {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {
        impl Cpu {$(
            $(#[$doc])*
            #[inline]
            pub fn $name(self, $($argument: $kind),*) $(-> $result)? {
                match self {
                    Self::X86_64 => x86_64::$name($($argument),*),
                    Self::Aarch64 => aarch64::$name($($argument),*),
                }
            }
        )*}
    };
}

by_cpu! {
    /// How far a sled's call goes, less a margin for the size of what it calls.
    fn reach() -> usize;
    /// How many bytes [`Self::read`] and [`Self::write`] need of a sled.
    fn sled_bytes(kind: Kind) -> usize;
    /// How many bytes at its start switch a sled. Off and our form of on differ in only one of them,
    /// since nothing promises that a write from another process stores more at once.
    fn switch_bytes(kind: Kind) -> usize;
    /// What the sled whose `code` is at `address` calls, if it is on. Gives `None` if that is no sled that we can switch.
    fn read(code: &[u8], address: u64, kind: Kind) -> Option<Option<Call>>;
    /// Where its call goes, even while it is off.
    fn target(code: &[u8], address: u64, kind: Kind) -> u64;
    /// Changes the code of a sled that [`Self::read`] knows. Switching off changes only the first bytes.
    fn write(code: &mut [u8], address: u64, kind: Kind, call: Option<Call>);
    /// Code by which a sled gets to a trampoline at any address.
    fn jump(kind: Kind, target: u64) -> [u8; JUMP_BYTES];
    /// Code for `address` that makes LLVM's call, which must be within reach, and goes on to `ours`
    /// as if the sled had come straight there.
    fn stub(address: u64, kind: Kind, llvms: Call, ours: u64) -> [u8; STUB_BYTES];
    /// Whether a function can return after the call in an event's sled, given its `code` up to there.
    fn survives_event(code: &[u8]) -> bool;
    /// Whether the `code` at `address` has a direct call of `target`.
    fn has_call(code: &[u8], address: u64, target: u64) -> bool;
}

impl Cpu {
    /// That of this process, if it is supported.
    pub const NATIVE: Option<Self> = if cfg!(target_arch = "x86_64") {
        Some(Self::X86_64)
    } else if cfg!(target_arch = "aarch64") {
        Some(Self::Aarch64)
    } else {
        None
    };
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    /// As clang 22 writes them.
    fn unpatched(cpu: Cpu, kind: Kind) -> Vec<u8> {
        let words = |words: &[u32]| words.iter().flat_map(|it| it.to_le_bytes()).collect();
        let nop = 0xd503_201f;
        match (cpu, kind) {
            (Cpu::X86_64, Kind::Exit) => b"\xc3\x2e\x66\x0f\x1f\x84\0\0\x02\0\0".into(),
            (Cpu::X86_64, Kind::CustomEvent) => {
                b"\xeb\x0f\x0f\x1f\x40\0\x0f\x1f\x40\0\xe8\x10\0\0\0\x90\x90".into()
            }
            (Cpu::X86_64, _) => b"\xeb\x09\x66\x0f\x1f\x84\0\0\x02\0\0".into(),
            (_, Kind::CustomEvent) => {
                words(&[0x1400_0006, 0xa9bf_07e0, nop, nop, 0x9400_0010, nop])
            }
            (_, Kind::TailExit) => {
                words(&[0x1400_0008, nop, nop, nop, nop, nop, nop, nop, 0xd61f_0200])
            }
            _ => words(&[0x1400_0008, nop, nop, nop, nop, nop, nop, nop]),
        }
    }

    #[test]
    fn one_byte_switches_a_sled_that_has_been_laid_down() {
        for cpu in [Cpu::X86_64, Cpu::Aarch64] {
            for kind in [Kind::Entry, Kind::Exit, Kind::TailExit, Kind::CustomEvent] {
                let (mut code, address) = (unpatched(cpu, kind), 0x40_1000);
                let call = Call {
                    id: if kind.is_event() { 0 } else { 0xab_cdef },
                    target: 0x20_0000,
                    is_llvm_form: false,
                };
                assert_eq!(
                    cpu.read(&code, address, kind),
                    Some(None),
                    "{cpu:?} {kind:?}"
                );
                cpu.write(&mut code, address, kind, Some(call));
                assert_eq!(cpu.read(&code, address, kind), Some(Some(call)));
                let on = code.clone();
                cpu.write(&mut code, address, kind, None);
                assert_eq!(cpu.read(&code, address, kind), Some(None));
                assert_eq!(on.iter().zip(&code).filter(|(a, b)| a != b).count(), 1);
            }
        }
    }
}
