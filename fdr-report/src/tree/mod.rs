//! Call trees of calls, samples or allocations.

mod json;
mod notes;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use fdr_analysis::tree::{Direction, Profile, Subject, Walker};
use fdr_indexer::{LogSet, Warning, WarningKind};

use crate::input::{Input, Observer, Reads, Stacks, has_subject};
use crate::{Diagnostics, Error, Result, Usage};
pub use notes::{note_all_samples, note_profile};

/// What the tree is made of, and its shape.
pub struct Query {
    /// Which stacks count.
    pub stacks: Stacks,
    /// Begins at the innermost frames.
    pub bottom_up: bool,
    /// Gives each line of a function a node of its own.
    pub lines: bool,
    /// Keeps only stacks that hold this function, and nothing outside it.
    pub root: Option<String>,
    /// Keeps `malloc` and its like at the inner end of allocations' stacks.
    pub keep_allocator: bool,
    /// Deeper nodes are left out, with a warning.
    pub max_depth: NonZeroUsize,
}

impl Query {
    /// Whether some option has no meaning for calls.
    fn needs_samples(&self) -> bool {
        self.lines || self.keep_allocator || self.root.is_some() || !self.stacks.classes.is_empty()
    }

    /// Refuses options that contradict each other. It needs no log.
    pub fn check(&self) -> Result<(), Usage> {
        if self.needs_samples() && self.stacks.of == Some(Subject::Calls) {
            return Err(Usage::StackOptionsForCalls);
        }
        Ok(())
    }

    /// Opens the logs for [`Self::run`].
    pub fn open(
        &self,
        paths: &[PathBuf],
        input: &Input,
        observer: &dyn Observer,
        diagnostics: &mut Diagnostics,
    ) -> Result<LogSet> {
        let reads = self.stacks.reads(self.needs_samples());
        let options = reads.with_debug_folders(&self.stacks.debug_folders);
        match input.open(paths, options, observer, diagnostics) {
            Err(Error::Function { log, cause }) if reads != Reads::Calls => {
                Err(Error::FunctionOfStacks { log, cause })
            }
            opened => opened,
        }
    }

    /// The tree of all `logs` together, which `input` has opened.
    pub fn run<'a>(
        &self,
        logs: &'a LogSet,
        input: &Input,
        diagnostics: &mut Diagnostics,
    ) -> Result<Report<'a>> {
        self.check()?;
        let of = self.stacks.choose(logs, self.needs_samples());
        let has = |subject| has_subject(logs, subject);
        if self.stacks.of.is_none() && !has(of) && has(Subject::Calls) {
            return Err(Usage::StackOptionsForCalls.into());
        }
        let mut options = self.stacks.options(input);
        (options.lines, options.keep_allocator) = (self.lines, self.keep_allocator);
        options.root.clone_from(&self.root);
        let profile = Profile::of(logs, of, &options).map_err(|cause| Error::AnalysisOf {
            log: logs.logs()[0].name().into(),
            cause,
        })?;
        diagnostics.warn_of(logs);
        note_profile(of, &profile, &input.cut, diagnostics);
        if self.lines {
            notes::note_if_no_lines(&profile, diagnostics);
        }
        Ok(Report {
            of,
            profile,
            bottom_up: self.bottom_up,
            max_depth: self.max_depth,
        })
    }
}

/// The result. Its nodes are made as they are reached.
pub struct Report<'a> {
    /// What the tree is made of.
    pub of: Subject,
    /// The stacks and their totals.
    pub profile: Profile<'a>,
    bottom_up: bool,
    max_depth: NonZeroUsize,
}

impl Report<'_> {
    /// A walker above the roots. [`Self::down`] keeps it within the depth.
    pub fn walk(&self) -> Walker<'_> {
        self.profile.walk(if self.bottom_up {
            Direction::BottomUp
        } else {
            Direction::TopDown
        })
    }

    /// Goes to the first child, unless it lies too deep, which is a warning.
    pub fn down(&self, walker: &mut Walker<'_>, diagnostics: &mut Diagnostics) -> bool {
        let limit = self.max_depth.get();
        let has_child = walker.down();
        if walker.depth() > limit {
            walker.up();
            let message =
                format!("a branch of more than {limit} frames ends there; raise --max-depth");
            diagnostics.warn(
                self.profile.logs().logs()[0].name(),
                [Warning::new(WarningKind::LeftOut, None, message)],
            );
            return false;
        }
        has_child
    }
}
