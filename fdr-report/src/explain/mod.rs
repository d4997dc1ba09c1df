//! `fdr explain`: why a function's slow calls were slow.

mod off_cpu;
mod pauses;
mod prose;
mod report;
mod sampled;
mod shares;
mod spans;
mod suspects;
mod triggers;
mod words;

use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use fdr_analysis::spans::explain_span;
use fdr_analysis::{Slow, Verdict};
use fdr_indexer::{Clock, Log, LogSet, Trigger};
use fdr_units::parse_duration;
use serde::Serialize;

use crate::diagnostics::{Diagnostics, wrong_usage};
use crate::input::{
    CallsFlags, DebugFlags, Naming, Reads, TargetFlags, find_target, has_only_side_records,
    tell_missing_binaries,
};
use crate::output::{Form, FormFlag, OutputFlags};
use crate::text::count;
pub(super) use prose::Prose;
pub(super) use report::Report;
pub(super) use sampled::SampledReport;
pub(super) use spans::SpanReport;
pub(super) use triggers::{ListedTrigger, slowest_first as slowest_triggers, triggering_call};
pub(super) use words::SHORTEST_WAIT_NS;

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
    #[arg(long, value_name = "LIMIT", value_parser = parse_limit, group = "slow")]
    above: Option<Limit>,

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

#[derive(Clone, Copy)]
enum Limit {
    Duration(Duration),
    Fraction(f64),
}

fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    let Some(percent) = text.strip_prefix(['p', 'P']) else {
        return parse_duration(text)
            .map(Limit::Duration)
            .map_err(|_| "give a duration, as in 1ms, or a percentile, as in p99");
    };
    let percent = percent
        .parse()
        .ok()
        .filter(|percent: &f64| (0.0..100.0).contains(percent));
    percent
        .map(|percent| Limit::Fraction(percent / 100.0))
        .ok_or("a percentile lies from p0 to under p100, as in p99.9")
}

/// Either kind of result. Its JSON is that of the report.
#[derive(Serialize)]
#[serde(untagged)]
enum Answer<'a> {
    Calls {
        #[serde(flatten)]
        report: &'a Report<'a>,
        #[serde(skip)]
        is_explained: bool,
    },
    Span(&'a SpanReport<'a>),
}

impl Answer<'_> {
    fn write_text(&self, out: &mut impl Prose) -> io::Result<()> {
        match *self {
            Self::Calls {
                report,
                is_explained,
            } => report.write_text(is_explained, out),
            Self::Span(report) => report.write_text(out),
        }
    }
}

