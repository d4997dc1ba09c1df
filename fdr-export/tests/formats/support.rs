//! Converts logs, and parses the output.

use std::collections::BTreeMap;

use fdr_export::{Format, Options};
use fdr_fixtures::logs;
use fdr_indexer::{Log, Warning};
use fdr_symbols::InstrumentationMap;
use pretty_assertions::assert_eq;
use serde_json::Value;

pub fn open(bytes: &[u8]) -> Log {
    Log::from_bytes("log", bytes.to_vec()).unwrap()
}

/// A log of `testdata/cases`, with the names from the map beside it.
pub fn open_with_map(case: &str) -> Log {
    let path = logs::cases().join(case);
    let map = InstrumentationMap::load(path.with_file_name("map.yaml")).unwrap();
    let mut log = Log::open(path).unwrap();
    log.use_map(&map, map.symbols());
    log
}

pub struct Written {
    pub bytes: Vec<u8>,
    /// The log's, and then the format's.
    pub warnings: Vec<Warning>,
}

impl Written {
    /// Expects no warning.
    #[track_caller]
    pub fn strict(self) -> Self {
        assert!(self.warnings.is_empty(), "{:?}", self.warnings);
        self
    }

    /// Expects `words` in a warning.
    #[track_caller]
    pub fn warns(self, words: &str) -> Self {
        let found = self.warnings.iter().any(|it| it.message.contains(words));
        assert!(found, "no {words:?} in {:?}", self.warnings);
        self
    }

    pub fn text(self) -> String {
        String::from_utf8(self.bytes).unwrap()
    }

    pub fn json(self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap()
    }

    pub fn json_lines(self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap();
        self.text().lines().map(parse).collect()
    }

    /// The output, opened as a log.
    pub fn log(self) -> Log {
        open(&self.bytes)
    }
}

pub fn write(log: &Log, format: Format) -> Written {
    write_with(log, format, |_| {})
}

/// With the default options after `change`.
pub fn write_with(log: &Log, format: Format, change: impl FnOnce(&mut Options)) -> Written {
    let (mut options, mut bytes) = (Options::default(), Vec::new());
    change(&mut options);
    let left_out = fdr_export::write(log, format, &options, &mut bytes).unwrap();
    let mut warnings = log.warnings();
    warnings.extend(left_out);
    Written { bytes, warnings }
}

pub fn json_lines(log: &Log) -> Vec<Value> {
    write(log, Format::Jsonl).json_lines()
}

/// The nanoseconds of each complete call in a trace, by name. Expects every `B` to have its `E`.
pub fn durations(trace: &Value) -> BTreeMap<&str, Vec<u64>> {
    let mut stacks = BTreeMap::<u64, Vec<&Value>>::new();
    let mut durations = BTreeMap::<_, Vec<_>>::new();
    let time = |event: &Value| (event["ts"].as_f64().unwrap() * 1000.0).round() as u64;
    for event in trace["traceEvents"].as_array().unwrap() {
        let stack = stacks.entry(event["tid"].as_u64().unwrap()).or_default();
        if event["ph"] == "B" {
            stack.push(event);
        } else if event["ph"] == "E" {
            let begin = stack.pop().unwrap();
            assert_eq!(begin["name"], event["name"]);
            if event["args"]["status"].is_null() {
                durations
                    .entry(event["name"].as_str().unwrap())
                    .or_default()
                    .push(time(event) - time(begin));
            }
        }
    }
    assert!(stacks.values().all(Vec::is_empty));
    durations
}
