//! `fdr tree`: call trees of calls, samples or allocations.

mod json;
mod remarks;
mod table;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use fdr_analysis::tree::{Direction, Options, Profile, Subject, Walker};
use fdr_indexer::{Log, LogSet, Warning, WarningKind};
use fdr_symbols::LookupError;

use crate::diagnostics::Diagnostics;
use crate::input::{CallsFlags, DebugFlags, Naming, Reads, has_calls};
use crate::output::OutputFlags;

/// The flags of `fdr tree`.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  fdr tree run.fdr --of samples\n  fdr tree run.fdr --of allocs --bottom-up --class parser"
)]
pub struct Tree {
    /// FDR, basic-mode or YAML logs, plain, gzip or zstd; - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// What the tree is made of [default: the first of calls, samples and allocs that the log has]
    #[arg(long, value_enum, value_name = "WHAT")]
    of: Option<Of>,

    /// Begin at the innermost frames, and show their callers under them
    #[arg(long)]
    bottom_up: bool,

    /// Show frames as machine code has them, without the functions inlined there
    #[arg(long)]
    no_inline: bool,

    /// Give each line of a function a node of its own
    #[arg(long)]
    lines: bool,

    /// Keep only samples of this class; repeat it for several
    #[arg(long = "class", value_name = "NAME")]
    classes: Vec<String>,

    /// Keep only stacks that hold this function, and nothing outside it
    #[arg(long, value_name = "FUNCTION")]
    root: Option<String>,

    /// Keep malloc, operator new and their like at the inner end of allocations' stacks
    #[arg(long)]
    keep_allocator: bool,

    /// Show branches under 1% in the table too
    #[arg(long)]
    all: bool,

    /// Leave out deeper nodes
    #[arg(long, value_name = "FRAMES", default_value = "4096")]
    max_depth: NonZeroUsize,

    /// The form of the result
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    format: Format,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    debug: DebugFlags,

    #[command(flatten)]
    calls: CallsFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Of {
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
    fn subject(self) -> Subject {
        match self {
            Self::Calls => Subject::Calls,
            Self::Samples => Subject::Samples,
            Self::Allocs => Subject::Allocations,
            Self::Cpu => Subject::Cpu,
            Self::Backtraces => Subject::Backtraces,
        }
    }

    fn is_in(self, logs: &LogSet) -> bool {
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

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Table,
    Json,
}

/// What both forms print from.
struct View<'a> {
    flags: &'a Tree,
    of: Of,
    logs: &'a LogSet,
    profile: &'a Profile<'a>,
}

impl View<'_> {
    fn walk(&self) -> Walker<'_> {
        self.profile.walk(if self.flags.bottom_up {
            Direction::BottomUp
        } else {
            Direction::TopDown
        })
    }

    /// Goes to the first child, unless it lies too deep, which is a warning.
    fn down(&self, walker: &mut Walker<'_>, diagnostics: &mut Diagnostics) -> bool {
        let limit = self.flags.max_depth.get();
        let has_child = walker.down();
        if walker.depth() > limit {
            walker.up();
            let message =
                format!("a branch of more than {limit} frames ends there; raise --max-depth");
            diagnostics.warn(
                self.logs.logs()[0].name(),
                [Warning::new(WarningKind::LeftOut, None, message)],
            );
            return false;
        }
        has_child
    }
}

impl Tree {
    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        let needs_stacks =
            self.lines || self.keep_allocator || self.root.is_some() || !self.classes.is_empty();
        if needs_stacks && self.of == Some(Of::Calls) {
            let message = "--class, --root, --lines and --keep-allocator are for samples and allocs; \
                           --function narrows a tree of calls\n";
            bail!(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        }
        let output = self.output.open(self.calls.inputs(&self.logs))?;
        let naming = Naming {
            reads: match self.of {
                Some(Of::Calls) => Reads::Calls,
                None if !needs_stacks => Reads::CallsOrSamples,
                _ => Reads::SideRecords,
            },
            ..Naming::default()
        };
        let logs = match self.calls.open(&self.logs, naming, diagnostics) {
            Err(error) if naming.reads != Reads::Calls && error.is::<LookupError>() => {
                bail!("{error:#}; --function takes a traced function, and --root any in the stacks")
            }
            opened => opened?,
        };
        let of = self.of.unwrap_or_else(|| {
            let candidates = &[Of::Calls, Of::Samples, Of::Allocs][usize::from(needs_stacks)..];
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
                .find(|of| of.is_in(&logs) && has_class(**of))
                .or_else(|| candidates.iter().find(|of| of.is_in(&logs)))
                .unwrap_or(&candidates[0])
        });

        let mut options = Options::default();
        (options.no_inline, options.lines, options.keep_allocator) =
            (self.no_inline, self.lines, self.keep_allocator);
        (options.classes, options.root) = (self.classes.clone(), self.root.clone());
        options.lookup = self.debug.lookup(&self.calls);
        let profile = Profile::of(&logs, of.subject(), &options)
            .with_context(|| logs.logs()[0].name().to_owned())?;
        diagnostics.warn_of(&logs);

        let view = View {
            flags: self,
            of,
            logs: &logs,
            profile: &profile,
        };
        remarks::tell(&view, diagnostics);
        output.write(|out| match self.format {
            Format::Table => Ok(table::write(&view, diagnostics, out)?),
            Format::Json => json::write(&view, diagnostics, out),
        })
    }
}
