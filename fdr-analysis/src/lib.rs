//! Answers questions about the calls in XRay logs. It returns data, and prints nothing.
//!
//! Every analysis reads a [`LogSet`](fdr_indexer::LogSet), on all cores, and gives the same result on
//! any number of them. To analyse part of a log, [cut](fdr_indexer::Log::cut) it first. Durations
//! are in ticks, which the set's [clock](fdr_indexer::LogSet::clock) turns into nanoseconds.

#![forbid(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

pub mod account;
pub mod call_graph;
pub mod call_tree;
pub mod critical_path;
pub mod diff;
mod distributions;
mod error;
mod explain;
pub mod frames;
pub mod hang;
mod histogram;
mod merge_functions;
mod min_duration;
pub mod off_cpu;
mod paths;
pub mod phases;
mod slowest;
pub mod spans;
mod statistics;
mod timed_call;
pub mod timeline;
pub mod tree;
pub mod wakes;

pub use distributions::{Distribution, distributions};
pub use error::Error;
pub use explain::{
    Cause, CauseKind, Explanation, Group, GroupKind, HiddenCalls, PauseOverlap, Slow, Splits,
    Subtree, Verdict, explain, explain_with,
};
pub use explain::{Evidence, Sampled, SampledCause, SampledExplanation, explain_samples};
pub use histogram::Bucket;
pub use slowest::{Slowest, slowest, slowest_in_archive, slowest_with_spans};
pub use statistics::{Stat, Statistics};
pub use timed_call::TimedCall;

/// The Rust blocks of the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../docs/reference/library.md")]
    struct Library;
}
