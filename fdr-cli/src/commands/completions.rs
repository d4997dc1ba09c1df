//! `fdr completions`: a script with which a shell completes commands and flags.

use std::io::Write;

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::Cli;
use crate::guard::Guard;
use crate::output::OutputFlags;

/// The flags of `fdr completions`.
#[derive(Args)]
#[command(after_help = "Examples:\n  \
    fdr completions bash -o ~/.local/share/bash-completion/completions/fdr\n  \
    fdr completions zsh -o /usr/local/share/zsh/site-functions/_fdr\n  \
    fdr completions fish -o ~/.config/fish/completions/fdr.fish")]
pub struct Completions {
    /// The shell that will read the script
    shell: Shell,

    #[command(flatten)]
    output: OutputFlags,
}

impl Completions {
    pub fn run(&self, guard: &Guard) -> Result<()> {
        // `generate` panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "fdr", &mut script);
        self.output
            .open(guard, [])?
            .write(|out| Ok(out.write_all(&script)?))
    }
}
