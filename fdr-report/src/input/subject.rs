//! The flags that say what a tree or a profile is made of.

use clap::{Args, ValueEnum};
use fdr_analysis::tree::{Options, Subject};
use fdr_indexer::{Log, LogSet};

use super::{CallsFlags, DebugFlags, Reads, has_calls};

/// `--of`, `--class`, `--no-inline` and `--debug-dir`.
#[derive(Args)]
pub struct SubjectFlags {
    /// What the stacks are made of [default: the first of calls, samples and allocs that the log has]
    #[arg(long, value_enum, value_name = "WHAT")]
    pub of: Option<Of>,

    /// Keep only samples of this class; repeat it for several
    #[arg(long = "class", value_name = "NAME")]
    pub classes: Vec<String>,

    /// Show frames as machine code has them, without the functions inlined there
    #[arg(long)]
    pub no_inline: bool,

    #[command(flatten)]
    debug: DebugFlags,
}

impl SubjectFlags {
    /// What has to be read of a log. `needs_samples` says that some flag has no meaning for calls.
    pub fn reads(&self, needs_samples: bool) -> Reads {
        match self.of {
            Some(Of::Calls) => Reads::Calls,
            None if !needs_samples => Reads::CallsOrSamples,
            _ => Reads::SideRecords,
        }
    }

    /// `--of`, or its default for these logs.
    pub fn choose(&self, logs: &LogSet, needs_samples: bool) -> Of {
        self.of.unwrap_or_else(|| {
            let candidates = &[Of::Calls, Of::Samples, Of::Allocs][usize::from(needs_samples)..];
            let has_class = |of: Of| {
                let mut samples = logs.logs().iter().flat_map(Log::samples);
                self.classes.is_empty()
                    || samples.any(|sample| {
                        of.subject().includes(sample.kind)
                            && self
                                .classes
                                .iter()
                                .any(|class| class.as_bytes() == sample.class)
                    })
            };
            *candidates
                .iter()
                .find(|of| of.is_in(logs) && has_class(**of))
                .or_else(|| candidates.iter().find(|of| of.is_in(logs)))
                .unwrap_or(&candidates[0])
        })
    }

    /// Which stacks and frames count.
    pub fn options(&self, calls: &CallsFlags) -> Options {
        let mut options = Options::default();
        (options.no_inline, options.classes) = (self.no_inline, self.classes.clone());
        options.lookup = self.debug.lookup(calls);
        options
    }
}

/// The values of `--of`.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Of {
    /// Traced calls, by time
    Calls,
    /// Samples of CPU time, and backtraces
    Samples,
    /// Allocations, by bytes and by number
    Allocs,
    /// Only the samples of CPU time
    Cpu,
    /// Only the stacks that the program asked for
    Backtraces,
}

impl Of {
    /// The library's name for it.
    pub fn subject(self) -> Subject {
        match self {
            Self::Calls => Subject::Calls,
            Self::Samples => Subject::Samples,
            Self::Allocs => Subject::Allocations,
            Self::Cpu => Subject::Cpu,
            Self::Backtraces => Subject::Backtraces,
        }
    }

    /// Whether the logs hold any.
    pub fn is_in(self, logs: &LogSet) -> bool {
        match self {
            Self::Calls => logs.logs().iter().any(has_calls),
            _ => logs
                .logs()
                .iter()
                .flat_map(Log::samples)
                .any(|sample| self.subject().includes(sample.kind)),
        }
    }
}
