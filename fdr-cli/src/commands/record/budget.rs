//! The flags of the overhead budget.

use std::path::{self, Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use fdr_ring::Settings;
use fdr_ring::pattern::Pattern;

use crate::diagnostics::wrong_usage;

#[derive(Args)]
pub struct BudgetFlags {
    /// Switch short, hot functions off until recording adds no more than this to the CPU time, as in 5%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, conflicts_with_all = ["no_control", "min_duration"])]
    overhead: Option<f64>,

    /// Never switch the functions that match off for --overhead. Repeat it for several
    #[arg(long, value_name = "PATTERN", requires = "overhead")]
    keep: Vec<Pattern>,

    /// Save which functions --overhead has switched off in this file, and begin with those in it
    #[arg(long, value_name = "FILE", requires = "overhead")]
    choice: Option<PathBuf>,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    fdr_units::parse_percent(text)
        .filter(|percent| Settings::OVERHEAD_PERCENTS.contains(percent))
        .ok_or("give a number from 0.1 to 1000 and a percent sign, as in 5%")
}

impl BudgetFlags {
    /// Fails if saving the choice would replace one of the files that the run writes.
    pub fn check_distinct_from<'a>(&self, files: impl IntoIterator<Item = &'a Path>) -> Result<()> {
        let place = |file: &Path| path::absolute(file).ok();
        match self.choice.as_deref().map(place) {
            Some(choice) if files.into_iter().any(|file| place(file) == choice) => {
                bail!(wrong_usage(
                    "the choice, the log and the ring need files of their own"
                ))
            }
            _ => Ok(()),
        }
    }

    pub fn apply(&self, settings: &mut Settings) {
        settings.overhead_percent = self.overhead;
        (settings.keep, settings.choice_file) = (self.keep.clone(), self.choice.clone());
    }
}
