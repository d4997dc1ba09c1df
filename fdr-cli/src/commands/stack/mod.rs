//! `fdr stack`: calls and time by call path.

mod llvm;
mod table;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use fdr_analysis::call_tree::{CallTree, Mark, Options};
use fdr_indexer::{LogSet, Warning, WarningKind};
use fdr_report::Diagnostics;
use fdr_report::input::Reads;
use fdr_report::paths::marks_in_words;
use fdr_report::stack::Report;

use crate::diagnostics::wrong_usage;
use crate::guard::Guard;
use crate::input::CallsFlags;
use crate::output::OutputFlags;

/// The flags of `fdr stack`.
#[derive(Args)]
#[command(after_help = "Example:\n  fdr stack app.xray -m app --stack-format flame -o stacks.txt")]
pub struct Stack {
    /// FDR, basic-mode or YAML logs, plain, gzip or zstd; - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// The form of the result [default: table on a terminal, else text]
    #[arg(short, long, value_enum)]
    format: Option<Format>,

    /// Write text, in this layout
    #[arg(long, value_enum, value_name = "LAYOUT")]
    stack_format: Option<Layout>,

    #[command(flatten)]
    output: OutputFlags,

    /// Show every stack, not only the largest
    #[arg(long, alias = "all")]
    all_stacks: bool,

    /// Report on each thread by itself
    #[arg(long, conflicts_with = "aggregate_threads")]
    per_thread_stacks: bool,

    /// Merge the same stacks of different threads, as table and json do by default
    #[arg(long)]
    aggregate_threads: bool,

    /// What to rank stacks by, and the value of a flame line
    #[arg(long, value_enum, value_name = "MEASURE")]
    aggregation_type: Option<Measure>,

    /// Cut deeper stacks in text and tables
    #[arg(long, value_name = "FRAMES", default_value = "4096")]
    max_depth: NonZeroUsize,

    /// Count unwound calls in the human layout, up to their caller's exit
    #[arg(short, long)]
    deduce_sibling_calls: bool,

    /// Leave out a log that cannot be read, with a warning
    #[arg(short, long)]
    keep_going: bool,

    #[command(flatten)]
    calls: CallsFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A call tree for people
    Table,
    /// llvm-xray's layouts, in ticks
    Text,
    /// Every path, in nanoseconds
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layout {
    /// The top ten stacks that end in a leaf call
    Human,
    /// A line for each stack, for flame graph tools
    Flame,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    /// Time; in a flame line, self time
    Time,
    /// The number of calls
    Count,
}

/// What every layout prints from.
struct View<'a> {
    flags: &'a Stack,
    logs: &'a LogSet,
    tree: &'a CallTree<'a>,
}

impl Stack {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let input = self.calls.input();
        let output = self.output.open(guard, input.files(&self.logs))?;
        let format = match (self.format, self.stack_format) {
            (Some(Format::Table | Format::Json), Some(_)) => {
                let message =
                    "--stack-format chooses a layout of -f text; leave out one of the two";
                bail!(wrong_usage(message));
            }
            (Some(format), _) => format,
            (None, None) if output.is_terminal() => Format::Table,
            (None, _) => Format::Text,
        };
        let logs = if self.keep_going {
            input.open_readable(&self.logs, Reads::Calls.into(), guard, diagnostics)?
        } else {
            input.open(&self.logs, Reads::Calls.into(), guard, diagnostics)?
        };
        let mut options = Options::default();
        options.per_thread =
            self.per_thread_stacks || format == Format::Text && !self.aggregate_threads;
        options.time_unwound = self.deduce_sibling_calls;
        let report = Report::of(&logs, options, diagnostics)?;

        let view = View {
            flags: self,
            logs: &logs,
            tree: &report.tree,
        };
        let is_cut = match (format, self.stack_format) {
            (Format::Json, _) => return output.write_json(&diagnostics.appended_to(&report)),
            (Format::Table, _) => output.write(|out| Ok(table::write(&view, out)?))?,
            (Format::Text, Some(Layout::Flame)) => {
                output.write(|out| Ok(llvm::write_flame(&view, out)?))?
            }
            (Format::Text, _) => output.write(|out| Ok(llvm::write_human(&view, out)?))?,
        };
        let name = logs
            .logs()
            .iter()
            .map(|log| log.name())
            .take(2)
            .collect::<Vec<_>>();
        let name = if let [only] = name[..] {
            only
        } else {
            "the logs"
        };
        if is_cut {
            let message = format!(
                "stacks of more than {} frames are cut; raise --max-depth, or use -f json",
                self.max_depth
            );
            diagnostics.warn(name, [Warning::new(WarningKind::LeftOut, None, message)]);
        }
        if format == Format::Text {
            self.note_incomplete_calls(&report.tree, name, diagnostics);
        }
        Ok(())
    }

    /// `llvm-xray`'s layouts have no place for marks.
    fn note_incomplete_calls(
        &self,
        tree: &CallTree<'_>,
        name: &str,
        diagnostics: &mut Diagnostics,
    ) {
        let marks = marks_in_words(|mark| tree.marked(mark));
        let counted = match self.stack_format {
            Some(Layout::Flame) => "they count with the time that was recorded",
            _ if self.deduce_sibling_calls => "only complete and unwound calls count",
            _ if tree.marked(Mark::Unwound) > 0 => {
                "only complete calls count, unless -d adds the unwound ones"
            }
            _ => "only complete calls count",
        };
        if !marks.is_empty() {
            diagnostics.note(
                name,
                &format!(
                    "some calls are not whole in the log ({marks}); {counted}; -f table shows where"
                ),
            );
        }
    }
}
