//! `fdr record` and `fdr recover`, on real programs.

#![cfg(target_os = "linux")]

mod command;
mod support;
