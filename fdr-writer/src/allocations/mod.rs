//! Samples of memory allocations, each with a stack, a size and a class.
//!
//! Install the [`Sampled`] allocator, start the recorder, and [`enable`] sampling:
//!
//! ```
//! use std::alloc::System;
//!
//! use fdr_writer::allocations::{self, Class, Sampled};
//!
//! #[global_allocator]
//! static ALLOCATOR: Sampled<System> = Sampled::new(System);
//!
//! fn main() {
//!     fdr_writer::start();
//!     allocations::enable();
//!
//!     let _scope = Class::named("parser").enter();
//!     let tokens = vec![0u32; 1 << 20];
//! }
//! ```
//!
//! The switches and the [`Rate`] belong to the process. Any thread may change them at any time, also
//! before the start, and they outlast a stop.

mod allocator;
mod class;

use crate::backend::allocations as backend;

pub use crate::types::Rate;
pub use allocator::Sampled;
pub use class::{Class, ClassScope};

/// Samples the allocations of every class, and those of none.
pub fn enable() {
    backend::switch_all(true);
}

/// Samples no allocations, until [`enable`] or [`Class::enable`]. That is how a process begins.
pub fn disable() {
    backend::switch_all(false);
}

/// Sets how often allocations are sampled, while they are.
pub fn set_rate(rate: Rate) {
    backend::set_rate(rate);
}

/// Reports an allocation that no allocator of the system sees, such as an object in an arena.
///
/// It is sampled like any other. Inside the global allocator it does nothing.
#[inline(always)]
pub fn report(bytes: usize) {
    backend::report(bytes);
}
