//! The flags of `fdr record` for off-CPU time, and the choice of its source.

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use fdr_supervisor::{OffCpu, Session};

use crate::diagnostics::say;

#[derive(Args)]
pub struct OffCpuFlags {
    /// Record context switches, to split calls into running, blocked and preempted time
    #[arg(long)]
    off_cpu: bool,

    /// Where they come from; auto is perf where it is allowed, and else each thread's CPU clock
    #[arg(long, value_name = "SOURCE", value_enum, default_value_t = Source::Auto, requires = "off_cpu")]
    off_cpu_source: Source,
}

#[derive(Clone, Copy, ValueEnum)]
enum Source {
    Auto,
    Perf,
    Clock,
}

impl OffCpuFlags {
    pub fn is_on(&self) -> bool {
        self.off_cpu
    }

    /// Call it before the process `program` has made its `exec`.
    pub fn start(&self, session: &Session, program: u32) -> Result<Option<OffCpu>> {
        if !self.off_cpu {
            return Ok(None);
        }
        let off_cpu = session.off_cpu().context("cannot start a thread")?;
        match self.off_cpu_source {
            Source::Clock => off_cpu.follow_clocks(),
            Source::Perf => {
                (off_cpu.follow_switches(program)).context("cannot record context switches")?
            }
            Source::Auto => {
                if let Some(warning) = off_cpu.follow_best(program) {
                    say("warning", format_args!("{warning}"));
                }
            }
        }
        Ok(Some(off_cpu))
    }
}
