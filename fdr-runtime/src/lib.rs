//! The recorder as a library that `fdr record` preloads, or that a C or C++ program links.

#![cfg(target_os = "linux")]

mod allocator;
mod api;
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "portable/mod.rs"
)]
mod arch;

#[cfg(all(not(fdr_archive), target_env = "gnu"))]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod compat;

mod hooks;
mod host;
// In a static executable, nothing would be left behind an interposer to call.
#[cfg(not(fdr_archive))]
mod interpose;
mod leader;
mod malloc;
mod marks;
mod memory;
mod modules;
mod phases;

mod problem;
#[cfg_attr(fdr_archive, allow(dead_code, reason = "the interposers use the rest"))]
mod raw_file;
mod sampler;
mod sleds;
mod startup;
#[cfg(not(fdr_archive))]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vfork;
