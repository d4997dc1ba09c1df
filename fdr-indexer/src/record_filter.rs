//! The settings by which the recorder left calls out of a log.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use fdr_format::Extension;

use crate::log::Log;
use crate::log_set::LogSet;

/// The `--min-duration`, `--only` and `--skip` of a recording, and the `--min-duration` of a cut. The default leaves nothing out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct RecordFilter {
    /// Most shorter calls are missing.
    pub min_duration: Duration,
    /// If there are any, functions that match none are missing.
    pub only: BTreeSet<String>,
    /// Functions that match one are missing.
    pub skip: BTreeSet<String>,
}

impl RecordFilter {
    pub(crate) fn add(&mut self, min_duration_ns: u64, only: &[u8], skip: &[u8]) {
        self.min_duration = self.min_duration.max(Duration::from_nanos(min_duration_ns));
        for (patterns, text) in [(&mut self.only, only), (&mut self.skip, skip)] {
            patterns.extend((!text.is_empty()).then(|| String::from_utf8_lossy(text).into_owned()));
        }
    }

    pub(crate) fn extensions(&self) -> impl Iterator<Item = Extension<'_>> {
        let min_duration_ns = self.min_duration.as_nanos().try_into().unwrap_or(u64::MAX);
        let only = self.only.iter().map(|it| (it.as_str(), ""));
        let skip = self.skip.iter().map(|it| ("", it.as_str()));
        let duration = (min_duration_ns > 0).then_some(("", ""));
        let patterns = duration.into_iter().chain(only).chain(skip);
        patterns.map(move |(only, skip)| Extension::RecordFilter {
            min_duration_ns,
            only: only.as_bytes(),
            skip: skip.as_bytes(),
        })
    }

    /// Whether it leaves nothing out.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The flags, with at most a few patterns.
impl fmt::Display for RecordFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_LISTED: usize = 4;
        let mut flags = Vec::new();
        if !self.min_duration.is_zero() {
            let duration = format!("{:?}", self.min_duration).replace('µ', "u");
            flags.push(format!("--min-duration {duration}"));
        }
        flags.extend(self.only.iter().map(|it| format!("--only '{it}'")));
        flags.extend(self.skip.iter().map(|it| format!("--skip '{it}'")));
        if flags.len() > MAX_LISTED {
            let more = flags.split_off(MAX_LISTED).len();
            flags.push(format!("and {more} more"));
        }
        f.write_str(&flags.join(" "))
    }
}

impl Log {
    /// Which calls the recorder was told to leave out. Their time is part of their callers' self time.
    #[doc(hidden)]
    pub fn record_filter(&self) -> &RecordFilter {
        &self.tables.filter
    }
}

impl LogSet {
    /// Whether any of the logs has a [`Log::record_filter`].
    #[doc(hidden)]
    pub fn is_filtered(&self) -> bool {
        (self.logs().iter()).any(|log| !log.record_filter().is_empty())
    }

    /// The longest of the logs' [`RecordFilter::min_duration`].
    #[doc(hidden)]
    pub fn min_duration(&self) -> Duration {
        let filters = self.logs().iter().map(Log::record_filter);
        filters.map(|it| it.min_duration).max().unwrap_or_default()
    }

    /// Whether the filters may have left out some of a function's calls and kept others. Then neither
    /// the number of its calls nor their absence tells anything.
    #[doc(hidden)]
    pub fn has_partial_counts(&self) -> bool {
        let first = self.logs()[0].record_filter();
        !first.min_duration.is_zero() || self.logs().iter().any(|log| log.record_filter() != first)
    }
}
