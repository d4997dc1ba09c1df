//! Runs queries on logs in memory.

use std::io::{self, Write};

use fdr_indexer::{Log, LogSet};
use fdr_report::explain::{self, Answer, Choice, TextSink};
use fdr_report::input::{Cut, Input, Reads};
use fdr_report::table::Table;
use fdr_report::{Diagnostics, Result};
use serde_json::{Value, json};

pub fn open(logs: &[&[u8]], input: &Input, reads: Reads) -> Result<LogSet> {
    let logs = logs
        .iter()
        .map(|log| Log::from_reader("log", *log).unwrap());
    input.prepare(logs.collect(), reads.into(), &mut Diagnostics::default())
}

/// An answer, and what was said beside it.
pub struct Explained(pub Answer, pub Diagnostics);

impl Explained {
    /// The outliers of `function` in a whole log.
    pub fn outliers(log: &[u8], function: &str) -> Self {
        Self::of(&[log], function, Cut::default(), Choice::Outliers)
    }

    pub fn of(logs: &[&[u8]], function: &str, cut: Cut, choice: Choice) -> Self {
        let input = Input {
            cut,
            ..Input::default()
        };
        let logs = open(logs, &input, explain::READS).unwrap();
        let query = explain::Query {
            function: Some(function.into()),
            choice,
            ..Default::default()
        };
        let mut diagnostics = Diagnostics::default();
        Self(
            query.run(&logs, &input, &mut diagnostics).unwrap(),
            diagnostics,
        )
    }

    pub fn json(&self) -> Value {
        json!(self.1.appended_to(&self.0))
    }

    pub fn text(&self) -> String {
        let mut text = Unwrapped(Vec::new());
        self.0.write_text(&mut text).unwrap();
        String::from_utf8(text.0).unwrap()
    }
}

/// Text with a line for each paragraph.
struct Unwrapped(Vec<u8>);

impl Write for Unwrapped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TextSink for Unwrapped {
    fn paragraph(&mut self, text: &str, indent: &str) -> io::Result<()> {
        writeln!(self, "{indent}{text}")
    }

    fn table<const N: usize>(&mut self, table: &Table<N>) -> io::Result<()> {
        table.write(self)
    }
}

/// The elements of a JSON array.
#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}
