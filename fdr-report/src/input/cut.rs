//! The flags that narrow a log.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use fdr_indexer::{Filter, Log, Thread};
use fdr_symbols::{LookupError, Symbols};
use fdr_units::parse_duration;

use super::contents::no_calls_note;
use super::{Reads, find_function, has_calls, other_commands};
use crate::diagnostics::{Diagnostics, wrong_usage};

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

/// What some logs have of the threads and functions that [`CutFlags`] name.
#[derive(Default)]
pub(super) struct Census {
    logs: usize,
    tids: BTreeSet<u32>,
    /// Indices into the flag's values.
    functions: BTreeSet<usize>,
    ambiguity: Option<anyhow::Error>,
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
            Some(format!("--{flag} {}", fdr_units::format_duration(time?)))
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
        self.check_times()?;
        let mut census = Census::default();
        logs.iter().for_each(|log| self.count(log, &mut census));
        if let Some(first) = logs.first() {
            self.check(census, first.symbols(), first.name())?;
        }
        logs.into_iter()
            .map(|log| self.cut(log, reads, diagnostics))
            .collect()
    }

    pub(super) fn check_times(&self) -> Result<()> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from > to) {
            let message = "--from is later than --to; both count from the log's start";
            bail!(wrong_usage(message));
        }
        Ok(())
    }

    pub(super) fn filter(&self, log: &Log, reads: Reads) -> Filter {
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
        filter
    }

    fn cut(&self, log: Log, reads: Reads, diagnostics: &mut Diagnostics) -> Result<Log> {
        let filter = self.filter(&log, reads);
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

    /// Notes which of the threads and functions that the flags name are in `log`.
    pub(super) fn count(&self, log: &Log, census: &mut Census) {
        census.logs += 1;
        if !self.threads.is_empty() {
            census.tids.extend(log.threads().iter().map(Thread::tid));
        }
        if self.threads.iter().any(|tid| !census.tids.contains(tid)) {
            census
                .tids
                .extend(log.side_threads().into_iter().map(|(_, tid, _)| tid));
        }
        for (index, query) in self.functions.iter().enumerate() {
            match log.symbols().find(query) {
                Ok(_) => _ = census.functions.insert(index),
                Err(error @ LookupError::Ambiguous { .. }) if census.ambiguity.is_none() => {
                    census.ambiguity =
                        Some(anyhow::Error::new(error).context(log.name().to_owned()));
                }
                Err(_) => {}
            }
        }
    }

    /// Each thread and each name has to be in some log, and each name unambiguous in all.
    pub(super) fn check(&self, census: Census, symbols: &Symbols, name: &str) -> Result<()> {
        self.check_threads(&census, name)?;
        census.ambiguity.map_or(Ok(()), Err)?;
        for (index, query) in self.functions.iter().enumerate() {
            if !census.functions.contains(&index) {
                find_function(symbols, name, query)?;
            }
        }
        Ok(())
    }

    fn check_threads(&self, census: &Census, name: &str) -> Result<()> {
        const LISTED: usize = 10;
        let known = &census.tids;
        let Some(missing) = self.threads.iter().find(|tid| !known.contains(tid)) else {
            return Ok(());
        };
        let listed: Vec<String> = known.iter().take(LISTED).map(u32::to_string).collect();
        let listed = match known.len() {
            0 => "none".to_owned(),
            1..=LISTED => listed.join(", "),
            _ => format!("{} and more, which `fdr index` lists", listed.join(", ")),
        };
        match census.logs {
            1 => bail!("{name}: there is no thread {missing}; the log has {listed}"),
            _ => bail!("there is no thread {missing}; the logs have {listed}"),
        }
    }
}
