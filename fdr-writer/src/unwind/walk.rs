//! Walks a stack of this process.

use std::ops::Range;

use fdr_format::extension::Frame;
use fdr_unwind::{Image, Location, Modules, Registers, Rule};

use super::cache::Cache;
use super::loader;
use super::memory::LiveStack;
use super::module::Module;
use crate::state::recorder::Recorder;
use crate::sys::side_stack;

/// By module and address. A module that takes another's place has another fingerprint.
static RULES: Cache<{ 1 << 15 }> = Cache::new();

pub struct Walk<'a> {
    recorder: &'a Recorder,
    registers: &'a Registers,
    stack: Range<usize>,
    skip: usize,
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
        let mut modules = OwnModules {
            recorder: self.recorder,
            last: Module::NONE,
            id: 0,
        };
        fdr_unwind::walk(
            *self.registers,
            &mut LiveStack::new(self.stack.clone()),
            &mut modules,
            (self.skip, depth),
            |id, address| visit(Frame::new(id, address as u64)),
        )
    }
}

struct OwnModules<'a> {
    recorder: &'a Recorder,
    /// The module of the previous frame, and its label.
    last: Module,
    id: u16,
}

impl Modules for OwnModules<'_> {
    #[inline(always)]
    fn locate(&mut self, pc: usize, is_return: bool) -> Location {
        let address = pc.wrapping_sub(is_return.into());
        if !self.last.contains(address) {
            match loader::image_at(address) {
                Some(found) => (self.last, self.id) = (found, found.id_in(self.recorder)),
                None if loader::is_jump(address) => return Location::Jump,
                None => return Location::Unknown,
            }
        }
        let (image, key) = (
            self.last.image,
            (address as u64) << 1 | u64::from(is_return),
        );
        let find = || new_rule(image, pc, is_return);
        Location::Module {
            id: self.id,
            bias: image.bias(),
            rule: (RULES.get(self.last.fingerprint, key, find)).map(Rule::from_bits),
        }
    }
}

#[cold]
#[inline(never)]
fn new_rule(image: Image, pc: usize, is_return: bool) -> Option<u64> {
    side_stack::run(|| Rule::find(&image, pc, is_return).map(Rule::to_bits))
}
