//! `fdr convert`: a log, or part of it, in another format.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use fdr_export::Options;
use fdr_indexer::EventOrder;

use crate::diagnostics::Diagnostics;
use crate::input::{CallsFlags, DemangleFlags, Naming, Of, Reads, SubjectFlags};
use crate::output::OutputFlags;

/// The flags of `fdr convert`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  fdr convert app.xray -f trace_event --from 120ms --to 130ms -o trace.json"
)]
pub struct Convert {
    /// An FDR, basic-mode or YAML log, plain, gzip or zstd; - is standard input
    log: PathBuf,

    /// The format to write [default: the one that lists the output's extension, else raw]
    #[arg(short, long, alias = "output-format", value_enum)]
    format: Option<Format>,

    #[command(flatten)]
    output: OutputFlags,

    /// Name functions in YAML; the other formats always do
    #[arg(short = 'y', long)]
    symbolize: bool,

    /// Merge the threads' records in time order; with =false, write thread after thread
    #[arg(short, long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1)]
    #[arg(
        require_equals = true,
        default_value_t = true,
        default_missing_value = "true",
        hide_possible_values = true
    )]
    sort: bool,

    #[command(flatten)]
    subject: SubjectFlags,

    #[command(flatten)]
    demangle: DemangleFlags,

    #[command(flatten)]
    calls: CallsFlags,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Format {
    /// llvm-xray's YAML: a line for each record
    Yaml,
    /// A binary basic-mode log
    Raw,
    /// JSON for Perfetto and Chrome's trace viewer
    TraceEvent,
    /// A JSON object on each line
    Jsonl,
    /// Comma-separated values
    Csv,
    /// A binary FDR log that carries its names
    Fdr,
}

/// The ends of file names that choose a format. `llvm-xray`'s formats have none: it writes raw to any name.
const EXTENSIONS: &[(&str, Format)] = &[];

impl Format {
    fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let known = EXTENSIONS.iter().find(|(end, _)| name.ends_with(end));
        known.map(|&(_, format)| format)
    }

    /// What it takes from a log.
    fn content(self) -> Content {
        match self {
            Self::Yaml | Self::Raw | Self::TraceEvent | Self::Jsonl | Self::Csv | Self::Fdr => {
                Content::Records
            }
        }
    }
}

/// Decides which of [`SubjectFlags`] have a meaning.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// No stacks with names.
    Records,
    /// Calls and samples together.
    Everything,
    /// The stacks that `--of` chooses.
    OneSubject,
}

impl Convert {
    /// What has to be read of the log. A flag that would have no effect is wrong usage.
    fn reads(&self, content: Content) -> Result<Reads> {
        let (of, has_classes) = (self.subject.of, !self.subject.classes.is_empty());
        let message = match content {
            Content::Records if of.is_some() || has_classes || self.subject.no_inline => {
                "--of, --class and --no-inline are for formats that hold stacks, such as -f pprof\n"
            }
            Content::Everything if of.is_some() => {
                "this format holds calls and samples together; leave out --of\n"
            }
            Content::OneSubject if of == Some(Of::Calls) && has_classes => {
                "--class is for samples and allocs; --function narrows calls\n"
            }
            Content::Records => return Ok(Reads::Calls),
            Content::Everything => return Ok(Reads::CallsOrSamples),
            Content::OneSubject => return Ok(self.subject.reads(has_classes)),
        };
        bail!(clap::Error::raw(ErrorKind::ArgumentConflict, message))
    }

    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        let by_extension = || Format::of_file(self.output.path()?);
        let format = self.format.or_else(by_extension).unwrap_or(Format::Raw);
        let content = format.content();
        let reads = self.reads(content)?;
        let paths = std::slice::from_ref(&self.log);
        let output = self.output.open(self.calls.inputs(paths))?;
        let (format, output) = match format {
            Format::Yaml => (fdr_export::Format::Yaml, output),
            Format::Raw => (fdr_export::Format::Raw, output.binary("raw")?),
            Format::TraceEvent => (fdr_export::Format::TraceEvent, output),
            Format::Jsonl => (fdr_export::Format::Jsonl, output),
            Format::Csv => (fdr_export::Format::Csv, output),
            Format::Fdr => (fdr_export::Format::Fdr, output.binary("fdr")?),
        };
        let mangled = self.demangle.keeps_mangled();
        let logs = self.calls.open(
            paths,
            Naming {
                mangled,
                reads,
                ..Naming::default()
            },
            diagnostics,
        )?;
        let log = &logs.logs()[0];

        let mut options = Options::default();
        options.symbolize = self.symbolize;
        options.stacks = self.subject.options(&self.calls);
        if content == Content::OneSubject {
            let needs_samples = !self.subject.classes.is_empty();
            options.of = self.subject.choose(&logs, needs_samples).subject();
        }
        if !self.sort {
            options.order = EventOrder::Thread;
        }
        let left_out = output.write(|out| Ok(fdr_export::write(log, format, &options, out)?))?;
        diagnostics.warn_of(&logs);
        diagnostics.warn(log.name(), left_out);
        Ok(())
    }
}
