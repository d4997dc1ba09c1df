//! Records waits and wake-ups, by wrapping the C library's functions that block.
//!
//! [`install`] leads each module's imports to a [`trampoline`], which runs a [`call::Wrapper`]'s two halves around the
//! real function. They time it ([`timing`]), and [`record`] it if it was long.

// What every wrapper uses, from the bottom up.
mod call;
mod context;
mod filter;
mod record;
mod sandbox;
mod stamps;
mod timing;
mod trampoline;

// The wrappers.
mod io;
mod library;
mod sync;

mod install;

pub use install::{is_installed, notice_modules, start};
