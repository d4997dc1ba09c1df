//! Why a function's slow calls were slow.

mod analysis;
mod choice;
mod critical_path;
mod hang;
mod off_cpu;
mod off_functions;
mod pauses;
mod report;
mod root_cause;
mod sampled;
mod shares;
mod sink;
mod spans;
mod triggers;
mod wording;

use std::path::PathBuf;

use fdr_analysis::Slow;
use fdr_indexer::{LogSet, Trigger};

use crate::input::{Cut, Input, Reads, find_target, has_only_side_records, note_missing_binaries};
use crate::text::count;
use crate::{Diagnostics, Error, Result, Usage};
pub use analysis::Answer;
pub(crate) use analysis::{Analysis, Found};
pub use choice::Choice;
pub(crate) use hang::HangReport;
pub use sink::TextSink;
pub(crate) use triggers::{slowest_first as slowest_triggers, triggering_call};
pub(crate) use wording::MIN_WAIT_NS;

/// What the logs have to be opened for.
pub const READS: Reads = Reads::CallsInContext;

/// What to explain.
#[derive(Default)]
pub struct Query {
    /// A name or an id. By default, the function that a snapshot was taken for.
    pub function: Option<String>,
    /// Which of its calls are the slow ones.
    pub choice: Choice,
    /// Explains the slow polls of a span, not its lifetime.
    pub polls: bool,
    /// How many causes to list; all by default.
    pub top: Option<usize>,
    /// Further folders with a `.build-id` tree.
    pub debug_folders: Vec<PathBuf>,
}

impl Query {
    /// Explains the chosen calls in `logs`, which `input` has opened.
    pub fn run(
        &self,
        logs: &LogSet,
        input: &Input,
        diagnostics: &mut Diagnostics,
    ) -> Result<Answer> {
        let Some(mut hang) = self.hang(logs, input)? else {
            return self.ended_calls(logs, self.choose(logs)?, input, diagnostics);
        };
        note_missing_binaries(&hang.missing, logs.logs()[0].name(), diagnostics);
        diagnostics.warn_of(logs);
        // A script that reads every snapshot of a rule finds the usual fields.
        if let Ok((function, ..)) = self.choose(logs) {
            let chosen = (function, Slow::Outliers, Vec::new());
            hang.add_fields(
                &self
                    .ended_calls(logs, chosen, input, &mut Diagnostics::default())
                    .ok(),
            );
        }
        Ok(Answer::of_hang(hang))
    }

    fn ended_calls(
        &self,
        logs: &LogSet,
        (function, slow, triggers): (u32, Slow, Vec<Trigger>),
        input: &Input,
        diagnostics: &mut Diagnostics,
    ) -> Result<Answer> {
        let log = logs.logs()[0].name();
        let lookup = input.lookup(&self.debug_folders);
        let analysis = Analysis::of(logs, function, slow, !self.polls, &lookup)?;
        let samples = analysis.samples(&lookup)?;
        let mut missing = samples.missing.clone();
        if let Found::Calls(found) = &analysis.found {
            missing.extend(
                found
                    .missing
                    .iter()
                    .filter(|it| !samples.missing.contains(it))
                    .cloned(),
            );
        }
        note_missing_binaries(&missing, log, diagnostics);
        diagnostics.warn_of(&analysis.logs);
        diagnostics.note_hidden_functions(&analysis.logs, Some(function));
        if let Found::Calls(_) = analysis.found {
            note_what_is_missing(&analysis.logs, &input.cut, diagnostics);
        }

        let cut_flags = input.cut.as_flags();
        if let Some(answer) = analysis.answer(&samples, &triggers, self.top.unwrap_or(usize::MAX)) {
            return Ok(answer.within(&cut_flags));
        }
        let (log, function) = (log.into(), logs.symbols().name(function).into());
        Err(match analysis.found {
            Found::Calls(_) => Error::NoSuchCall {
                log,
                function,
                within: wording::within(&cut_flags),
            },
            Found::Span(_) => Error::NoSuchSpan { log, function },
        })
    }

    /// What hangs comes first, unless the query chooses among the calls that have ended.
    fn hang(&self, logs: &LogSet, input: &Input) -> Result<Option<HangReport>> {
        // A filter's edges leave calls open.
        if !matches!(self.choice, Choice::Outliers)
            || self.polls
            || !input.cut.as_flags().is_empty()
        {
            return Ok(None);
        }
        let function = self.function.as_ref().map(|it| find_target(logs, it));
        let lookup = input.lookup(&self.debug_folders);
        Ok(HangReport::of(logs, function.transpose()?, &lookup)?)
    }

    /// The function and its slow calls. If no function is named, they come from the triggers, which are returned too.
    fn choose(&self, logs: &LogSet) -> Result<(u32, Slow, Vec<Trigger>)> {
        let (log_name, slow) = (logs.logs()[0].name(), self.choice.in_ticks(logs.clock()));
        if let Some(query) = &self.function {
            return Ok((find_target(logs, query)?, slow, Vec::new()));
        } else if has_only_side_records(logs) {
            return Err(Error::NoCalls {
                log: log_name.into(),
            });
        }
        let triggers = slowest_triggers(logs);
        let Some(slowest) = triggers.first() else {
            let why = if logs.logs().len() > 1 {
                "or give just one snapshot".into()
            } else {
                format!("no rule of `fdr record --when` triggered {log_name}")
            };
            return Err(Usage::NoFunction { why }.into());
        };
        let slow = match slow {
            Slow::Outliers if !self.polls => triggering_call(slowest),
            chosen => chosen,
        };
        Ok((slowest.function, slow, triggers))
    }
}

fn note_what_is_missing(logs: &LogSet, cut: &Cut, diagnostics: &mut Diagnostics) {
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
    if cut.drops_short_calls() {
        let message = "--min-duration drops typical calls and their callees too; \
                           --above chooses the slow calls and keeps those";
        diagnostics.note(logs.logs()[0].name(), message);
    }
}
