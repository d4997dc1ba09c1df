//! `fdr record` and `fdr recover`, on real programs.

#![cfg(target_os = "linux")]

mod children;
mod command;
mod crashes;
mod modules;
mod c_api;
mod embedded;
mod hooks;
mod parents;
mod support;