impl Explain {
    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        let (paths, query) = self.target.split();
        let output = self.output.open(self.calls.inputs(paths))?;
        let naming = Naming {
            reads: Reads::CallsInContext,
            ..Naming::default()
        };
        let logs = self.calls.open(paths, naming, diagnostics)?;
        match self.form.format {
            Form::Table => self.answer(&logs, query, 8, diagnostics, |report| {
                output.write(|out| Ok(report.write_text(out)?))
            }),
            Form::Json => self.answer(&logs, query, usize::MAX, diagnostics, |report| {
                output.write_json(report)
            }),
        }
    }

    /// The JSON for a log that is open and named.
    pub fn json(
        &self,
        log: &Log,
        query: Option<&str>,
        diagnostics: &mut Diagnostics,
    ) -> Result<String> {
        let logs = self.calls.narrow(log, Reads::CallsInContext, diagnostics)?;
        self.answer(&logs, query, usize::MAX, diagnostics, |report| {
            Ok(serde_json::to_string(report)?)
        })
    }

    /// The function and its slow calls. Without a `query`, they come from the triggers, which are returned too.
    fn choose(&self, logs: &LogSet, query: Option<&str>) -> Result<(u32, Slow, Vec<Trigger>)> {
        let (log_name, slow) = (logs.logs()[0].name(), self.slow(logs.clock()));
        if let Some(query) = query {
            return Ok((find_target(logs, query)?, slow, Vec::new()));
        } else if has_only_side_records(logs) {
            bail!("{log_name}: there is no call to explain");
        }
        let triggers = slowest_triggers(logs);
        let Some(slowest) = triggers.first() else {
            let why = if logs.logs().len() > 1 {
                "or give just one snapshot".into()
            } else {
                format!("no rule of `fdr record --when` triggered {log_name}")
            };
            bail!(wrong_usage(format_args!(
                "name the function to explain after the log ({why}); `fdr slowest LOG` shows the slow ones"
            )));
        };
        let slow = match slow {
            Slow::Outliers if !self.polls => triggering_call(slowest),
            chosen => chosen,
        };
        Ok((slowest.function, slow, triggers))
    }

    fn note_what_is_missing(&self, logs: &LogSet, diagnostics: &mut Diagnostics) {
        for log in logs.logs() {
            let losses = log.losses();
            if losses.overwritten_phases > 0 {
                let message = format!(
                    "newer phases replaced {} in the ring, so earlier calls may overlap pauses that are not counted",
                    count(losses.overwritten_phases)
                );
                diagnostics.note(log.name(), &message);
            }
        }
        if self.calls.drops_short_calls() {
            let message = "--min-duration drops typical calls and their callees too; \
                           --above chooses the slow calls and keeps those";
            diagnostics.note(logs.logs()[0].name(), message);
        }
    }

    /// Gives `present` the answer.
    fn answer<T>(
        &self,
        logs: &LogSet,
        query: Option<&str>,
        default_top: usize,
        diagnostics: &mut Diagnostics,
        present: impl FnOnce(&Answer<'_>) -> Result<T>,
    ) -> Result<T> {
        let log_name = logs.logs()[0].name();
        let (function, slow, triggers) = self.choose(logs, query)?;
        let top = self.top.map_or(default_top, NonZeroUsize::get);
        let triggers = triggers
            .iter()
            .map(|trigger| ListedTrigger::new(logs, trigger))
            .collect();
        if !self.polls
            && let Some(explanation) = explain_span(logs, function, slow)?
        {
            diagnostics.warn_of(logs);
            diagnostics.note_hidden_functions(logs, Some(function));
            let Some(report) = SpanReport::new(logs, &explanation, triggers, top, diagnostics)
            else {
                bail!(
                    "{log_name}: no span of {} is the chosen one; `fdr slowest` lists them",
                    logs.symbols().name(function)
                );
            };
            return present(&Answer::Span(&report));
        }
        let logs = &*logs.with_whole_calls_of(function)?;
        let explanation = fdr_analysis::explain(logs, function, slow)?;
        let lookup = self.debug.lookup(&self.calls);
        let sampled = fdr_analysis::explain_samples(logs, function, slow, &lookup)?;
        tell_missing_binaries(&sampled.missing, log_name, diagnostics);
        diagnostics.warn_of(logs);
        diagnostics.note_hidden_functions(logs, Some(function));
        self.note_what_is_missing(logs, diagnostics);
        if explanation.threshold_ticks.is_none() && explanation.slow_calls == 0 {
            bail!(
                "{log_name}: no complete call of {}{} is the chosen one; `fdr slowest` lists them",
                logs.symbols().name(function),
                words::within(&self.calls.cut_flags())
            );
        }

        let report = Report::new(
            logs,
            function,
            &explanation,
            sampled.cpu.as_ref(),
            triggers,
            top,
            diagnostics,
        )
        .within(&self.calls.cut_flags())
        .with_samples(SampledReport::new(&sampled, top));
        present(&Answer::Calls {
            report: &report,
            is_explained: explanation.verdict == Verdict::Explained,
        })
    }

    fn slow(&self, clock: &Clock) -> Slow {
        let ticks =
            |time: Duration| clock.ticks(u64::try_from(time.as_nanos()).unwrap_or(u64::MAX));
        match (self.above, self.call, self.arg, self.at) {
            (Some(Limit::Duration(time)), ..) => Slow::AboveTicks(ticks(time)),
            (Some(Limit::Fraction(fraction)), ..) => Slow::AbovePercentile(fraction),
            (_, Some(rank), ..) => Slow::Ranked(rank.get()),
            (_, _, Some(value), _) => Slow::WithArgument(value),
            (.., Some(time)) => Slow::At {
                tick: clock.start_tick().saturating_add(ticks(time)),
                tid: None,
            },
            _ => Slow::Outliers,
        }
    }
}
