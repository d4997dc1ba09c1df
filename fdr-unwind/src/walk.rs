//! Goes up a stack, frame by frame.

use crate::cpu::{Registers, Rule};
use crate::step::{Memory, Step};

/// The code of a process.
pub trait Modules {
    /// What lies at `pc` or, if that is a return address, just before it.
    fn locate(&mut self, pc: usize, is_return: bool) -> Location;
}

/// What lies at an address.
pub enum Location {
    /// A part of an ELF file.
    Module {
        /// What its frames are visited with. With 0, their addresses stay absolute.
        id: u16,
        /// What the loader has added to each address in the file.
        bias: usize,
        /// The way to the caller's frame.
        rule: Option<Rule>,
    },
    /// A sled's jump to the recorder, which is no frame of its own.
    Jump,
    /// Anything else, such as a JIT's code.
    Unknown,
}

/// Gives `visit` the module and the address of up to `depth` frames after the first `skip`, innermost first.
/// Returns whether those are all.
#[inline(always)]
pub fn walk(
    mut registers: Registers,
    memory: &mut impl Memory,
    modules: &mut impl Modules,
    (skip, depth): (usize, usize),
    mut visit: impl FnMut(u16, usize),
) -> bool {
    let mut is_return = false;
    let (mut index, end) = (0, depth.saturating_add(skip));
    while index < end {
        let pc = registers.pc();
        let address = pc.wrapping_sub(is_return.into());
        let rule = match modules.locate(pc, is_return) {
            Location::Module { id, bias, rule } => {
                if rule.is_some_and(Rule::is_for_data) {
                    break;
                }
                if index >= skip {
                    // No call precedes the address to which a signal handler returns.
                    let is_exact = rule.is_some_and(Rule::is_for_signal);
                    let address = if is_exact { pc } else { address };
                    visit(id, address.wrapping_sub(if id == 0 { 0 } else { bias }));
                }
                rule
            }
            Location::Jump
                if !is_return && Rule::AT_ENTRY.step(&mut registers, memory).is_some() =>
            {
                is_return = true;
                continue;
            }
            Location::Jump | Location::Unknown => {
                if address != 0 && index >= skip {
                    visit(0, address);
                }
                Rule::outside_modules(pc, memory)
            }
        };
        match rule.and_then(|rule| rule.step(&mut registers, memory)) {
            Some(Step::Caller) => is_return = true,
            Some(Step::Interrupted) => is_return = false,
            Some(Step::End) => return true,
            None => break,
        }
        index += 1;
    }
    false
}
