//! `fdr explain`: why a function's slow calls were slow.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use fdr_report::Diagnostics;
use fdr_report::explain::{Choice, Query, READS, TextSink};
use fdr_report::table::Table;
use fdr_report::text::Printable;
use fdr_units::parse_duration;

use crate::guard::Guard;
use crate::input::{CallsFlags, DebugFlags, TargetFlags};
use crate::output::{Form, FormFlag, OutputFlags};

const CAUSES_IN_TABLE: usize = 8;

/// The flags of `fdr explain`.
#[derive(Args)]
#[command(
    override_usage = "fdr explain [OPTIONS] <LOG>... <FUNCTION>\n       fdr explain [OPTIONS] <SNAPSHOT>"
)]
#[command(
    after_help = "FUNCTION is a name or an id. Without it, the call that a snapshot was taken for is explained.\n\n\
                  Examples:\n  fdr explain run.1.fdr\n  fdr explain app.xray handle_request --above 1ms"
)]
pub struct Explain {
    #[command(flatten)]
    target: TargetFlags,

    /// Explain the calls above a duration (1ms) or a percentile (p99) [default: the outliers]
    #[arg(long, value_name = "LIMIT", value_parser = Choice::above, group = "slow")]
    above: Option<Choice>,

    /// Explain one call: 1 is the slowest, 2 the next
    #[arg(long, value_name = "N", group = "slow")]
    call: Option<NonZeroUsize>,

    /// Explain one call: the slowest with this argument
    #[arg(long, value_name = "VALUE", group = "slow")]
    arg: Option<u64>,

    /// Explain one call: the slowest that runs at this time from the log's start
    #[arg(long, value_name = "TIME", value_parser = parse_duration, group = "slow")]
    at: Option<Duration>,

    /// Explain the slow polls of a span, not its lifetime
    #[arg(long)]
    polls: bool,

    /// List at most this many causes [default: 8 in a table, all in JSON]
    #[arg(short = 'n', long, value_name = "N")]
    top: Option<NonZeroUsize>,

    #[command(flatten)]
    form: FormFlag,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    debug: DebugFlags,

    #[command(flatten)]
    calls: CallsFlags,
}

impl Explain {
    pub fn run(&self, guard: &Guard, diagnostics: &mut Diagnostics) -> Result<()> {
        let (paths, function) = self.target.split();
        let input = self.calls.input();
        let output = self.output.open(guard, input.files(paths))?;
        let options = READS.with_debug_folders(&self.debug.folders);
        let logs = input.open(paths, options, guard, diagnostics)?;
        let default_top = matches!(self.form.format, Form::Table).then_some(CAUSES_IN_TABLE);
        let query = Query {
            function: function.map(String::from),
            choice: (self.above)
                .or(self.call.map(Choice::Rank))
                .or(self.arg.map(Choice::Argument))
                .or(self.at.map(Choice::At))
                .unwrap_or_default(),
            polls: self.polls,
            top: self.top.map(NonZeroUsize::get).or(default_top),
            debug_folders: self.debug.folders.clone(),
        };
        let answer = query.run(&logs, &input, diagnostics)?;
        match self.form.format {
            Form::Table => output.write(|out| Ok(answer.write_text(&mut PlainText(out))?)),
            Form::Json => output.write_json(&diagnostics.appended_to(&answer)),
        }
    }
}

/// Wraps paragraphs and aligns tables.
struct PlainText<W>(W);

impl<W: Write> Write for PlainText<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write> TextSink for PlainText<W> {
    fn paragraph(&mut self, text: &str, indent: &str) -> io::Result<()> {
        let options = textwrap::Options::new(100)
            .initial_indent(indent)
            .subsequent_indent(indent)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = Printable(text.as_bytes()).to_string();
        writeln!(self, "{}", textwrap::fill(&text, options))
    }

    fn table<const N: usize>(&mut self, table: &Table<N>) -> io::Result<()> {
        table.write(self)
    }
}
