//! The differences in JSON.

use fdr_analysis::diff::{Change, Measure};
use fdr_indexer::LogSet;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Report;
use super::wording::{kind_in_words, nanoseconds};
use crate::json::Streamed;

#[derive(Serialize)]
struct Document<Changes, Names> {
    before: Value,
    after: Value,
    functions: Changes,
    paths: Changes,
    regressions: Vec<Value>,
    compared: usize,
    common_ratio: Option<f64>,
    noisy: Names,
    too_few_calls: Names,
}

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        document(self).serialize(serializer)
    }
}

fn document<'a>(report: &'a Report<'_>) -> impl Serialize + use<'a> {
    let (logs, diff): (&'a LogSet, _) = (report.logs, &report.diff);
    let changes =
        move |changes: &'a [Change]| Streamed(changes.iter().map(move |one| change(logs, one)));
    let names = move |functions: &'a [u32]| {
        Streamed(functions.iter().map(move |&id| logs.symbols().name(id)))
    };
    let [before, after] = [0, 1].map(|run| {
        json!({
            "log": logs.logs()[run].name(),
            "calls": diff.runs[run].calls,
            "total_ns": logs.clock().nanoseconds(diff.runs[run].ticks),
            "outlier_ns": logs.clock().nanoseconds(diff.runs[run].outlier_ticks),
            "recorder_ns": logs.clock().nanoseconds(diff.runs[run].recorder_ticks),
        })
    });
    Document {
        before,
        after,
        functions: changes(&diff.functions),
        paths: changes(&diff.paths),
        regressions: report
            .regressions()
            .iter()
            .map(|one| change(logs, one))
            .collect(),
        compared: diff.compared,
        common_ratio: diff.common_ratio,
        noisy: names(&diff.noisy),
        too_few_calls: names(&diff.too_few_calls),
    }
}

fn change(logs: &LogSet, change: &Change) -> Value {
    let time = |ticks: f64| json!(nanoseconds(logs, ticks).round() as i64);
    let (measure, [before, after]) = match change.measure {
        Measure::SelfTime => ("self_ns", change.values.map(time)),
        Measure::TotalTime => ("total_ns", change.values.map(time)),
        Measure::CallsPerCaller => ("calls_per_caller", change.values.map(Value::from)),
        _ => ("calls", change.calls.map(Value::from)),
    };
    let path = change.callers.iter().chain([&change.function]);
    json!({
        "function": logs.symbols().name(change.function),
        "path": path.map(|&id| logs.symbols().name(id)).collect::<Vec<_>>(),
        "change": kind_in_words(change.kind).replace(' ', "_"),
        "measure": measure,
        "before": before,
        "after": after,
        "ratio_low": change.ratio[0],
        "ratio_high": change.ratio[1],
        "calls_before": change.calls[0],
        "calls_after": change.calls[1],
        "extra_ns": time(change.extra_ticks),
    })
}
