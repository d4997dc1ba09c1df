//! Builds and records the programs in `testdata/programs/hard_cases`.
//!
//! Most cases run twice: with gcc's hooks, and with clang's sleds, whose logs LLVM also verifies.

use std::collections::{BTreeMap, HashMap};

use fdr_indexer::{Log, WarningKind};

use crate::support::{CLANG, CLANG_CXX, GCC, Scratch};

#[derive(Clone, Copy, PartialEq)]
pub enum Build {
    Hooks,
    Sleds,
}

macro_rules! with_hooks_and_sleds {
    ($($test:ident,)*) => {
        mod hooks {
            $(#[test] fn $test() { super::$test(super::Build::Hooks) })*
        }
        mod sleds {
            $(#[test] #[ignore = "needs LLVM 22"] fn $test() { super::$test(super::Build::Sleds) })*
        }
    };
}
pub(crate) use with_hooks_and_sleds;

pub struct Program(pub Scratch, pub Build);

/// A log, and the numbers that the program printed.
pub struct Run(pub Log, pub Vec<u64>);

impl Program {
    pub fn new(source: &str, build: Build) -> Self {
        let compiler = match (build, source.ends_with(".cpp")) {
            (Build::Hooks, false) => GCC.to_owned(),
            (Build::Hooks, true) => GCC.replace("gcc", "g++"),
            (Build::Sleds, false) => CLANG.to_owned(),
            (Build::Sleds, true) => CLANG_CXX.to_owned(),
        };
        let scratch = Scratch::new();
        scratch.ok(&format!(
            "{compiler} -U_FORTIFY_SOURCE @hard_cases/{source} -o program"
        ));
        Self(scratch, build)
    }

    pub fn record(&self, flags: &str, arguments: &str) -> Run {
        let Self(scratch, build) = self;
        let ran = scratch.ok(&format!(
            "fdr record -o run.fdr {flags} -- ./program {arguments}"
        ));
        if *build == Build::Sleds {
            scratch.verify_with_llvm("run.fdr");
        }
        Run(scratch.log("run.fdr"), numbers(&ran.stdout))
    }

    pub fn alone(&self, arguments: &str) -> Vec<u64> {
        numbers(&self.0.ok(&format!("./program {arguments}")).stdout)
    }
}

pub fn numbers(text: &str) -> Vec<u64> {
    Vec::from_iter(text.split_whitespace().map(|word| word.parse().unwrap()))
}

/// The number of calls for each `parent>function`, with the status after it unless they are complete.
pub fn calls(log: &Log) -> BTreeMap<String, u64> {
    let mut by_ids = HashMap::<_, u64>::new();
    for thread in log.threads() {
        // A call comes after those that it made.
        let mut callees = HashMap::<_, HashMap<_, u64>>::new();
        for call in thread.calls() {
            assert!(!call.uncertain_parent);
            for (callee, count) in callees.remove(&Some(call.id)).unwrap_or_default() {
                *by_ids.entry((Some(call.function), callee)).or_default() += count;
            }
            *callees
                .entry(call.parent)
                .or_default()
                .entry((call.function, call.status.name()))
                .or_default() += 1;
        }
        for (callee, count) in callees.into_values().flatten() {
            *by_ids.entry((None, callee)).or_default() += count;
        }
    }
    let name = |id| log.symbols().name(id).into_owned();
    let describe = |(parent, (function, status)): (Option<u32>, (u32, &str))| {
        let text = format!(
            "{}>{} {status}",
            parent.map_or(String::new(), name),
            name(function)
        );
        text.trim_end_matches(" complete").to_owned()
    };
    by_ids
        .into_iter()
        .map(|(edge, count)| (describe(edge), count))
        .collect()
}

pub fn dropped_events(log: &Log) -> u64 {
    log.events().for_each(drop);
    let warnings = log.warnings().into_iter();
    warnings
        .filter(|warning| warning.kind == WarningKind::Dropped)
        .map(|warning| warning.count)
        .sum()
}
