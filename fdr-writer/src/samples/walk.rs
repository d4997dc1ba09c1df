//! Goes up a stack, frame by frame.

use std::ops::Range;

use fdr_format::extension::Frame;

use super::cpu::{Registers, Rule};
use super::image::Image;
use super::loader;
use super::memo::Memo;
use super::memory::Memory;
use crate::recorder::Recorder;
use crate::side_stack;

/// By module and address. A module that takes another's place has another fingerprint.
static RULES: Memo<8192> = Memo::new();

/// Where one step up the stack has led.
#[cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    allow(dead_code)
)]
pub enum Step {
    /// To a return address.
    Caller,
    /// To the instruction that a signal interrupted.
    Interrupted,
    /// Nowhere: the frame is the thread's first.
    End,
}

pub struct Walk<'a> {
    recorder: &'a Recorder,
    registers: &'a Registers,
    stack: Range<usize>,
    skip: usize,
}

#[cold]
#[inline(never)]
fn new_rule(image: Image, pc: usize, is_return: bool) -> Option<u64> {
    side_stack::undisturbed(|| Rule::find(&image, pc, is_return).map(Rule::to_bits))
}

impl<'a> Walk<'a> {
    /// `stack` must be readable. The first `skip` frames are left out.
    pub fn new(
        recorder: &'a Recorder,
        registers: &'a Registers,
        stack: Range<usize>,
        skip: usize,
    ) -> Self {
        Self {
            recorder,
            registers,
            stack,
            skip,
        }
    }

    /// Visits up to `depth` frames, innermost first. Returns whether those are all.
    #[inline(always)]
    pub fn run(&self, depth: usize, mut visit: impl FnMut(Frame)) -> bool {
        let (mut registers, mut memory) = (*self.registers, Memory::new(self.stack.clone()));
        let (mut image, mut id) = (Image::NONE, 0);
        let mut is_return = false;
        let (mut index, end) = (0, depth.saturating_add(self.skip));
        while index < end {
            let address = registers.pc().wrapping_sub(is_return.into());
            if !image.contains(address) {
                let Some(found) = loader::image_at(address) else {
                    // A sled's jump to the recorder is no frame of its own.
                    if !is_return
                        && loader::is_jump(address)
                        && Rule::AT_ENTRY.step(&mut registers, &mut memory).is_some()
                    {
                        is_return = true;
                        continue;
                    }
                    if address != 0 && index >= self.skip {
                        visit(Frame::new(0, address as u64));
                    }
                    let rule = Rule::outside_modules(registers.pc(), &mut memory);
                    if rule
                        .and_then(|rule| rule.step(&mut registers, &mut memory))
                        .is_none()
                    {
                        return false;
                    }
                    (is_return, index) = (false, index + 1);
                    continue;
                };
                (image, id) = (found, found.id_in(self.recorder));
            }
            let key = (address as u64) << 1 | u64::from(is_return);
            let pc = registers.pc();
            let find = || new_rule(image, pc, is_return);
            let rule = RULES.get(image.fingerprint, key, find).map(Rule::from_bits);
            if rule.is_some_and(Rule::is_for_data) {
                return false;
            }
            if index >= self.skip {
                // No call precedes the address to which a signal handler returns.
                let is_exact = rule.is_some_and(Rule::is_for_signal);
                let bias = if id == 0 { 0 } else { image.bias };
                let address = if is_exact { pc } else { address };
                visit(Frame::new(id, address.wrapping_sub(bias) as u64));
            }
            match rule.and_then(|rule| rule.step(&mut registers, &mut memory)) {
                Some(Step::Caller) => is_return = true,
                Some(Step::Interrupted) => {
                    is_return = false;
                }
                Some(Step::End) => return true,
                None => return false,
            }
            index += 1;
        }
        false
    }
}
