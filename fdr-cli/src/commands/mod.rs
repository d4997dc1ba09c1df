//! The commands. Each is a struct of flags with a `run` method, in a module of its own.

mod account;
mod completions;
mod convert;
#[cfg(target_os = "linux")]
mod ctl;
mod diff;
mod dump;
mod explain;
mod extract;
mod graph;
mod index;
mod manual;
mod phases;
#[cfg(target_os = "linux")]
mod record;
#[cfg(target_os = "linux")]
mod recover;
mod report;
mod shared;
mod slowest;
mod stack;
#[cfg(target_os = "linux")]
mod top;
mod tree;

use anyhow::Result;
use clap::Subcommand;
use fdr_report::Diagnostics;

use crate::guard::Guard;

#[cfg(target_os = "linux")]
pub(crate) use record::forget_sigpipe;

/// What `fdr` is asked to do.
#[derive(Subcommand)]
pub enum Command {
    /// Run a program under the recorder
    #[cfg(target_os = "linux")]
    Record(record::Record),
    /// Make a log from a ring file
    #[cfg(target_os = "linux")]
    Recover(recover::Recover),
    /// Look at a running recorder, or change what it records
    #[cfg(target_os = "linux")]
    Ctl(ctl::Ctl),
    /// Show a running program's busiest and slowest functions
    #[cfg(target_os = "linux")]
    Top(top::Top),
    /// List the slowest calls
    Slowest(slowest::Slowest),
    /// Say why a function's slow calls were slow
    Explain(explain::Explain),
    /// Write one HTML page with the findings, to attach to a ticket
    Report(report::Report),
    /// Show the program's cycles, their phases and its pauses
    Phases(phases::Phases),
    /// List a log's threads and blocks
    Index(index::Index),
    /// Print a log's raw records
    #[command(alias = "fdr-dump")]
    Dump(dump::Dump),
    /// Draw who calls whom, for Graphviz
    Graph(graph::Graph),
    /// Draw how the call graph changed between two runs
    GraphDiff(graph::diff::GraphDiff),
    /// Write a binary's instrumentation map as YAML
    Extract(extract::Extract),
    /// Write a log, or part of it, in another format
    Convert(convert::Convert),
    /// Show calls and time by call path
    Stack(stack::Stack),
    /// Show a call tree of calls, samples or allocations
    Tree(tree::Tree),
    /// Show what changed between two runs
    Diff(diff::Diff),
    /// Show how often each function was called, and how long it took
    Account(account::Account),
    /// Write a shell's script for completing commands and flags
    Completions(completions::Completions),
    /// Write the manual pages into a folder
    Manual(manual::Manual),
}

impl Command {
    /// Such a command must be the only thread until it has blocked the signals that it passes on.
    pub fn runs_a_program(&self) -> bool {
        match self {
            #[cfg(target_os = "linux")]
            Self::Record(_) => true,
            _ => false,
        }
    }

    /// Whether a signal cuts its work short. It is the usual end of `top`, and `record` passes it on.
    #[cfg(target_os = "linux")]
    pub fn can_be_interrupted(&self) -> bool {
        !matches!(self, Self::Record(_) | Self::Top(_))
    }

    /// Writes the result, and leaves all else that there is to say in `diagnostics`.
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Record(command) => command.run(diagnostics),
            #[cfg(target_os = "linux")]
            Self::Recover(command) => command.run(guard, diagnostics),
            #[cfg(target_os = "linux")]
            Self::Ctl(command) => command.run(guard),
            #[cfg(target_os = "linux")]
            Self::Top(command) => command.run(guard),
            Self::Slowest(command) => command.run(guard, diagnostics),
            Self::Explain(command) => command.run(guard, diagnostics),
            Self::Report(command) => command.run(guard, diagnostics),
            Self::Phases(command) => command.run(guard, diagnostics),
            Self::Index(command) => command.run(guard, diagnostics),
            Self::Dump(command) => command.run(guard, diagnostics),
            Self::Graph(command) => command.run(guard, diagnostics),
            Self::GraphDiff(command) => command.run(guard, diagnostics),
            Self::Extract(command) => command.run(guard),
            Self::Convert(command) => command.run(guard, diagnostics),
            Self::Stack(command) => command.run(guard, diagnostics),
            Self::Tree(command) => command.run(guard, diagnostics),
            Self::Diff(command) => command.run(guard, diagnostics),
            Self::Account(command) => command.run(guard, diagnostics),
            Self::Completions(command) => command.run(guard),
            Self::Manual(command) => command.run(guard),
        }
    }
}
