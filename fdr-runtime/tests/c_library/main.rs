//! C and C++ programs that link `libfdr_runtime` and use `fdr.h`, without `fdr record`.

#![cfg(target_os = "linux")]

mod api;
mod backtraces;
mod compatibility;
mod installed;
mod phases;
#[path = "../../../testdata/support/mod.rs"]
mod support;
