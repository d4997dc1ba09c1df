//! Patches a module's sleds, in steps that are safe while threads run.

use std::io;

use fdr_elf::{Kind, Sled};

use crate::code::{Call, MAX_SLED_BYTES};
use crate::cpu::Cpu;

/// So many sleds are changed together, which bounds the memory that it takes.
const BATCH: usize = 1024;
/// An event's sled that is further into its function than this stays off on AArch64.
const MAX_PROLOGUE_BYTES: u64 = 1 << 20;

/// The code of a process.
pub trait Memory {
    /// Says whether all of it is the module's code, and could be read.
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool;
    /// Changes bytes that have been read.
    fn write(&mut self, address: u64, bytes: &[u8]) -> io::Result<()>;
    /// Returns when every core sees the writes so far.
    fn flush(&mut self) -> io::Result<()>;
}

/// What one function's sleds should record.
#[derive(Clone, Copy)]
pub struct FunctionPatch {
    /// The id that its records get.
    pub id: u32,
    /// Whether it is recorded.
    pub is_on: bool,
    /// Whether its sleds for custom and typed events are patched too.
    pub events: bool,
    /// What a sled of each kind calls.
    pub targets: [u64; 6],
}

/// What could not be done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Functions that stay off, because their sleds hold unknown code.
    pub unknown_functions: usize,
    /// Event sleds that stay off, because they would overwrite a return address.
    pub unsafe_events: usize,
}

/// A sled's new bytes.
struct Change {
    address: u64,
    kind: Kind,
    length: usize,
    code: [u8; MAX_SLED_BYTES],
}

/// Patches the sleds of some functions. `adjust` gets the call that we would write into each sled, and may replace
/// it.
pub fn apply<'a>(
    cpu: Cpu,
    memory: &mut impl Memory,
    functions: impl Iterator<Item = (&'a [Sled], FunctionPatch)>,
    mut adjust: impl FnMut(&Sled, Option<Call>) -> Option<Call>,
) -> io::Result<Outcome> {
    let (mut outcome, mut changes, mut found) = (Outcome::default(), Vec::new(), Vec::new());
    for (sleds, wanted) in functions {
        found.clear();
        found.extend(sleds.iter().map(|sled| read(cpu, memory, sled)));
        // Patch all of a function's sleds or none, so that every entry has its exit.
        if (sleds.iter().zip(&found)).any(|(sled, found)| found.is_none() && !sled.kind.is_event())
        {
            outcome.unknown_functions += usize::from(wanted.is_on);
            continue;
        }
        for (sled, found) in sleds.iter().zip(found.drain(..)) {
            let Some((mut change, present)) = found else {
                continue;
            };
            let is_wanted = wanted.is_on && (wanted.events || !sled.kind.is_event());
            let is_harmful =
                is_wanted && sled.kind.is_event() && !survives_event(cpu, memory, sled);
            outcome.unsafe_events += usize::from(is_harmful);
            let ours = (is_wanted && !is_harmful).then_some(Call {
                id: if sled.kind.is_event() { 0 } else { wanted.id },
                target: wanted.targets[sled.kind as usize],
                is_llvm_form: false,
            });
            let call = adjust(sled, ours);
            let code = &mut change.code[..change.length];
            // The rest of a sled changes only while it is off.
            if present.is_some() && call != present {
                cpu.write(code, sled.address, sled.kind, None);
                memory.write(sled.address, &code[..cpu.switch_bytes(sled.kind)])?;
            }
            if call.is_some() && call != present {
                cpu.write(code, sled.address, sled.kind, call);
                changes.push(change);
            }
        }
        if changes.len() >= BATCH {
            switch_on(cpu, memory, &mut changes)?;
        }
    }
    switch_on(cpu, memory, &mut changes).map(|()| outcome)
}

#[inline]
fn read(cpu: Cpu, memory: &mut impl Memory, sled: &Sled) -> Option<(Change, Option<Call>)> {
    let (address, length, mut code) = (sled.address, cpu.sled_bytes(sled.kind), [0; _]);
    memory.read(address, &mut code[..length]).then_some(())?;
    let present = cpu.read(&code[..length], address, sled.kind)?;
    Some((
        Change {
            address,
            kind: sled.kind,
            length,
            code,
        },
        present,
    ))
}

fn survives_event(cpu: Cpu, memory: &mut impl Memory, sled: &Sled) -> bool {
    let length = sled
        .address
        .saturating_sub(sled.function)
        .min(MAX_PROLOGUE_BYTES);
    cpu.survives_event(&[]) || {
        let mut code = vec![0; length as usize];
        memory.read(sled.function, &mut code) && cpu.survives_event(&code)
    }
}

fn switch_on(cpu: Cpu, memory: &mut impl Memory, changes: &mut Vec<Change>) -> io::Result<()> {
    memory.flush()?;
    for Change {
        address,
        kind,
        length,
        code,
    } in changes.iter()
    {
        let start = cpu.switch_bytes(*kind);
        memory.write(address + start as u64, &code[start..*length])?;
    }
    memory.flush()?;
    for Change {
        address,
        kind,
        code,
        ..
    } in changes.drain(..)
    {
        memory.write(address, &code[..cpu.switch_bytes(kind)])?;
    }
    memory.flush()
}
