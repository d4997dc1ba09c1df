//! The report as JSON. Rows are converted one at a time, as they are written.

use std::borrow::Cow;

use fdr_analysis::Statistics;
use fdr_analysis::account::{Incomplete, Row};
use serde::{Serialize, Serializer};

use super::Report;
use crate::json::is_false;

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Document {
            functions: self,
            incomplete: self.incomplete,
        }
        .serialize(serializer)
    }
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(serialize_with = "functions")]
    functions: &'a Report<'a>,
    #[serde(with = "ByStatus")]
    incomplete: Incomplete,
}

#[derive(Serialize)]
#[serde(remote = "Incomplete")]
struct ByStatus {
    unwound: u64,
    entry_lost: u64,
    unfinished: u64,
    untrusted: u64,
}

#[derive(Serialize)]
struct Function<'a> {
    id: u32,
    name: Cow<'a, str>,
    file: Option<&'a str>,
    line: Option<u32>,
    #[serde(flatten)]
    thread: Option<Thread<'a>>,
    count: u64,
    partial: bool,
    min_ns: Option<u64>,
    median_ns: Option<u64>,
    p90_ns: Option<u64>,
    p99_ns: Option<u64>,
    max_ns: Option<u64>,
    sum_ns: u128,
    self_ns: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    recorder_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recorder_self_ns: Option<u64>,
    #[serde(skip_serializing_if = "is_false")]
    includes_off: bool,
    #[serde(with = "ByStatus")]
    incomplete: Incomplete,
}

#[derive(Serialize)]
struct Thread<'a> {
    pid: u32,
    tid: u32,
    thread_name: Option<&'a str>,
}

fn functions<S: Serializer>(report: &Report<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(report.rows.iter().map(|row| function(report, row)))
}

fn function<'a>(report: &Report<'a>, row: &Row<'a>) -> Function<'a> {
    let (symbols, clock) = (report.logs.symbols(), report.logs.clock());
    let location = symbols
        .get(row.function)
        .and_then(|symbol| symbol.location());
    let time = |field: fn(Statistics) -> u64| {
        row.statistics
            .map(|statistics| clock.nanoseconds(field(statistics)))
    };
    let Statistics { count, sum, .. } = row.statistics.unwrap_or_default();
    Function {
        id: row.function,
        name: symbols.name(row.function),
        file: location.map(|location| location.file.as_str()),
        line: location
            .map(|location| location.line)
            .filter(|&line| line > 0),
        thread: row.thread.map(|thread| Thread {
            pid: thread.pid(),
            tid: thread.tid(),
            thread_name: thread.name(),
        }),
        count,
        partial: row.partial,
        min_ns: time(|statistics| statistics.min),
        median_ns: time(|statistics| statistics.median),
        p90_ns: time(|statistics| statistics.p90),
        p99_ns: time(|statistics| statistics.p99),
        max_ns: time(|statistics| statistics.max),
        sum_ns: clock.total_nanoseconds(sum),
        self_ns: clock.total_nanoseconds(row.self_ticks),
        recorder_ns: row.recorder_ticks.map(|(sum, _)| clock.nanoseconds(sum)),
        recorder_self_ns: row.recorder_ticks.map(|(_, own)| clock.nanoseconds(own)),
        includes_off: row.includes_off,
        incomplete: row.incomplete,
    }
}
