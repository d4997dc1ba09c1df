//! The overhead budget: switches short, hot functions off until recording costs no more than it may.
//!
//! The supervisor runs the governor. That has the meter read a sample of the ring, asks the
//! policy what to switch, and keeps the [`choice`] in a file. Waits, samples and context switches are
//! turned down by `sources`. None of it is on the path of an event.

pub mod choice;
mod governor;
mod meter;
mod names;
mod policy;
#[cfg(test)]
mod policy_tests;
mod sources;
mod tally;

use std::io::{self, ErrorKind};
use std::path::{self, PathBuf};
use std::time::Duration;

pub(crate) use governor::Governor;
pub(crate) use sources::sampling_rate;

use choice::Choice;
use fdr_ring::Error;
use fdr_ring::Settings;

/// A budget's settings, once they are checked.
#[derive(Clone)]
pub struct Plan {
    /// The share of the program's own time that recording may add.
    budget: f64,
    /// Where the choice is saved, and what was there at the start.
    saved: Option<(PathBuf, Choice)>,
}

impl Plan {
    /// Checks the settings, and loads the choice that they name. `None` if there is no budget.
    pub fn of(settings: &Settings) -> Result<Option<Self>, Error> {
        let refuse = |why: &str| {
            Err(Error::Io {
                action: "hold an overhead budget",
                cause: io::Error::new(ErrorKind::InvalidInput, why),
            })
        };
        let Some(percent) = settings.overhead_percent else {
            if settings.keep.is_empty() && settings.choice_file.is_none() {
                return Ok(None);
            }
            return refuse("functions to keep, or a file for the choice, are given without one");
        };
        if !Settings::OVERHEAD_PERCENTS.contains(&percent) {
            return refuse(&format!("it is {percent}%, but must be from 0.1% to 1000%"));
        }
        if settings.refuses_control {
            return refuse("it needs live control");
        }
        if settings.clock.is_some() {
            return refuse("it needs the real clock");
        }
        if !settings.min_duration.is_zero() {
            return refuse("the calls that a minimum duration drops cannot be measured");
        }
        let load = |path: &PathBuf| {
            // The program may change its directory later.
            let loaded = path::absolute(path).and_then(|path| Ok((choice::load(&path)?, path)));
            let (choice, path) = loaded.map_err(|cause| Error::File {
                action: "load the choice from",
                path: path.clone(),
                cause,
            })?;
            Ok((path, choice))
        };
        Ok(Some(Self {
            budget: percent / 100.0,
            saved: settings.choice_file.as_ref().map(load).transpose()?,
        }))
    }
}

/// The state of a budget. The shares are of the program's own time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BudgetStatus {
    /// What recording adds at present, if anything has been measured.
    pub estimate: Option<f64>,
    /// The part of it that functions with a rule or a `keep` pattern cause.
    pub kept: f64,
    /// How many functions are off for the budget.
    pub functions_off: usize,
    /// What an event is taken to cost.
    pub event_nanoseconds: f64,
    /// All but the functions. The estimate includes it.
    pub sources: SourceStatus,
}

/// What the budget has made of waits, samples and context switches. `None` stands for one that it does not govern.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SourceStatus {
    /// What they add inside the program.
    pub share: f64,
    /// What the supervisor's polling adds.
    pub supervisor: f64,
    /// Shorter waits are not recorded.
    pub min_wait: Option<Duration>,
    /// The rate of CPU samples, or 0.
    pub hz: Option<u32>,
    /// Whether context switches are recorded, or threads only polled.
    pub has_switches: Option<bool>,
    /// One in so many minor page faults is sampled.
    pub fault_period: Option<u64>,
}

impl SourceStatus {
    fn to_words(self) -> String {
        fn word(value: Option<impl ToString>) -> String {
            value.map_or("-".into(), |it| it.to_string())
        }
        let min_wait = word(self.min_wait.map(|it| it.as_nanos()));
        let (hz, switches, faults) = (
            word(self.hz),
            word(self.has_switches),
            word(self.fault_period),
        );
        format!(
            "{} {} {min_wait} {hz} {switches} {faults}",
            self.share, self.supervisor
        )
    }

    fn from_words<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<Self> {
        Some(Self {
            share: words.next()?.parse().ok()?,
            supervisor: words.next()?.parse().ok()?,
            min_wait: words.next()?.parse().ok().map(Duration::from_nanos),
            hz: words.next()?.parse().ok(),
            has_switches: words.next()?.parse().ok(),
            fault_period: words.next()?.parse().ok(),
        })
    }
}

impl BudgetStatus {
    /// A line of the supervisor's response. Older releases read it too, so its first word is fixed.
    pub(crate) fn to_line(self) -> String {
        let estimate = self.estimate.map_or("-".into(), |share| share.to_string());
        let (kept, off, cost) = (self.kept, self.functions_off, self.event_nanoseconds);
        format!(
            "standing {estimate} {kept} {off} {cost} {}\n",
            self.sources.to_words()
        )
    }

    pub(crate) fn from_response(response: &str) -> Option<Self> {
        let line = response
            .lines()
            .find_map(|it| it.strip_prefix("standing "))?;
        let mut words = line.split(' ');
        Some(Self {
            estimate: words.next()?.parse().ok(),
            kept: words.next()?.parse().ok()?,
            functions_off: words.next()?.parse().ok()?,
            event_nanoseconds: words.next()?.parse().ok()?,
            sources: SourceStatus::from_words(words).unwrap_or_default(),
        })
    }
}
