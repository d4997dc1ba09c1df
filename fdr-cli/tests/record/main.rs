//! `fdr record` and `fdr recover`, on real programs.

#![cfg(target_os = "linux")]

mod allocations;
mod backtraces;
mod budget;
mod builds;
mod c_api;
mod call_counts;
mod children;
mod clocks;
mod command;
mod compatibility;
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
mod hangs;
mod hard_cases;
mod held_back;
mod hooks;
mod io_waits;
mod loaders;
mod lock_waits;
mod modules;
mod names;
mod namesakes;
mod off_cpu;
mod outside_sampler;
mod overlap;
mod phase_rules;
mod phases;
mod plugins;
mod recorder_cost;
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
#[path = "../../../testdata/support/mod.rs"]
mod support;
mod switched_off;
mod transparency;
mod untraced_cause;
