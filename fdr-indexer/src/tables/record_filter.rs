//! The settings by which the recorder, or a copy, left calls out of a log.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use fdr_format::Extension;

/// The `--min-duration`, `--only` and `--skip` of a recording, and the `--min-duration` of a cut. The default
/// leaves nothing out.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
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

    /// The records of a copy's filter, after an empty one that separates them from the recorder's.
    pub(crate) fn copy_extensions(&self) -> impl Iterator<Item = Extension<'_>> {
        let empty = Extension::RecordFilter {
            min_duration_ns: 0,
            only: &[],
            skip: &[],
        };
        std::iter::once(empty).chain(self.extensions())
    }

    /// Whether a copy with this filter has all the calls of one with `other`, and may have more.
    pub(crate) fn keeps_more_than(&self, other: &Self) -> bool {
        let has_functions =
            self.only.is_empty() || !other.only.is_empty() && other.only.is_subset(&self.only);
        self != other && has_functions && self.min_duration <= other.min_duration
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
