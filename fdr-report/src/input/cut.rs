//! The part of a log to keep.

use std::collections::BTreeSet;
use std::time::Duration;

use fdr_indexer::{Filter, Log, Thread};
use fdr_symbols::{LookupError, Symbols};

use super::contents::{has_calls, no_calls_note, other_commands};
use super::lookup::find_function;
use super::options::Reads;
use crate::{Diagnostics, Error, Result, Usage};

/// The part of a log to keep. The default keeps all.
#[derive(Clone, Default)]
pub struct Cut {
    /// The tids to keep; all if empty.
    pub threads: Vec<u32>,
    /// Where to begin, from the log's start.
    pub from: Option<Duration>,
    /// Where to end, from the log's start.
    pub to: Option<Duration>,
    /// The names or ids of the functions whose calls are kept, with all inside them; all if empty.
    pub functions: Vec<String>,
    /// Shorter calls are dropped.
    pub min_duration: Option<Duration>,
}

/// What some logs have of the threads and functions that [`Cut`] name.
#[derive(Default)]
pub(super) struct Matches {
    logs: usize,
    tids: BTreeSet<u32>,
    /// Indices into [`Cut::functions`].
    functions: BTreeSet<usize>,
    ambiguity: Option<Error>,
}

impl Cut {
    /// Whether `--min-duration` hides calls.
    pub(crate) fn drops_short_calls(&self) -> bool {
        self.min_duration.is_some_and(|least| !least.is_zero())
    }

    /// Whether the cut may leave out samples.
    pub(crate) fn narrows_samples(&self) -> bool {
        !self.threads.is_empty() || self.from.or(self.to).is_some() || !self.functions.is_empty()
    }

    /// The flags that ask for this cut, each with its value.
    pub(crate) fn as_flags(&self) -> Vec<String> {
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

    /// The chosen part of a log, with a note if it lacks the calls that the query reads.
    pub fn apply(&self, log: Log, reads: Reads, diagnostics: &mut Diagnostics) -> Result<Log> {
        Ok(self.apply_to_all(vec![log], reads, diagnostics)?.remove(0))
    }

    /// [`Self::apply`] for several logs, of which only one needs to have each thread and function.
    pub(super) fn apply_to_all(
        &self,
        logs: Vec<Log>,
        reads: Reads,
        diagnostics: &mut Diagnostics,
    ) -> Result<Vec<Log>> {
        self.check_times()?;
        let mut matches = Matches::default();
        logs.iter().for_each(|log| self.count(log, &mut matches));
        if let Some(first) = logs.first() {
            self.check(matches, first.symbols(), first.name())?;
        }
        logs.into_iter()
            .map(|log| self.cut(log, reads, diagnostics))
            .collect()
    }

    pub(super) fn check_times(&self) -> Result<()> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from > to) {
            return Err(Usage::FromAfterTo.into());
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
            Reads::CallsOrSamples => log.samples().next().is_some() || log.waits().next().is_some(),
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

    /// Notes which of the threads and functions that the cut names are in `log`.
    pub(super) fn count(&self, log: &Log, matches: &mut Matches) {
        matches.logs += 1;
        if !self.threads.is_empty() {
            matches.tids.extend(log.threads().iter().map(Thread::tid));
        }
        if self.threads.iter().any(|tid| !matches.tids.contains(tid)) {
            matches
                .tids
                .extend(log.side_threads().into_iter().map(|(_, tid, _)| tid));
        }
        for (index, query) in self.functions.iter().enumerate() {
            match log.symbols().find(query) {
                Ok(_) => _ = matches.functions.insert(index),
                Err(cause @ LookupError::Ambiguous { .. }) if matches.ambiguity.is_none() => {
                    matches.ambiguity = Some(Error::Function {
                        log: log.name().into(),
                        cause,
                    });
                }
                Err(_) => {}
            }
        }
    }

    /// Each thread and each name has to be in some log, and each name unambiguous in all.
    pub(super) fn check(&self, matches: Matches, symbols: &Symbols, name: &str) -> Result<()> {
        self.check_threads(&matches, name)?;
        matches.ambiguity.map_or(Ok(()), Err)?;
        for (index, query) in self.functions.iter().enumerate() {
            if !matches.functions.contains(&index) {
                find_function(symbols, name, query)?;
            }
        }
        Ok(())
    }

    fn check_threads(&self, matches: &Matches, name: &str) -> Result<()> {
        const LISTED: usize = 10;
        let known = &matches.tids;
        let Some(&tid) = self.threads.iter().find(|tid| !known.contains(tid)) else {
            return Ok(());
        };
        let listed: Vec<String> = known.iter().take(LISTED).map(u32::to_string).collect();
        let known = match known.len() {
            0 => "none".to_owned(),
            1..=LISTED => listed.join(", "),
            _ => format!("{} and more, which `fdr index` lists", listed.join(", ")),
        };
        Err(match matches.logs {
            1 => Error::NoThread {
                log: name.into(),
                tid,
                known,
            },
            _ => Error::NoThreadInAny { tid, known },
        })
    }
}
