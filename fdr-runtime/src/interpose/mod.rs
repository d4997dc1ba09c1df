//! Interposers: functions of the C library that the shared library defines too, and passes on.
//!
//! They run under glibc of any age and under musl, and some before the library's constructors.

mod attributes;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod dlopen;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod exec;
mod exit;
mod identity;
mod link_order;
mod signals;
mod threads;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vfork;
