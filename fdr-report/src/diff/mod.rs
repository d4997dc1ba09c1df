//! `fdr diff`: what changed between two runs.

mod json;
mod table;

use std::path::Path;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use fdr_analysis::diff::{self, Change, Kind, MAX_COMPARED, MIN_CALLS, Options};
use fdr_indexer::{LogSet, Warning, WarningKind};

use crate::commands::shared::runs::RunsFlags;
use crate::diagnostics::Diagnostics;
use crate::output::ClosedPipe;
use crate::text;

/// The flags of `fdr diff`.
#[derive(Args)]
#[command(
    after_help = "Example:\n  fdr diff old.xray new.xray --map-1 old/app --map-2 new/app --fail-above 10%"
)]
pub struct Diff {
    /// The form of the result [default: flamegraph for an output named .svg, else table]
    #[arg(short, long, value_enum)]
    format: Option<Format>,

    /// Exit with status 1 if calls of some function or path surely take longer by more than this, as in 10%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
    fail_above: Option<f64>,

    /// Report no smaller change
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage, default_value = "5%")]
    min_change: f64,

    /// Discount a change that most functions share, as the doing of a busy or different machine
    #[arg(long, overrides_with = "absolute")]
    relative: bool,

    /// Compare times as they are, which is the default
    #[arg(long, overrides_with = "relative")]
    absolute: bool,

    /// The rows of each table; 0 shows all
    #[arg(short = 'p', long, value_name = "N", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    runs: RunsFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The largest changes, for people
    Table,
    /// Every change, in nanoseconds
    Json,
    /// The second run as a flame graph in SVG, coloured by the changes
    Flamegraph,
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    fdr_units::parse_percent(text)
        .map(|percent| percent / 100.0)
        .ok_or("give a percentage with its sign, as in 10%")
}

impl Diff {
    pub fn run(&self, diagnostics: &mut Diagnostics) -> Result<()> {
        let (output, logs) = self.runs.open(diagnostics)?;
        let mut options = Options::default();
        options.least_change = self
            .min_change
            .min(self.fail_above.unwrap_or(f64::INFINITY));
        options.absolute = self.absolute || !self.relative;
        let diff = diff::Diff::of(&logs, options)?;
        diagnostics.warn_of(&logs);
        diagnostics.note_hidden_functions(&logs, None);
        self.remark(&logs, &diff, diagnostics);

        let regressions = self
            .fail_above
            .map_or(Vec::new(), |limit| worst_first(diff.regressions(limit)));
        let written = match self.format() {
            Format::Table => output.write(|out| Ok(table::write(self, &logs, &diff, out)?)),
            Format::Flamegraph => output
                .write(|out| Ok(fdr_export::write_flamegraph_diff(&logs, &diff, out)?))
                .map(|left_out| diagnostics.warn(logs.logs()[1].name(), left_out)),
            Format::Json => {
                output.write_json(&json::report(&logs, &diff, &regressions, diagnostics))
            }
        };
        // A reader that has seen enough does not open the gate.
        if written
            .as_ref()
            .map_or_else(|error| error.is::<ClosedPipe>(), |()| true)
        {
            self.gate(&logs, &diff, &regressions)?;
        }
        written
    }

    fn format(&self) -> Format {
        let extension = self.runs.output.path().and_then(Path::extension);
        let is_svg = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
        self.format.unwrap_or(if is_svg {
            Format::Flamegraph
        } else {
            Format::Table
        })
    }

    fn gate(&self, logs: &LogSet, diff: &diff::Diff, regressions: &[&Change]) -> Result<()> {
        const NAMED: usize = 3;
        let Some(limit) = self.fail_above else {
            return Ok(());
        };
        if diff.compared == 0 {
            bail!(
                "--fail-above has nothing to judge: no function has {MIN_CALLS} complete calls in both runs"
            );
        }
        let named = regressions.iter().take(NAMED).map(|change| {
            format!(
                "{} {} (at least {})",
                subject(logs, change),
                percent(change.values[1] / change.values[0]),
                percent(change.ratio[0])
            )
        });
        let mut named: Vec<_> = named.collect();
        if regressions.len() > NAMED {
            named.push(format!("and {} more", regressions.len() - NAMED));
        }
        if !named.is_empty() {
            let limit = (limit * 1e6).round() / 1e4;
            bail!("calls take more than {limit}% longer: {}", named.join(", "));
        }
        Ok(())
    }

