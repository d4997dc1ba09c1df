//! Makes logs comparable that were recorded with different minimum durations.

use std::borrow::Cow;

use fdr_indexer::{Filter, LogSet};

use crate::Error;

/// The logs, each cut to the longest minimum duration among them. Otherwise the calls that one kept
/// would seem slower than all of another's.
pub(crate) fn with_same_min_duration(logs: &LogSet) -> Result<Cow<'_, LogSet>, Error> {
    let threshold = logs.min_duration();
    if (logs.logs().iter()).all(|log| log.record_filter().min_duration == threshold) {
        return Ok(Cow::Borrowed(logs));
    }
    let mut filter = Filter::default();
    filter.min_duration = Some(threshold);
    let cut = logs.logs().iter().map(|log| log.clone().cut(&filter));
    let mut cut = cut.collect::<Result<Vec<_>, _>>()?;
    Ok(Cow::Owned(LogSet::new(cut.remove(0), cut)))
}
