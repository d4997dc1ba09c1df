//! From a function's address to its id: a hash table with one writer, whose readers never wait.
//!
//! A slot keeps its address for good, and the table is at most a quarter full, so a search is short
//! and ends. An outgrown table is never freed, since a hook may be in it; together they are smaller
//! than the newest.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

/// Stands for a function that is not recorded.
pub const LEFT_OUT: u32 = 0;
/// Stands for a function that is no longer there.
const FORGOTTEN: u32 = u32::MAX;
const FIRST_SLOTS: usize = 1024;

static CURRENT: AtomicPtr<Slots> = AtomicPtr::new(ptr::null_mut());
/// The id of every address that has none of its own.
static UNKNOWN: AtomicU32 = AtomicU32::new(LEFT_OUT);

#[derive(Default)]
struct Slot {
    /// 0 while the slot is empty.
    address: AtomicUsize,
    id: AtomicU32,
}

/// Their number is a power of two.
struct Slots(Box<[Slot]>);

impl Slots {
    fn new(count: usize) -> Self {
        Self(std::iter::repeat_with(Slot::default).take(count).collect())
    }

    /// The slot of `address`, or else the empty one where it belongs.
    #[inline(always)]
    fn find(&self, address: usize) -> Result<&Slot, &Slot> {
        let mut index = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        loop {
            // SAFETY: there is a slot, so the masked index is in range.
            let slot = unsafe { self.0.get_unchecked(index & (self.0.len() - 1)) };
            match slot.address.load(Acquire) {
                found if found == address => return Ok(slot),
                0 => return Err(slot),
                _ => index += 1,
            }
        }
    }

    /// Returns whether it took an empty slot.
    fn set(&self, address: usize, id: u32) -> bool {
        let found = self.find(address);
        let (Ok(slot) | Err(slot)) = found;
        slot.id.store(id, Relaxed);
        slot.address.store(address, Release);
        found.is_err()
    }

    fn entries(&self) -> impl Iterator<Item = (usize, u32)> {
        let entries = self
            .0
            .iter()
            .map(|slot| (slot.address.load(Relaxed), slot.id.load(Relaxed)));
        entries.filter(|&(address, id)| address != 0 && id != FORGOTTEN)
    }

    #[inline(always)]
    fn get(&self, address: usize) -> Option<u32> {
        Some(self.find(address).ok()?.id.load(Relaxed)).filter(|&id| id != FORGOTTEN)
    }
}

#[inline(always)]
fn current() -> Option<&'static Slots> {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

/// The id for the function at `address`, or `None` if this copy of the library has met no hooks.
#[inline(always)]
pub fn id(address: usize) -> Option<u32> {
    Some(
        current()?
            .get(address)
            .unwrap_or_else(|| UNKNOWN.load(Relaxed)),
    )
}

/// The right to change the table. There is to be only one.
pub struct Editor {
    used: usize,
}

impl Editor {
    pub const fn new() -> Self {
        Self { used: 0 }
    }

    pub fn knows(&self, address: usize) -> bool {
        current().is_some_and(|slots| slots.get(address).is_some())
    }

    pub fn set_all(&mut self, functions: impl ExactSizeIterator<Item = (usize, u32)>) {
        let slots = self.with_room_for(functions.len());
        for (address, id) in functions.filter(|&(address, _)| address != 0) {
            self.used += usize::from(slots.set(address, id));
        }
    }

    pub fn set_unknown(&mut self, id: u32) {
        UNKNOWN.store(id, Relaxed);
    }

    pub fn forget(&mut self, addresses: Range<usize>) {
        for slot in current().iter().flat_map(|slots| &slots.0) {
            if addresses.contains(&slot.address.load(Relaxed)) {
                slot.id.store(FORGOTTEN, Relaxed);
            }
        }
    }

    fn with_room_for(&mut self, more: usize) -> &'static Slots {
        let wanted = ((self.used + more) * 4)
            .next_power_of_two()
            .max(FIRST_SLOTS);
        current()
            .filter(|slots| slots.0.len() >= wanted)
            .unwrap_or_else(|| {
                let larger: &Slots = Box::leak(Box::new(Slots::new(wanted)));
                let kept = current().into_iter().flat_map(Slots::entries);
                self.used = kept
                    .filter(|&(address, id)| larger.set(address, id))
                    .count();
                CURRENT.store(ptr::from_ref(larger).cast_mut(), Release);
                larger
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_finds_its_function_while_the_table_grows() {
        let mut editor = Editor::new();
        editor.set_all([(8, 1)].into_iter());
        editor.set_unknown(2);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for module in 1..200 {
                    editor.set_all(
                        (0..100).map(|index| ((module << 12) + index * 16, module as u32)),
                    );
                }
                editor.forget(7 << 12..8 << 12);
            });
            while !writer.is_finished() {
                assert_eq!(id(8), Some(1));
            }
        });
        let found = [6 << 12, 7 << 12, 8 << 12, (199 << 12) + 99 * 16, 24].map(id);
        assert_eq!(found, [6, 2, 8, 199, 2].map(Some));
    }
}
