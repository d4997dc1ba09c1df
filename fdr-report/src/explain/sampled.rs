//! What the samples and allocations inside the slow calls add to an explanation.

use std::io;

use fdr_analysis::{Evidence, Sampled, SampledExplanation};
use serde::Serialize;

use super::sink::TextSink;
use super::wording::{self, short_path};
use crate::json::rounded;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::text::{bytes, count, counted, duration};

/// Two fields of the JSON, each null if the logs have no such samples.
#[derive(Serialize)]
pub struct SampledReport {
    samples: Option<Section<CpuCause>>,
    allocations: Option<Section<AllocationCause>>,
}

#[derive(Serialize)]
struct Section<C> {
    summary: String,
    slow_calls: u64,
    uncovered_calls: u64,
    typical_calls: u64,
    slow_stacks: u64,
    typical_stacks: u64,
    causes: Vec<C>,
}

#[derive(Serialize)]
struct CpuCause {
    path: Vec<String>,
    extra_ns: i64,
    typical_ns: u64,
    stacks: u64,
}

#[derive(Serialize)]
struct AllocationCause {
    path: Vec<String>,
    extra_bytes: i64,
    typical_bytes: u64,
    extra_allocations: serde_json::Number,
    typical_allocations: serde_json::Number,
    stacks: u64,
}

fn mean(evidence: &Evidence) -> u64 {
    evidence.mean_value().round() as u64
}

impl<C> Section<C> {
    fn new(found: &Sampled, mut summary: String, causes: Vec<C>) -> Self {
        if found.uncovered_calls > 0 {
            let uncovered = counted(found.uncovered_calls, "slow call");
            summary +=
                &format!(" Left out, since the samples do not cover that time: {uncovered}.");
        }
        Self {
            summary,
            slow_calls: found.slow.calls,
            uncovered_calls: found.uncovered_calls,
            typical_calls: found.typical.calls,
            slow_stacks: found.slow.stacks,
            typical_stacks: found.typical.stacks,
            causes,
        }
    }

    fn write(&self, causes: &Table<3>, out: &mut impl TextSink) -> io::Result<()> {
        writeln!(out)?;
        out.paragraph(&self.summary, "")?;
        if !self.causes.is_empty() {
            writeln!(out)?;
        }
        out.table(causes)
    }
}

/// The finding in words. `per_call` says what some samples amount to in each of their calls.
fn summary(found: &Sampled, noun: &str, per_call: impl Fn(&Evidence) -> String) -> String {
    if found.slow.stacks == 0 {
        return format!("No {noun} in the log lies in a slow call.");
    }
    let typical = match (found.typical.calls, found.typical.stacks) {
        (0, _) => "there are too few typical calls to compare with".into(),
        (_, 0) => "none lies in a typical call".into(),
        _ => format!("a typical call has {}", per_call(&found.typical)),
    };
    let is_compared = found.typical.calls > 0;
    let finding = match found.causes.first() {
        Some(cause) => format!(
            "{} is {}, with {}.",
            if is_compared {
                "What stands out most"
            } else {
                "The largest part"
            },
            cause.path.last().map_or("", String::as_str),
            per_call(&cause.slow)
        ),
        None if is_compared => "No path stands out by more than chance.".into(),
        None => "It takes more samples to say where.".into(),
    };
    let (stacks, slow) = (counted(found.slow.stacks, noun), per_call(&found.slow));
    format!("By {stacks}, a slow call has {slow}; {typical}. {finding}")
}

impl SampledReport {
    pub fn new(found: &SampledExplanation, top: usize) -> Self {
        let extra = |slow: &Evidence, typical: &Evidence| {
            (slow.mean_value() - typical.mean_value()).round() as i64
        };
        let samples = found.cpu.as_ref().map(|found| {
            let causes = found.causes.iter().take(top).map(|cause| CpuCause {
                path: cause.path.clone(),
                extra_ns: extra(&cause.slow, &cause.typical),
                typical_ns: mean(&cause.typical),
                stacks: cause.slow.stacks,
            });
            let per_call =
                |evidence: &Evidence| format!("{} of CPU time", duration(mean(evidence)));
            Section::new(
                found,
                summary(found, "stack sample", per_call),
                causes.collect(),
            )
        });
        let allocations = found.allocations.as_ref().map(|found| {
            let causes = found.causes.iter().take(top).map(|cause| AllocationCause {
                path: cause.path.clone(),
                extra_bytes: extra(&cause.slow, &cause.typical),
                typical_bytes: mean(&cause.typical),
                extra_allocations: rounded(cause.slow.mean_count() - cause.typical.mean_count()),
                typical_allocations: rounded(cause.typical.mean_count()),
                stacks: cause.slow.stacks,
            });
            let per_call = |evidence: &Evidence| {
                let count = wording::calls(evidence.mean_count());
                format!(
                    "{} in {count} allocation{}",
                    bytes(mean(evidence)),
                    if count == "1" { "" } else { "s" }
                )
            };
            Section::new(
                found,
                summary(found, "allocation sample", per_call),
                causes.collect(),
            )
        });
        Self {
            samples,
            allocations,
        }
    }

    pub fn has_causes(&self) -> bool {
        (self.samples.as_ref()).is_some_and(|it| !it.causes.is_empty())
            || (self.allocations.as_ref()).is_some_and(|it| !it.causes.is_empty())
    }

    pub fn write_text(&self, out: &mut impl TextSink) -> io::Result<()> {
        if let Some(section) = &self.samples {
            let time = if section.typical_calls > 0 {
                "extra CPU"
            } else {
                "CPU time"
            };
            let mut table = Table::new([Right(time), Right("samples"), Left("path")]);
            for cause in &section.causes {
                table.push([
                    duration(cause.extra_ns.unsigned_abs()),
                    count(cause.stacks),
                    short_path(&cause.path),
                ]);
            }
            section.write(&table, out)?;
        }
        if let Some(section) = &self.allocations {
            let is_compared = section.typical_calls > 0;
            let sign = |is_negative| match (is_compared, is_negative) {
                (false, _) => "",
                (_, true) => "-",
                (_, false) => "+",
            };
            let mut table = Table::new([
                Right(if is_compared { "extra bytes" } else { "bytes" }),
                Right(if is_compared {
                    "extra allocations"
                } else {
                    "allocations"
                }),
                Left("path"),
            ]);
            for cause in &section.causes {
                let count = cause.extra_allocations.as_f64().unwrap_or(0.0);
                table.push([
                    format!(
                        "{}{}",
                        sign(cause.extra_bytes < 0),
                        bytes(cause.extra_bytes.unsigned_abs())
                    ),
                    format!("{}{}", sign(count < 0.0), wording::calls(count.abs())),
                    short_path(&cause.path),
                ]);
            }
            section.write(&table, out)?;
        }
        Ok(())
    }
}
