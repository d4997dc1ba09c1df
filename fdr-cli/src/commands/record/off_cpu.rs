//! The flags of `fdr record` for waits and off-CPU time.

use clap::{Args, ValueEnum};
use fdr_ring::Settings;
use fdr_supervisor::OffCpuSource;

#[derive(Args)]
pub struct OffCpuFlags {
    /// Record waits in locks, sleeps and I/O, and who ended them
    #[arg(long)]
    pub waits: bool,

    /// Do not let a rule turn that on
    #[arg(long, conflicts_with = "waits")]
    no_waits: bool,

    /// Record context switches, to split calls into running, blocked and preempted time
    #[arg(long)]
    off_cpu: bool,

    /// Do not let a rule turn that on
    #[arg(long, conflicts_with = "off_cpu")]
    no_off_cpu: bool,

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
    pub fn apply(&self, settings: &mut Settings) {
        (settings.waits, settings.no_waits) = (self.waits, self.no_waits);
        (settings.off_cpu, settings.no_off_cpu) = (self.off_cpu, self.no_off_cpu);
    }

    pub fn source(&self) -> OffCpuSource {
        match self.off_cpu_source {
            Source::Auto => OffCpuSource::Auto,
            Source::Perf => OffCpuSource::Perf,
            Source::Clock => OffCpuSource::Clock,
        }
    }
}
