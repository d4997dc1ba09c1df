//! The table of functions.

use std::cmp::Reverse;

use fdr_analysis::account::{Incomplete, Options, Row, account};
use fdr_analysis::{Distribution, Statistics, TimedCall, distributions};
use serde_json::{Value, json};

use super::draft::Draft;
use crate::Result;
use crate::call_list::ListedCall;
use crate::text::count;

const MAX_FUNCTIONS: usize = 2000;

pub struct Functions<'a> {
    /// Those with the most time, the most first.
    listed: Vec<(Row<'a>, Distribution)>,
    /// These three are of all functions, listed or not.
    count: usize,
    complete: u64,
    pub incomplete: Incomplete,
}

impl<'a> Functions<'a> {
    pub fn of(draft: &mut Draft<'a>) -> Result<Self> {
        const PART: &str = "table of functions";
        let rows = draft.attempt(PART, account(draft.logs, &Options::default()))?;
        let mut rows = rows.unwrap_or_default();
        let all = rows.len();
        let measured = rows.iter().filter_map(|row| row.statistics);
        let complete = measured.map(|statistics| statistics.count).sum();
        let incomplete = rows.iter().map(|row| row.incomplete).sum();
        rows.sort_unstable_by_key(|row| (Reverse(row.statistics.map(|all| all.sum)), row.function));
        if all > MAX_FUNCTIONS {
            rows.truncate(MAX_FUNCTIONS);
            draft.left_out.push(format!(
                "Of {} functions, the table and the search for outliers have the {} with the most time; \
                 `fdr account` lists them all.",
                count(all as u64),
                count(MAX_FUNCTIONS as u64),
            ));
        }
        let ids: Vec<_> = rows.iter().map(|row| row.function).collect();
        let found = match ids[..] {
            [] => None,
            _ => draft.attempt(PART, distributions(draft.logs, &ids))?,
        };
        Ok(Self {
            listed: rows.into_iter().zip(found.unwrap_or_default()).collect(),
            count: all,
            complete,
            incomplete,
        })
    }

    /// Each listed function's statistics and slowest call.
    pub fn slowest_calls(&self) -> impl Iterator<Item = (Statistics, &TimedCall)> {
        self.listed
            .iter()
            .filter_map(|(row, found)| row.statistics.zip(found.slowest.as_ref()))
    }

    /// The listed functions that take half of the recorded time or more, with their slowest calls, and
    /// whether their self time alone does. That time is all self time, or the log's `span_ticks` if less.
    pub fn dominant(&self, span_ticks: u64) -> impl Iterator<Item = (&TimedCall, bool)> {
        let all: u128 = self.listed.iter().map(|(row, _)| row.self_ticks).sum();
        let half = all.min(span_ticks.into()) / 2;
        self.listed
            .iter()
            .filter(move |(row, _)| row.statistics.is_some_and(|all| all.sum >= half))
            .filter_map(move |(row, found)| Some((found.slowest.as_ref()?, row.self_ticks >= half)))
    }

    pub fn to_json(&self, draft: &mut Draft<'_>) -> Value {
        let logs = draft.logs;
        let time = |ticks: u128| logs.clock().total_nanoseconds(ticks) as f64;
        let rows = self.listed.iter().map(|(row, found)| {
            let of = |ticks: fn(Statistics) -> u128| row.statistics.map(ticks).map(time);
            let counts: Vec<_> = found.histogram.iter().map(|bucket| bucket.count).collect();
            let slowest = found.slowest.as_ref();
            json!({
                "name": draft.function(row.function),
                "calls": row.statistics.map_or(0, |all| all.count),
                "partial": row.partial,
                "min": of(|all| all.min.into()),
                "median": of(|all| all.median.into()),
                "p90": of(|all| all.p90.into()),
                "p99": of(|all| all.p99.into()),
                "max": of(|all| all.max.into()),
                "sum": of(|all| all.sum),
                "self": row.statistics.map(|_| time(row.self_ticks)),
                "incomplete": row.incomplete.total(),
                "from_ns": found.histogram.first().map(|bucket| bucket.from_ns),
                "counts": counts,
                "slowest": slowest.map(|call| {
                    let mut listed = ListedCall::new(logs, call);
                    listed.args.truncate(1);
                    listed.describe()
                }),
            })
        });
        json!({ "count": self.count, "calls": self.complete, "includes_off": logs.switched_off().any(), "rows": rows.collect::<Vec<_>>() })
    }
}
