//! Internal: the `fdr` command. It parses the command line, runs one command and picks the exit status.
//!
//! This is a library only so that the Python package can carry the command.

#![deny(unsafe_code)]

mod commands;
mod diagnostics;
mod guard;
mod input;
mod llvm_flags;
mod output;
mod progress;

use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use fdr_report::Diagnostics;

use commands::Command;
use diagnostics::{say, wrong_usage};
use guard::Guard;
use output::ClosedPipe;

/// A flight recorder for function calls. Reads and writes LLVM XRay logs.
#[derive(Parser)]
#[command(
    name = "fdr",
    version,
    propagate_version = true,
    args_override_self = true
)]
#[command(
    after_help = "Example:\n  fdr record --when 'handle_request>1ms' -- ./server\n  fdr explain run.1.fdr\n\n\
                  llvm-xray's spellings of commands and flags work too."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Work on this many threads [default: one for each core]
    #[arg(short, long, global = true, value_name = "N", display_order = 100)]
    jobs: Option<NonZeroUsize>,

    /// Exit with status 1 after any warning
    #[arg(long, global = true, display_order = 100)]
    strict: bool,
}

impl Cli {
    fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        if let Some(jobs) = self.jobs.filter(|_| !self.command.runs_a_program()) {
            rayon::ThreadPoolBuilder::new()
                .num_threads(jobs.get())
                .build_global()
                .with_context(|| format!("cannot start {jobs} threads; try a smaller -j"))?;
        }
        let guard = Guard::default();
        #[cfg(target_os = "linux")]
        if self.command.can_be_interrupted() {
            guard.catch_signals();
        }
        if !self.command.runs_a_program() {
            guard.catch_changes();
        }
        let result = self.command.run(&guard, diagnostics);
        guard.exit_if_interrupted();
        if result
            .as_ref()
            .is_err_and(|error| !error.is::<ClosedPipe>())
            && let Err(change) = guard.logs.check()
        {
            // All else that was found may be its effect.
            *diagnostics = Diagnostics::default();
            return Err(change.into());
        }
        result
    }
}

/// Every command and flag.
pub fn definition() -> clap::Command {
    Cli::command()
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    ExitCode::from(run_words(std::env::args_os()))
}

/// Runs a command line inside an interpreter, and returns the exit status. It may end the process itself.
pub fn run(words: impl IntoIterator<Item = std::ffi::OsString>) -> u8 {
    #[cfg(target_os = "linux")]
    commands::forget_sigpipe();
    run_words(words)
}

fn run_words(words: impl IntoIterator<Item = std::ffi::OsString>) -> u8 {
    let cli = match Cli::try_parse_from(llvm_flags::translate(Cli::command(), words)) {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => return print_help(&help),
        Err(usage) => usage.exit(),
    };
    let mut diagnostics = Diagnostics::default();
    let result = cli.run(&mut diagnostics);
    progress::stop();
    match result {
        Ok(()) => {
            diagnostics::print(&diagnostics);
            u8::from(cli.strict && diagnostics.has_warnings())
        }
        Err(error) if error.is::<ClosedPipe>() => 0,
        Err(error) => match error.downcast::<clap::Error>() {
            Ok(usage) => usage.exit(),
            Err(error) => {
                if let Some(fdr_report::Error::Usage(usage)) = error.downcast_ref() {
                    wrong_usage(usage).exit();
                }
                diagnostics::print(&diagnostics);
                say("error", format_args!("{error:#}"));
                1
            }
        },
    }
}

/// Prints what `--help` or `--version` asks for. `clap`'s own exit would hide a failed write.
fn print_help(help: &clap::Error) -> u8 {
    match help.print() {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            say(
                "error",
                format_args!("cannot write standard output: {error}"),
            );
            1
        }
        _ => 0,
    }
}
