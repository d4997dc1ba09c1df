//! Names that a program gives to some of its samples.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// Longer names are cut.
const MAX_NAME_BYTES: usize = 256;

/// Filled from the start, and never freed. Unlike a lock, it cannot hang a forked child.
static NAMES: [AtomicPtr<String>; Class::COUNT - 1] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; _];

/// Stands for a name in this process, in every recording. Equal names give equal classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Class(u16);

impl Class {
    pub const NONE: Self = Self(0);
    /// Each [`Self::index`] is below this.
    pub const COUNT: usize = 4096;

    /// Allocates if the name is new. Gives [`Self::NONE`] for an empty name, or if there are too many.
    pub fn named(name: &str) -> Self {
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        let is_taken_for_it = |place: &AtomicPtr<String>| {
            if place.load(Acquire).is_null() {
                let new = Box::into_raw(Box::new(name.to_owned()));
                let swap = place.compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire);
                if swap.is_err() {
                    // SAFETY: nobody else has seen the box.
                    drop(unsafe { Box::from_raw(new) });
                }
            }
            read(place) == name
        };
        if name.is_empty() {
            return Self::NONE;
        }
        let found = NAMES.iter().position(is_taken_for_it);
        found.map_or(Self::NONE, |index| Self(index as u16 + 1))
    }

    pub const fn index(self) -> u16 {
        self.0
    }

    /// The inverse of [`Self::index`].
    pub const fn from_index(index: u16) -> Self {
        Self(index)
    }

    pub fn name(self) -> &'static str {
        NAMES
            .get(usize::from(self.0).wrapping_sub(1))
            .map_or("", read)
    }
}

fn read(place: &AtomicPtr<String>) -> &'static str {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { place.load(Acquire).as_ref() }.map_or("", String::as_str)
}