    fn remark(&self, logs: &LogSet, diff: &diff::Diff, diagnostics: &mut Diagnostics) {
        let [before, after] = [0, 1].map(|run| &logs.logs()[run]);
        let both = format!("{} and {}", before.name(), after.name());
        match (before.symbols().is_empty(), after.symbols().is_empty()) {
            (true, true) => diagnostics.note(
                &both,
                "functions have no names, so they are matched by id, which is right only for the same build; give -m, or --map-1 and --map-2",
            ),
            (false, false) => {}
            (is_first, _) => {
                let (log, flag) = if is_first { (before, "--map-1") } else { (after, "--map-2") };
                let message = format!("only this log has no names, so functions are matched by id, which is right only for the same build; give {flag}");
                diagnostics.note(log.name(), &message);
            }
        }
        if diff.left_out > 0 {
            let message = format!(
                "only the {} functions and paths that take the most time are compared; narrow the logs with --function",
                text::count(MAX_COMPARED as u64)
            );
            diagnostics.warn(&both, [Warning::new(WarningKind::LeftOut, None, message)]);
        }
        let is_beyond = |ratio: &f64| self.fail_above.is_some_and(|limit| *ratio > 1.0 + limit);
        if let Some(ratio) = diff.common_ratio.filter(is_beyond) {
            let message = format!(
                "most functions moved by {} together, which --relative takes for the machine's doing",
                percent(ratio)
            );
            diagnostics.warn(&both, [Warning::new(WarningKind::LeftOut, None, message)]);
        }
    }
}

/// A cause grows by more than the callers above it. A path is left out if its function is there.
fn worst_first<'a>(regressions: impl Iterator<Item = &'a Change>) -> Vec<&'a Change> {
    let mut functions = std::collections::HashSet::new();
    let is_news = |change: &&Change| match change.callers.is_empty() {
        true => functions.insert(change.function),
        false => !functions.contains(&change.function),
    };
    let mut regressions: Vec<_> = regressions.filter(is_news).collect();
    regressions.sort_by(|a, b| b.ratio[0].total_cmp(&a.ratio[0]));
    regressions
}

/// `parse`, or `… > serve > request > parse`.
fn subject(logs: &LogSet, change: &Change) -> String {
    const CALLERS: usize = 3;
    let hidden = change.callers.len().saturating_sub(CALLERS);
    let shown = change.callers[hidden..].iter().chain([&change.function]);
    let names = shown.map(|&function| logs.symbols().name(function));
    (hidden > 0)
        .then(|| "…".into())
        .into_iter()
        .chain(names)
        .collect::<Vec<_>>()
        .join(" > ")
}

/// A ratio as a change: `+52%`, `-3%`, or `x12`.
fn percent(ratio: f64) -> String {
    match ratio {
        f64::INFINITY => "x∞".to_owned(),
        10.0.. => format!("x{ratio:.0}"),
        _ => format!("{:+}%", ((ratio - 1.0) * 100.0).round() as i64),
    }
}

fn kind_in_words(kind: Kind) -> &'static str {
    match kind {
        Kind::Slower => "slower",
        Kind::Faster => "faster",
        Kind::MoreCalls => "more calls",
        Kind::FewerCalls => "fewer calls",
        Kind::New => "new",
        Kind::Gone => "gone",
        _ => "changed",
    }
}

/// Keeps the fraction, which a mean has even in ticks.
fn nanoseconds(logs: &LogSet, ticks: f64) -> f64 {
    ticks * 1e9 / logs.clock().ticks_per_second().max(1) as f64
}
