//! The ring's atomics, which are loom's in its tests.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

#[cfg(all(loom, test))]
pub use loom::{
    hint::spin_loop,
    sync::atomic::{AtomicU64, fence},
};
#[cfg(not(all(loom, test)))]
pub use std::{
    hint::spin_loop,
    sync::atomic::{AtomicU64, fence},
};

/// What a ring consists of.
pub type Word = AtomicU64;

/// An acquiring load that is also allowed on a read-only mapping.
pub fn acquire(word: &Word) -> u64 {
    let value = word.load(Relaxed);
    fence(Acquire);
    value
}
