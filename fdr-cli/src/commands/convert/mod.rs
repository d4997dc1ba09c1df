//! `fdr convert`: a log, or part of it, in another format.

mod format;
mod parquet;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use fdr_analysis::tree::{Profile, Subject};
use fdr_export::Format::Stacks;
use fdr_export::{Options, StackFormat};
use fdr_indexer::EventOrder;
use fdr_report::Diagnostics;
use fdr_report::input::{OpenOptions, Reads};
use fdr_report::paths::marks_in_words;
use fdr_report::tree::{note_all_samples, note_profile};

use crate::diagnostics::wrong_usage;
use crate::guard::Guard;
use crate::input::{CallsFlags, DemangleFlags, Of, SubjectFlags};
use crate::output::OutputFlags;
use format::{Content, Format};

/// The flags of `fdr convert`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  fdr convert app.xray -f trace_event --from 120ms --to 130ms -o trace.json"
)]
pub struct Convert {
    /// An FDR, basic-mode or YAML log, plain, gzip or zstd; - is standard input. Parquet takes several, and folders
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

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

    /// What the rows of parquet are [default: calls]
    #[arg(long, value_enum)]
    table: Option<parquet::Table>,

    #[command(flatten)]
    subject: SubjectFlags,

    /// Keep the threads apart in pprof, folded and flamegraph
    #[arg(long)]
    per_thread: bool,

    /// End deeper stacks there in pprof, folded and flamegraph [default: 4096]
    #[arg(long, value_name = "FRAMES")]
    max_depth: Option<NonZeroUsize>,

    #[command(flatten)]
    demangle: DemangleFlags,

    #[command(flatten)]
    calls: CallsFlags,
}

impl Convert {
    /// What has to be read of the log. A flag that would have no effect is wrong usage.
    fn reads(&self, content: Content) -> Result<Reads> {
        let (of, has_classes) = (self.subject.of, !self.subject.classes.is_empty());
        let message = match content {
            Content::Records if of.is_some() || has_classes || self.subject.no_inline => {
                "--of, --class and --no-inline are for formats that hold stacks, such as -f pprof"
            }
            Content::Everything if of.is_some() => {
                "this format holds calls and samples together; leave out --of"
            }
            Content::OneSubject if of == Some(Of::Calls) && has_classes => {
                "--class is for samples and allocs; --function narrows calls"
            }
            Content::Records => return Ok(Reads::Calls),
            Content::Everything => return Ok(Reads::CallsOrSamples),
            Content::OneSubject => return Ok(self.subject.stacks().reads(has_classes)),
        };
        bail!(wrong_usage(message))
    }

    /// What a profile lacks. Its formats have no place for marks.
    fn add_notes(&self, of: Subject, profile: &Profile<'_>, diagnostics: &mut Diagnostics) {
        note_profile(of, profile, &self.calls.input().cut, diagnostics);
        let marks = marks_in_words(|mark| profile.marked(mark));
        if !marks.is_empty() {
            let message = format!(
                "some calls are not whole in the log ({marks}); they count with the time that was recorded; `fdr tree` shows where"
            );
            diagnostics.note(profile.logs().logs()[0].name(), &message);
        }
    }

    /// For a raw log that got a name which promises something else.
    fn note_if_misnamed(&self, diagnostics: &mut Diagnostics) {
        const OTHERS: [&str; 7] = ["json", "jsonl", "csv", "yaml", "html", "gz", "zst"];
        if let Some(path) = self.output.path()
            && let Some(end) = path.extension()
            && OTHERS.iter().any(|other| end.eq_ignore_ascii_case(other))
        {
            let message = "despite its name this is a binary basic-mode log, the default; -f chooses another format";
            diagnostics.note(&path.to_string_lossy(), message);
        }
    }

    /// Refuses what only other formats take.
    fn check_flags(&self, content: Content) -> Result<()> {
        if let Some(second) = self.logs.get(1) {
            bail!(wrong_usage(format_args!(
                "unexpected argument '{}'; only -f parquet takes several logs",
                second.display()
            )));
        } else if self.table.is_some() {
            bail!(wrong_usage("--table is for -f parquet"));
        } else if content != Content::OneSubject && (self.per_thread || self.max_depth.is_some()) {
            let message = "--per-thread and --max-depth are for -f pprof, folded and flamegraph";
            bail!(wrong_usage(message));
        }
        Ok(())
    }

    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let by_extension = || Format::of_file(self.output.path()?);
        let chosen = self.format.or_else(by_extension).unwrap_or(Format::Raw);
        let Some((format, binary_name)) = chosen.exported() else {
            return self.write_parquet(guard, diagnostics);
        };
        let content = chosen.content();
        self.check_flags(content)?;
        let mangled = self.demangle.keeps_mangled();
        let (input, stacks) = (self.calls.input(), self.subject.stacks());
        let open_options = OpenOptions {
            debug_folders: &stacks.debug_folders,
            mangled,
            reads: self.reads(content)?,
            locations: format == Stacks(StackFormat::Pprof),
            ..OpenOptions::default()
        };
        let mut output = self.output.open(guard, input.files(&self.logs))?;
        if let Some(name) = binary_name {
            output = output.binary(name)?;
        }
        let logs = input.open(&self.logs, open_options, guard, diagnostics)?;
        let log = &logs.logs()[0];

        let mut options = Options::default();
        options.symbolize = self.symbolize;
        options.stacks = stacks.options(&input);
        (options.stacks.mangled, options.stacks.per_thread) = (mangled, self.per_thread);
        options.max_depth = self.max_depth;
        if let Stacks(format) = format {
            let of = stacks.choose(&logs, !stacks.classes.is_empty());
            options.of = of;
            let profile = format
                .profile(&logs, &options)
                .with_context(|| log.name().to_owned())?;
            diagnostics.warn_of(&logs);
            self.add_notes(of, &profile, diagnostics);
            let left_out = output.write(|out| Ok(format.write(&profile, &options, out)?))?;
            diagnostics.warn(log.name(), left_out);
            return Ok(());
        }
        if content == Content::Everything {
            note_all_samples(&logs, &options.stacks, diagnostics)?;
        }
        if self.format.is_none() && format == fdr_export::Format::Raw {
            self.note_if_misnamed(diagnostics);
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
