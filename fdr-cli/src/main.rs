//! The `fdr` command.

fn main() {}
