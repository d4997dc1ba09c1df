//! Internal: switches XRay's sleds, also while threads run through them.
//!
//! A [`Cpu`] knows the bytes of a sled. [`apply`] works out the changes to a module and makes them, in any [`Memory`]:
//! a program's own as it loads the module, or later that of a [`Process`], which lists its modules in a [`List`].

#![forbid(unsafe_code)]

mod aarch64;
mod apply;
mod code;
mod cpu;
mod list;
#[cfg(unix)]
mod process;
mod x86_64;

pub use apply::{FunctionPatch, Memory, Outcome, apply};
pub use code::{Call, JUMP_BYTES, MAX_SLED_BYTES, STUB_BYTES};
pub use cpu::Cpu;
pub use list::{Entry, List, Patchable};
#[cfg(unix)]
pub use process::Process;
