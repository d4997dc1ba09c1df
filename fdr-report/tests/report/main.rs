//! Runs the queries on logs that are built on the spot. `fdr-cli` tests them through the commands.

mod critical_path;
mod explain_samples;
mod page;
mod support;
mod usage;
