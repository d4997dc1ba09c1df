//! The flags of `fdr record` for off-CPU time, and the choice of its source.

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use fdr_writer::internal::{OffCpu, Session};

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

    /// Call it on the thread that is about to start the program.
    pub fn start(&self, session: &Session) -> Result<Option<OffCpu>> {
        if !self.off_cpu {
            return Ok(None);
        }
        let obstacle = match self.off_cpu_source {
            Source::Clock => None,
            Source::Perf => {
                let started = session.follow_switches().map(Some);
                return started.context("cannot record context switches with perf_event_open");
            }
            Source::Auto if OffCpu::perf_may_be_fatal() => Some(
                "a seccomp filter may forbid perf_event_open (--off-cpu-source perf tries it)"
                    .into(),
            ),
            Source::Auto => match session.follow_switches() {
                Ok(started) => return Ok(Some(started)),
                Err(cause) => Some(format!(
                    "perf_event_open failed: {cause} (it takes kernel.perf_event_paranoid of 2 or less)"
                )),
            },
        };
        if let Some(obstacle) = obstacle {
            say(
                "warning",
                format_args!(
                    "context switches are not recorded, because {obstacle}; each thread's CPU clock \
                     will show long waits, runs and preemptions, and leave the rest unknown"
                ),
            );
        }
        let started = session.follow_cpu_clocks().map(Some);
        started.context("cannot start a thread")
    }
}
