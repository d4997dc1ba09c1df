//! The two runs that `diff` and `graph-diff` compare.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use fdr_indexer::LogSet;
use fdr_report::Diagnostics;
use fdr_report::input::OpenOptions;

use crate::guard::Guard;
use crate::input::CallsFlags;
use crate::output::{Output, OutputFlags};

/// Two logs, each perhaps with a map of its own, and where their comparison goes.
#[derive(Args)]
pub struct RunsFlags {
    /// The first run: an FDR, basic-mode or YAML log, plain, gzip or zstd; - is standard input
    before: PathBuf,

    /// The second run
    after: PathBuf,

    #[command(flatten)]
    pub output: OutputFlags,

    /// The first run's binary or YAML map, in place of -m
    #[arg(long, value_name = "FILE", visible_alias = "m1", alias = "instr-map-1")]
    map_1: Option<PathBuf>,

    /// The second run's binary or YAML map, in place of -m
    #[arg(long, value_name = "FILE", visible_alias = "m2", alias = "instr-map-2")]
    map_2: Option<PathBuf>,

    #[command(flatten)]
    calls: CallsFlags,
}

impl RunsFlags {
    /// Opens the output, and then both logs.
    pub fn open(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<(Output, LogSet)> {
        let paths = [self.before.clone(), self.after.clone()];
        let own_maps = [self.map_1.as_deref(), self.map_2.as_deref()];
        let input = self.calls.input();
        let inputs = input.files(&paths);
        let output = (self.output).open(guard, inputs.chain(own_maps.into_iter().flatten()))?;
        let options = OpenOptions {
            own_maps: &own_maps,
            compares: true,
            ..OpenOptions::default()
        };
        Ok((output, input.open(&paths, options, guard, diagnostics)?))
    }
}
