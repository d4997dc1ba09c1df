//! The slowest calls and their histogram, as JSON or as tables.

use std::io::{self, Write};

use serde::Serialize;

use crate::commands::shared::call_list::ListedCall;
use crate::diagnostics::Diagnostics;
use crate::partial::is_false;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::text::{self, Printable, count, counted};

/// The result. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct Report<'a> {
    pub function: Option<String>,
    pub complete: u64,
    #[serde(skip_serializing_if = "is_false")]
    pub partial: bool,
    pub incomplete: u64,
    pub calls: Vec<ListedCall>,
    pub histogram: Vec<Bucket>,
    pub warnings: &'a Diagnostics,
}

#[derive(Serialize)]
pub struct Bucket {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
}

impl Report<'_> {
    pub fn write_table(&self, names_logs: bool, out: &mut impl Write) -> io::Result<()> {
        let subject = self.function.as_deref().unwrap_or("All functions");
        let are_spans =
            self.function.is_some() && self.calls.iter().any(|call| call.polls.is_some());
        let noun = if are_spans {
            "closed span"
        } else {
            "complete call"
        };
        write!(
            out,
            "{}: {}",
            Printable(subject.as_bytes()),
            counted(self.complete, noun)
        )?;
        if self.incomplete > 0 {
            write!(out, ", and {} incomplete", count(self.incomplete))?;
        }
        if self.partial {
            write!(
                out,
                " (partial: calls that were switched off are missing, and may have been slower)"
            )?;
        }
        writeln!(out)?;
        if !self.calls.is_empty() {
            writeln!(out)?;
            self.write_calls(names_logs, out)?;
        }
        if !self.histogram.is_empty() {
            writeln!(out)?;
            self.write_histogram(out)?;
        }
        Ok(())
    }

    fn write_calls(&self, names_logs: bool, out: &mut impl Write) -> io::Result<()> {
        let mut table = Table::new([
            Right("#"),
            Right("duration"),
            Right("running"),
            Right("blocked"),
            Right("preempted"),
            Right("unknown"),
            Right("polls"),
            Right("start"),
            Right("tid"),
            Left("thread"),
            Right("arguments"),
            Left("function"),
            Left("log"),
            Left("note"),
        ]);
        for (index, call) in self.calls.iter().enumerate() {
            let only_if = |is_shown: bool, text: &str| {
                if is_shown {
                    text.to_owned()
                } else {
                    String::new()
                }
            };
            let [running, blocked, preempted, unknown] = match &call.off_cpu {
                Some(split) => split.parts().map(Some),
                None => [call.running_ns, None, None, None],
            }
            .map(|time| time.map(text::duration).unwrap_or_default());
            table.push([
                (index + 1).to_string(),
                text::duration(call.duration_ns),
                running,
                blocked,
                preempted,
                unknown,
                call.polls.map(count).unwrap_or_default(),
                call.start(),
                call.tid.to_string(),
                call.thread_name.clone().unwrap_or_default(),
                call.arguments(),
                only_if(self.function.is_none(), &call.function),
                only_if(names_logs, &call.log),
                only_if(call.cut_short, "its first records are gone"),
            ]);
        }
        table.write(out)
    }

    /// The bars grow with the logarithm, since the few slow calls are the point.
    fn write_histogram(&self, out: &mut impl Write) -> io::Result<()> {
        const WIDEST: f64 = 40.0;
        let size = |count: u64| (count as f64).ln_1p();
        let largest = self
            .histogram
            .iter()
            .map(|bucket| size(bucket.count))
            .fold(0.0, f64::max);
        let mut table = Table::new([Right("at least"), Right("calls"), Left("(log scale)")]);
        for bucket in &self.histogram {
            let bar = "#".repeat((size(bucket.count) / largest * WIDEST).ceil() as usize);
            table.push([text::duration(bucket.from_ns), count(bucket.count), bar]);
        }
        table.write(out)
    }
}
