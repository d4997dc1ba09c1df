//! What a tree or a profile is made of.

use std::path::PathBuf;

use fdr_analysis::tree::{Options, Subject};
use fdr_indexer::{Log, LogSet};

use super::contents::has_calls;
use super::open::Input;
use super::options::Reads;

/// Each subject with its name in JSON.
pub const SUBJECTS: [(Subject, &str); 7] = [
    (Subject::Calls, "calls"),
    (Subject::Samples, "samples"),
    (Subject::Allocations, "allocs"),
    (Subject::Cpu, "cpu"),
    (Subject::Backtraces, "backtraces"),
    (Subject::Waits, "waits"),
    (Subject::Faults, "faults"),
];

/// Which stacks count, and how their frames are found.
#[derive(Clone, Default)]
pub struct Stacks {
    /// By default, the first of calls, samples, allocations and waits that the logs have.
    pub of: Option<Subject>,
    /// The classes of samples to keep; all if empty.
    pub classes: Vec<String>,
    /// Leaves out inlined frames.
    pub no_inline: bool,
    /// Further folders with a `.build-id` tree.
    pub debug_folders: Vec<PathBuf>,
}

impl Stacks {
    /// What has to be read of a log. `needs_samples` says that some option has no meaning for calls.
    pub fn reads(&self, needs_samples: bool) -> Reads {
        match self.of {
            Some(Subject::Calls) => Reads::Calls,
            None if !needs_samples => Reads::CallsOrSamples,
            _ => Reads::SideRecords,
        }
    }

    /// [`Self::of`], or its default for these logs.
    pub fn choose(&self, logs: &LogSet, needs_samples: bool) -> Subject {
        self.of.unwrap_or_else(|| {
            let candidates = &[
                Subject::Calls,
                Subject::Samples,
                Subject::Allocations,
                Subject::Waits,
            ][usize::from(needs_samples)..];
            let has_class = |of: Subject| {
                let mut samples = logs.logs().iter().flat_map(Log::samples);
                self.classes.is_empty()
                    || samples.any(|sample| {
                        of.includes(sample.kind)
                            && self
                                .classes
                                .iter()
                                .any(|class| class.as_bytes() == sample.class)
                    })
            };
            *candidates
                .iter()
                .find(|of| has_subject(logs, **of) && has_class(**of))
                .or_else(|| candidates.iter().find(|of| has_subject(logs, **of)))
                .unwrap_or(&candidates[0])
        })
    }

    /// Which stacks and frames count.
    pub fn options(&self, input: &Input) -> Options {
        let mut options = Options::default();
        (options.no_inline, options.classes) = (self.no_inline, self.classes.clone());
        options.lookup = input.lookup(&self.debug_folders);
        options
    }
}

pub fn subject_name(subject: Subject) -> Option<&'static str> {
    let known = SUBJECTS.iter().find(|(known, _)| *known == subject);
    known.map(|&(_, name)| name)
}

/// Whether the logs hold any of `subject`.
pub fn has_subject(logs: &LogSet, subject: Subject) -> bool {
    let mut logs = logs.logs().iter();
    match subject {
        Subject::Calls => logs.any(has_calls),
        Subject::Waits => logs.flat_map(Log::waits).next().is_some(),
        _ => logs
            .flat_map(Log::samples)
            .any(|sample| subject.includes(sample.kind)),
    }
}
