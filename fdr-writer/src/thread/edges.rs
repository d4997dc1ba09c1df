//! Remembers which calls have been seen under a live caller, so that each is checked only once.
//!
//! An edge is a caller, a return address and a distance on the stack. The first call after an
//! exception, under frames that are dead, makes an edge that live frames do not. The set is a bitmap
//! of hashes for the whole process. A false hit only skips a check, and nothing is ever evicted.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::shadow_stack::Frame;

pub const EDGE_BITS: u32 = 20;
pub const MIX: i32 = 0x61c8_8647;
pub const MIX_CALLER: i32 = 0x2c1b_3c6d;
/// A call up to this far above its caller is always checked. Further up, it may be on a fiber.
pub const FAR: usize = 64 << 10;
/// Then the set starts over, before false hits become common.
const MAX_EDGES: usize = 1 << (EDGE_BITS - 4);

pub static EDGES: [AtomicU32; 1 << (EDGE_BITS - 5)] = [const { AtomicU32::new(0) }; _];
static LEARNED: AtomicUsize = AtomicUsize::new(0);

/// The edge's word and bit, unless it must always be checked. The sleds' assembly does the same.
#[inline(always)]
fn locate(caller: &Frame, callee: &Frame) -> Option<(&'static AtomicU32, u32)> {
    let rise = callee.stack_pointer.wrapping_sub(caller.stack_pointer);
    if rise <= FAR && !(rise == 0 && callee.may_be_inlined_in(caller)) {
        return None;
    }
    let mixed = (rise as u32)
        .wrapping_mul(MIX as u32)
        .wrapping_add(caller.token.entry_word());
    // Inlined calls share their return address, so a hook's own tells them apart.
    let hook = if callee.token.is_of_hook() {
        callee.hook_address()
    } else {
        0
    };
    let hash = mixed
        .wrapping_add(hook << 7)
        .wrapping_mul(MIX_CALLER as u32)
        ^ callee.token.return_address();
    Some((
        &EDGES[(hash as usize >> 2) % EDGES.len()],
        1 << (hash >> (EDGE_BITS - 3) & 31),
    ))
}

#[inline(always)]
pub fn is_known(caller: &Frame, callee: &Frame) -> bool {
    locate(caller, callee).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
}

pub fn learn(caller: &Frame, callee: &Frame) {
    if let Some((word, bit)) = locate(caller, callee) {
        if LEARNED.fetch_add(1, Relaxed) % MAX_EDGES == MAX_EDGES - 1 {
            EDGES.iter().for_each(|word| word.store(0, Relaxed));
        }
        word.fetch_or(bit, Relaxed);
    }
}
