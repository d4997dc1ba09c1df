//! Runs the `fdr` binary as its users do. One test binary keeps the link time down.

mod account;
mod archives;
mod conventions;
mod convert;
mod damage;
mod diff;
mod diff_recorder;
#[cfg(target_os = "linux")]
mod differential;
mod dump;
mod explain_wording;
mod extract;
mod graph;
mod index;
#[cfg(target_os = "linux")]
mod io_faults;
#[cfg(target_os = "linux")]
mod left_out;
mod limits;
mod llvm;
#[cfg(target_os = "linux")]
mod output;
mod profiles;
mod run;
#[cfg(target_os = "linux")]
mod shell;
mod side_blocks;
mod slow_calls;
mod stack;
mod switched_off;
mod tree;
#[cfg(target_os = "linux")]
mod tree_binaries;
mod waits;

use fdr_fixtures::{logs, stack_log};
