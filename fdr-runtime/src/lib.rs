//! Internal: the recorder as a library that `fdr record` preloads, or that a C or C++ program links.
//!
//! Its interface is `include/fdr.h`. It has no Rust API.

#![cfg(target_os = "linux")]

// The layers, from the bottom up. A module uses only those that stand before it. With `fdr_archive`, the library is built
// for static linking, where nothing would be left behind an interposer to call.

// The CPU, memory and files, and how to work on a thread of the program.
mod arch;
mod heap;
mod host;
mod markers;
mod memory;
#[cfg_attr(fdr_archive, allow(dead_code, reason = "the interposers use the rest"))]
mod raw_file;

// Loaded modules, their files and their GOT entries.
mod loader;

#[cfg(all(not(fdr_archive), target_env = "gnu"))]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod compat;
mod problem;

mod module_file;

// The three ways into a module's code.
mod hooks;
mod malloc;
mod sleds;

// Bringing the process and its modules into a recording.
mod attach;
mod modules;
mod startup;

// What the program and the loader call.
mod primary;

mod c_api;
mod constructor;
#[cfg(not(fdr_archive))]
mod interpose;
