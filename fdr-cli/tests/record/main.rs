//! `fdr record` and `fdr recover`, on real programs.

#![cfg(target_os = "linux")]

mod allocations;
mod backtraces;
mod budget;
mod builds;
mod c_api;
mod children;
mod clocks;
mod command;
mod confined;
mod control;
mod controlled;
mod crashes;
mod crowds;
mod daemons;
mod disk;
mod embedded;
mod ending;
mod exec;
mod filters;
mod hooks;
mod loaders;
mod modules;
mod off_cpu;
mod outside_sampler;
mod overlap;
mod parents;
mod phase_rules;
mod phases;
mod promises;
mod released;
mod restarts;
mod rules;
mod sampler;
mod service_manager;
mod signals;
mod small_stacks;
mod spans;
mod starting;
mod stream;
mod supervised;
mod support;
mod switched_off;
mod unnoticed;
mod untraced_cause;
