//! The slowest calls, and a histogram of all of them.

#![allow(missing_docs, reason = "the fields are those of the JSON")]

use fdr_analysis::TimedCall;
use fdr_analysis::off_cpu::Schedule;
use fdr_indexer::Archive;
use serde::Serialize;

use crate::call_list::{ListedCall, ListedSplit};
use crate::input::find_target;
use crate::json::is_false;
use crate::{Diagnostics, Result};

/// Which calls to rank.
pub struct Query {
    /// A name or an id. Without it, all calls count.
    pub function: Option<String>,
    /// How many calls to list.
    pub top: usize,
    /// Lists the polls of spans, not their lifetimes.
    pub polls: bool,
}

/// The result. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct Report {
    pub function: Option<String>,
    pub complete: u64,
    #[serde(skip_serializing_if = "is_false")]
    pub partial: bool,
    pub incomplete: u64,
    pub calls: Vec<ListedCall>,
    pub histogram: Vec<Bucket>,
}

#[derive(Serialize)]
pub struct Bucket {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
}

impl Query {
    /// Ranks the calls of all logs of `archive` together.
    pub fn run(&self, archive: &Archive<'_>, diagnostics: &mut Diagnostics) -> Result<Report> {
        let logs = archive.outline();
        let function = self
            .function
            .as_ref()
            .map(|query| find_target(logs, query))
            .transpose()?;
        let found = fdr_analysis::slowest_in_archive(archive, function, self.top, !self.polls)?;
        let calls = list_with_splits(archive, &found.calls)?;
        diagnostics.warn_of(logs);

        let buckets = found.histogram.iter().map(|bucket| Bucket {
            from_ns: bucket.from_ns,
            to_ns: bucket.to_ns,
            count: bucket.count,
        });
        let off = logs.switched_off();
        Ok(Report {
            partial: function.map_or(off.any(), |id| off.contains(id)),
            function: function.map(|id| logs.symbols().name(id).into_owned()),
            complete: found.histogram.iter().map(|bucket| bucket.count).sum(),
            incomplete: found.incomplete,
            calls,
            histogram: buckets.collect(),
        })
    }
}

fn list_with_splits(archive: &Archive<'_>, calls: &[TimedCall]) -> Result<Vec<ListedCall>> {
    let logs = archive.outline();
    let mut listed = ListedCall::all(logs, calls);
    archive.read(|wave| -> Result<()> {
        for (index, log) in wave {
            let is_listed = calls.iter().any(|call| call.log == *index);
            let Some(Some(schedule)) =
                is_listed.then(|| Schedule::in_common_ticks(logs, *index, log))
            else {
                continue;
            };
            for (call, listed) in calls
                .iter()
                .zip(&mut listed)
                .filter(|(call, _)| call.log == *index)
            {
                listed.off_cpu = schedule
                    .split_call(call)
                    .map(|split| ListedSplit::mean(&split, logs.clock()));
            }
        }
        Ok(())
    })?;
    Ok(listed)
}
