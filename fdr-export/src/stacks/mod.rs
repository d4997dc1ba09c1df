//! The formats that hold stacks with their sums, and no times of day.

mod flamegraph;
mod flamegraph_diff;
mod folded;
mod pprof;
mod traversal;

use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;

use fdr_analysis::tree::{Profile, Subject, ThreadKey};
use fdr_indexer::{LogSet, Warning, WarningKind};

use crate::Options;
pub use flamegraph_diff::write_flamegraph_diff;

/// Bounds the output, which for a recursion grows with the square of its depth.
const DEFAULT_MAX_DEPTH: usize = 4096;

/// For the formats that have room for a remark.
const OFF_REMARK: &str = "Functions were switched off: [partial] frames lack calls, whose time and callees count as their callers'.";

/// A format that is made from a [`Profile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StackFormat {
    /// pprof's protocol buffer, gzipped.
    Pprof,
    /// A line for each stack, as flame graph tools read it.
    Folded,
    /// A flame graph in SVG.
    Flamegraph,
}

impl StackFormat {
    /// The profile that this format needs, of [`Options::of`].
    pub fn profile<'a>(
        self,
        logs: &'a LogSet,
        options: &Options,
    ) -> Result<Profile<'a>, fdr_analysis::Error> {
        let mut stacks = options.stacks.clone();
        stacks.lines = self == Self::Pprof;
        Profile::of(logs, options.of, &stacks)
    }

    /// Writes what [`Self::profile`] gave to `out`, which needs no buffer. Returns warnings of what is left out.
    pub fn write(
        self,
        profile: &Profile<'_>,
        options: &Options,
        out: &mut dyn Write,
    ) -> io::Result<Vec<Warning>> {
        let max_depth = options
            .max_depth
            .map_or(DEFAULT_MAX_DEPTH, NonZeroUsize::get);
        let mut out = BufWriter::with_capacity(64 << 10, out);
        let warnings = match self {
            Self::Pprof => pprof::write(profile, max_depth, &mut out),
            Self::Folded => folded::write(profile, max_depth, &mut out),
            Self::Flamegraph => flamegraph::write(profile, max_depth, &mut out),
        }?;
        out.flush().map(|()| warnings)
    }
}

/// What a format with one number for each stack gives.
fn weight(subject: Subject, count: u64, value: u64) -> u64 {
    match subject {
        Subject::Allocations | Subject::Waits => value,
        _ => count,
    }
}

/// `thread_12`, as in `fdr stack`, and the thread's name if it has one.
fn thread_frame(profile: &Profile<'_>, (pid, tid, incarnation): ThreadKey) -> String {
    let mut logs = profile.logs().logs().iter();
    match logs.find_map(|log| log.thread_name(pid, tid, incarnation)) {
        Some(name) => format!("thread_{tid} ({name})"),
        None => format!("thread_{tid}"),
    }
}

fn cut_at(max_depth: usize, remedy: &str) -> Warning {
    let message = format!(
        "stacks of more than {max_depth} frames end there, and their last frame stands for the rest; {remedy}"
    );
    Warning::new(WarningKind::LeftOut, None, message)
}
