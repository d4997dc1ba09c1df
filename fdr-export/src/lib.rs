//! Writes XRay logs in other formats.
//!
//! [`write()`] takes a [`Log`] and a [`Format`]. Each format has a module of its own. They stream:
//! pieces of the log are formatted on all cores, and written in order. [`tables`] gives a log as Arrow
//! record batches.
//!
//! ```no_run
//! use fdr_export::{Format, Options};
//!
//! let log = fdr_indexer::Log::open("run.fdr")?;
//! let mut out = std::fs::File::create("run.json")?;
//! let left_out = fdr_export::write(&log, Format::TraceEvent, &Options::default(), &mut out)?;
//! for warning in log.warnings().iter().chain(&left_out) {
//!     eprintln!("warning: {warning}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

mod csv;
mod dot;
mod events;
mod jsonl;
mod map;
mod ordered;
#[cfg(feature = "parquet")]
mod parquet;
mod perfetto;
mod protobuf;
mod raw;
mod speedscope;
mod stacks;
pub mod tables;
mod text;
mod timeline;
mod too_large;
mod trace_event;
mod yaml;
mod yaml_scalar;

use std::io::{self, Write};
use std::num::NonZeroUsize;

use fdr_analysis::tree;
use fdr_indexer::{EventOrder, Log, Warning};

pub use csv::escape_csv_formula;
pub use dot::{DotStyle, Scientific, write_graph, write_graph_diff};
pub use map::write_map;
#[cfg(feature = "parquet")]
pub use parquet::write_parquet;
pub use stacks::{StackFormat, write_flamegraph_diff};
use too_large::too_large;

/// An output format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `llvm-xray`'s YAML: a line for each event.
    Yaml,
    /// An XRay basic-mode log: entries, exits and arguments.
    Raw,
    /// The Trace Event JSON that Perfetto and Chrome read: a slice for each call.
    TraceEvent,
    /// A JSON object on a line for each event.
    Jsonl,
    /// A row for each event.
    Csv,
    /// An FDR log with our extensions.
    Fdr,
    /// Stacks with their sums, of [`Options::of`].
    Stacks(StackFormat),
    /// Perfetto's protobuf trace: calls, events, samples, waits, phases and gaps.
    Perfetto,
    /// speedscope's JSON: each thread's calls in time order, and its samples.
    Speedscope,
}

/// How to write. Start from `Options::default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Whether YAML gives names in place of ids. The other formats always do.
    pub symbolize: bool,
    /// The order of the formats that list events.
    pub order: EventOrder,
    /// What the formats that hold one kind of stacks are made of.
    pub of: tree::Subject,
    /// Which samples count and which of their frames, in the formats that hold stacks.
    pub stacks: tree::Options,
    /// The most frames of a stack in [`Format::Stacks`]. The default is 4096.
    pub max_depth: Option<NonZeroUsize>,
}

/// Why the output is incomplete.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The output could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
    /// The log could not be read.
    #[error(transparent)]
    Read(#[from] fdr_indexer::Error),
    /// The log could not be analysed.
    #[error(transparent)]
    Analysis(#[from] fdr_analysis::Error),
}

/// Writes `log` to `out`, which needs no buffer. Returns warnings of what the format has no place for.
pub fn write(
    log: &Log,
    format: Format,
    options: &Options,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    let written = match format {
        Format::Yaml => yaml::write(log, options, out),
        Format::Raw => raw::write(log, options, out),
        Format::TraceEvent => trace_event::write(log, options, out),
        Format::Perfetto => perfetto::write(log, options, out),
        Format::Speedscope => speedscope::write(log, options, out),
        Format::Jsonl => jsonl::write(log, options, out),
        Format::Csv => csv::write(log, options, out),
        Format::Fdr => Ok(log.write_fdr(out).map(|()| Vec::new())?),
        Format::Stacks(format) => {
            let logs = log.clone().into();
            Ok(format.write(&format.profile(&logs, options)?, options, out)?)
        }
    };
    log.watch().check()?;
    written
}
