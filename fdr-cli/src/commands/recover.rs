//! `fdr recover`: a log from a ring file.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use fdr_indexer::{Warning, WarningKind};
use fdr_report::Diagnostics;
use fdr_ring::Settings;
use fdr_supervisor::previous_runs::{RECOVERED, set_aside_crash_log};
use fdr_supervisor::{Remote, RingFile};

use crate::commands::shared::summary;
use crate::guard::Guard;
use crate::output::OutputFlags;

/// The flags of `fdr recover`.
#[derive(Args)]
#[command(after_help = "Example:\n  fdr recover /dev/shm/app.ring -o crash.fdr")]
pub struct Recover {
    /// A ring from `fdr record --ring` or from the embedded writer; it is only read
    ring: PathBuf,

    #[command(flatten)]
    output: OutputFlags,
}

impl Recover {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let name = self.ring.display().to_string();
        Remote::exit_if_cut_short();
        let ring = RingFile::open(&self.ring).with_context(|| format!("cannot recover {name}"))?;
        let output = self
            .output
            .open(guard, [self.ring.as_path()])?
            .binary("a log")?;
        if let Some(path) = self.output.path() {
            let max_bytes = Settings::default().snapshots.bytes_limit();
            summary::say_set_aside(&set_aside_crash_log(path, max_bytes));
        }
        let written = output.write(|out| Ok(ring.snapshot_to(RECOVERED, out)?))?;
        if written.damaged_buffers > 0 {
            let message = "a buffer of the ring is damaged or missing; the log has what survives";
            let mut warning = Warning::new(WarningKind::DamagedBlock, None, message);
            warning.count = written.damaged_buffers;
            diagnostics.warn(&name, [warning]);
        }
        if let Some(path) = self.output.path() {
            let log = summary::reopen(path);
            summary::say_written(path, &written, log.as_ref());
            if let Some(log) = log {
                summary::say_open_calls(&log);
                summary::say_next("stack", path);
                diagnostics.warn(log.name(), log.warnings());
            }
        }
        Ok(())
    }
}
