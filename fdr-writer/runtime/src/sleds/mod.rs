//! Patches and unpatches a module's sleds, also while threads run through them.

mod jumps;
mod map;

use crate::arch;
use crate::memory::Writable;
use crate::modules::Image;
use crate::problem::Problem;
use jumps::Targets;
pub use map::{Kind, Map, Sled};

/// What a sled that is on does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// What it tells the handler. An event's sled has none, so this is 0.
    pub operand: u32,
    pub target: usize,
}

/// What a module's sleds should record.
pub struct Wishes {
    /// For each function, what its sleds tell the handlers, or `None` if it is left out.
    pub operands: Vec<Option<u32>>,
    pub events: bool,
}

/// What has been done to one module.
#[derive(Default)]
pub struct Patcher {
    /// One sled that was patched, and how.
    witness: Option<(usize, Kind, Call)>,
}

impl Patcher {
    /// Whether `image` bears this patcher's work.
    pub fn has_patched(&self, image: &Image) -> bool {
        self.witness.is_some_and(|(address, kind, call)| {
            let segment = image.segment_with(&(address..address + arch::sled_size(kind)));
            // SAFETY: the bytes are in a readable segment.
            segment.is_some_and(|segment| segment.access & libc::PROT_READ != 0)
                && unsafe { arch::read(address, kind) } == Some(Some(call))
        })
    }

    /// Makes the sleds do as wished.
    pub fn apply(&mut self, image: &Image, map: &Map, wishes: &Wishes) -> Result<(), Problem> {
        let is_untouched = self.witness.is_none();
        let wanted = wishes.operands.iter().flatten().count();
        if is_untouched && wanted == 0 {
            return Ok(());
        }
        let targets = Targets::near(&image.extent())?;
        let mut writable = Vec::new();
        for segment in &map.code {
            // SAFETY: the protection is the one that the loader gave.
            let pages = unsafe { Writable::new(segment.bytes.clone(), segment.access) }
                .map_err(Problem::Protected)?;
            // With several functions to a page, nearly all pages will be written to.
            if wanted > segment.bytes.len() / 1024 {
                pages.prefault();
            }
            writable.push(pages);
        }

        let mut strange = 0;
        for (sleds, &operand) in map.functions().zip(&wishes.operands) {
            if operand.is_none() && is_untouched {
                continue;
            }
            let sleds = sleds
                .iter()
                .filter(|sled| wishes.events || !sled.kind().is_event());
            // SAFETY: the sled is in the module's code.
            let is_sound = |sled: &Sled| {
                map.holds(sled) && unsafe { arch::read(sled.address(), sled.kind()) }.is_some()
            };
            // All of a function's sleds or none, lest its entries have no exits.
            if !sleds.clone().all(is_sound) {
                strange += usize::from(operand.is_some());
                continue;
            }
            // The entry comes first in the map, and is switched on last.
            for sled in sleds.rev() {
                let kind = sled.kind();
                let operand = operand.map(|operand| if kind.is_event() { 0 } else { operand });
                let call = operand.map(|operand| Call {
                    operand,
                    target: targets.of(kind),
                });
                // SAFETY: the sled is sound and writable, and its target is a handler of its kind within reach.
                unsafe { arch::write(sled.address(), kind, call) };
                self.witness = call
                    .map(|call| (sled.address(), kind, call))
                    .or(self.witness);
            }
        }
        if strange == 0 {
            Ok(())
        } else {
            Err(Problem::StrangeSleds(strange))
        }
    }
}
