//! The flags that narrow a log.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use clap::error::ErrorKind;
use fdr_indexer::{Filter, Log, Thread};

use super::contents::no_calls_note;
use super::{Reads, find_function, has_calls, other_commands};
use crate::diagnostics::Diagnostics;

/// The flags that narrow a log.
#[derive(Args)]
#[command(next_help_heading = "Part of the log")]
pub struct CutFlags {
    /// Keep only this thread; repeat it, or give a list, for several
    #[arg(long = "thread", value_name = "TID", value_delimiter = ',')]
    threads: Vec<u32>,

    /// Begin this long after the log's start, as in 120ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,

    /// End this long after the log's start
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,

    /// Keep only this function's calls, with all calls and samples inside them; repeat it for several
    #[arg(long = "function", value_name = "FUNCTION")]
    functions: Vec<String>,

    /// Drop shorter calls; their time becomes their callers' self time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    min_duration: Option<Duration>,
}

impl CutFlags {
    /// Whether `--min-duration` hides calls.
    pub fn drops_short_calls(&self) -> bool {
        self.min_duration.is_some_and(|least| !least.is_zero())
    }

    /// Whether the flags may leave out samples.
    pub fn narrows_samples(&self) -> bool {
        !self.threads.is_empty() || self.from.or(self.to).is_some() || !self.functions.is_empty()
    }

    /// The flags that are given, each with its value.
    pub fn as_typed(&self) -> Vec<String> {
        let threads = self.threads.iter().map(|tid| format!("--thread {tid}"));
        let functions = self
            .functions
            .iter()
            .map(|name| format!("--function {name}"));
        let times = [
            ("from", self.from),
            ("to", self.to),
            ("min-duration", self.min_duration),
        ];
        let times = times.into_iter().filter_map(|(flag, time)| {
            Some(format!("--{flag} {}", humantime::format_duration(time?)))
        });
        threads.chain(functions).chain(times).collect()
    }

    /// The chosen part of each log, with a note if it lacks the calls that the command reads.
    pub fn apply(
        &self,
        logs: Vec<Log>,
        reads: Reads,
        diagnostics: &mut Diagnostics,
    ) -> Result<Vec<Log>> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from > to) {
            let message = "--from is later than --to; both count from the log's start\n";
            bail!(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        }
        self.check_threads(&logs)?;
        self.check_functions(&logs)?;
        logs.into_iter()
            .map(|log| self.cut(log, reads, diagnostics))
            .collect()
    }

    fn cut(&self, log: Log, reads: Reads, diagnostics: &mut Diagnostics) -> Result<Log> {
        let mut filter = Filter::default();
        (filter.threads, filter.from, filter.to) = (self.threads.clone(), self.from, self.to);
        // No function has the last id, so a log that lacks the name keeps none of its calls for it.
        filter.functions = self
            .functions
            .iter()
            .map(|query| log.symbols().find(query).unwrap_or(u32::MAX))
            .collect();
        filter.min_duration = self.min_duration;
        filter.only_calls = reads == Reads::CallsInContext;
        let whole_note = no_calls_note(&log);
        let log = log.cut(&filter)?;
        let is_served = match reads {
            Reads::SideRecords => true,
            Reads::CallsOrSamples => log.samples().next().is_some(),
            Reads::Calls | Reads::CallsInContext => false,
        };
        if !is_served && !has_calls(&log) {
            let message = whole_note.unwrap_or_else(|| {
                format!(
                    "no calls lie within --thread, --from, --to, --function and --min-duration; \
                     `fdr index` shows each thread's time span{}",
                    other_commands(&log)
                )
            });
            diagnostics.note(log.name(), &message);
        }
        Ok(log)
    }

    /// Each name has to be in some log, and unambiguous in all.
    fn check_functions(&self, logs: &[Log]) -> Result<()> {
        for query in &self.functions {
            let is_somewhere = logs.iter().any(|log| log.symbols().find(query).is_ok());
            for log in logs {
                let is_ambiguous = matches!(
                    log.symbols().find(query),
                    Err(fdr_symbols::LookupError::Ambiguous { .. })
                );
                if is_ambiguous || !is_somewhere {
                    find_function(log.symbols(), log.name(), query)?;
                }
            }
        }
        Ok(())
    }

    fn check_threads(&self, logs: &[Log]) -> Result<()> {
        const LISTED: usize = 10;
        let mut known: Vec<u32> = logs
            .iter()
            .flat_map(Log::threads)
            .map(Thread::tid)
            .collect();
        if self.threads.iter().any(|tid| !known.contains(tid)) {
            let side = logs.iter().flat_map(Log::side_threads);
            known.extend(side.map(|(_, tid, _)| tid));
        }
        known.sort_unstable();
        known.dedup();
        let Some(missing) = self
            .threads
            .iter()
            .find(|tid| known.binary_search(tid).is_err())
        else {
            return Ok(());
        };
        let listed: Vec<String> = known.iter().take(LISTED).map(u32::to_string).collect();
        let listed = match known.len() {
            0 => "none".to_owned(),
            1..=LISTED => listed.join(", "),
            _ => format!("{} and more, which `fdr index` lists", listed.join(", ")),
        };
        match logs {
            [log] => bail!(
                "{}: there is no thread {missing}; the log has {listed}",
                log.name()
            ),
            _ => bail!("there is no thread {missing}; the logs have {listed}"),
        }
    }
}

/// Reads a time such as `120ms`.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .map_err(|_| "give a number and a unit, as in 120ms; the units are ns, us, ms, s, m and h")
}
