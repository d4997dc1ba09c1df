//! Internal: the stack unwinder.
//!
//! [`walk()`] goes up a stack from some [`Registers`]. It reads the stack through a [`Memory`], and asks
//! [`Modules`] what lies at each address. The answer holds a [`Rule`], which is one word that is worked out
//! from the `.eh_frame` of an [`Image`], and is meant to be cached. A program walks its own stack this way, and
//! the supervisor the kernel's copy of one.
//!
//! After [`prepare`], a walk is async-signal-safe.

#![cfg(target_os = "linux")]

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "portable/mod.rs"
)]
mod cpu;
mod image;
mod index;
mod step;
mod walk;

pub use cpu::{Registers, Rule, is_jump, prepare};
pub use image::Image;
pub use index::build_index;
pub use step::Memory;
pub use walk::{Location, Modules, walk};
