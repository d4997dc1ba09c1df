//! Planted incidents, each among innocent threads: `explain` has to name the planted cause, and none of them.
//!
//! `INCIDENT=text` runs only the cases with that in their names, and `--nocapture` shows the summaries. The folder of a case
//! that fails is kept.

mod cases;
mod recording;
#[path = "../../../../testdata/programs/incidents/threads.rs"]
mod threads;

use std::sync::Mutex;
use std::{env, mem, panic, thread};

use serde_json::Value;

use crate::support::Scratch;
use cases::{CASES, Case, Program, Shape};
use recording::{LIMIT, Setting};

/// Most culprits sleep, so this many cases run at once.
const AT_ONCE: usize = 4;

fn has_word(text: &str, word: &str) -> bool {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(is_in_word) && !text[at + word.len()..].starts_with(is_in_word)
    })
}

/// Whether an explanation or a group names a cause as in [`Case::says`], and no innocent.
fn blames(explained: &Value, says: &str) -> bool {
    let summary = explained["summary"].as_str().unwrap();
    let has_any = |words: &str| words.split('|').any(|word| has_word(summary, word));
    says.split(", ").all(has_any) && !summary.contains("innocent")
}

fn check(case: &Case, setting: &Setting, scratch: &Scratch) {
    let snapshot = recording::record(case, setting, scratch);
    let (arguments, causes) = match case.shape {
        Shape::Groups(causes) => (format!("run.fdr handle --above {LIMIT:?}"), causes),
        _ => (snapshot.clone(), &[case.says][..]),
    };
    let json = scratch.ok(&format!("fdr explain {arguments} -f json"));
    let explained: Value = serde_json::from_str(&json.stdout).unwrap();
    // Calls that share one cause are not listed as a group.
    let groups = match explained["groups"].as_array() {
        Some(groups) if !groups.is_empty() => groups.clone(),
        _ => vec![explained],
    };
    let summaries: Vec<_> = groups.iter().map(|it| it["summary"].to_string()).collect();
    println!("{}: {}", case.name, summaries.join("\n  "));
    assert_eq!(groups.len(), causes.len());
    let log = scratch.log(&snapshot);
    let mut syncs = log.waits().filter(|wait| wait.call == b"fdatasync");
    assert!(syncs.all(|wait| wait.target.ends_with(b"/000012.log")));
    for cause in causes {
        let is_named = groups.iter().any(|group| blames(group, cause));
        assert!(is_named, "{} has to name only {cause}", case.name);
    }
}

/// Checks the chosen cases of one program, and then fails for all that did.
fn check_all(program: Program, allows_perf: bool, is_chosen: impl Fn(&Case) -> bool) {
    recording::be_the_program_if_asked();
    let (built, test) = (recording::build(program), thread::current());
    let deny = format!("'{}' deny", built.path("app").display());
    let setting = Setting {
        built: &built,
        test: test.name().unwrap(),
        prefix: if allows_perf { "" } else { &deny },
    };
    let mut cases: Vec<_> = CASES.iter().collect();
    cases.retain(|case| case.program == program && is_chosen(case));
    assert!(!cases.is_empty());
    cases.retain(|case| {
        case.name
            .contains(&env::var("INCIDENT").unwrap_or_default())
    });
    // Cases about the CPU would be each other's causes.
    let at_once = if cases.iter().any(|case| case.needs_perf) {
        1
    } else {
        AT_ONCE
    };

    let (cases, failures) = (Mutex::new(cases), Mutex::new(Vec::new()));
    let next = || cases.lock().unwrap().pop();
    let work = || {
        while let Some(case) = next() {
            let scratch = Scratch::new();
            if panic::catch_unwind(|| check(case, &setting, &scratch)).is_err() {
                let failure = format!("{} in {}", case.name, scratch.path("").display());
                failures.lock().unwrap().push(failure);
                mem::forget(scratch);
            }
        }
    };
    thread::scope(|scope| (0..at_once).for_each(|_| drop(scope.spawn(work))));
    let failures = failures.into_inner().unwrap();
    if !failures.is_empty() {
        mem::forget(built);
        panic!("failed:\n{}", failures.join("\n"));
    }
}

#[test]
fn in_c() {
    check_all(Program::C, true, |case| !case.needs_perf);
}

#[test]
fn in_c_where_perf_is_forbidden() {
    let again = [
        "holder_computes",
        "untraced_holder_syncs",
        "chain_of_three",
        "hand_over",
        "pool",
        "tcp",
        "child",
        "deadlock",
    ];
    check_all(Program::C, false, |case| again.contains(&case.name));
}

#[test]
#[ignore = "needs perf_event_open"]
fn on_the_cpu() {
    check_all(Program::C, true, |case| {
        case.needs_perf && case.shape != Shape::Quota
    });
}

#[test]
#[ignore = "needs perf_event_open and root"]
fn under_a_quota() {
    check_all(Program::C, true, |case| case.shape == Shape::Quota);
}

#[test]
#[ignore = "needs clang-22"]
fn in_cxx() {
    check_all(Program::Cxx, true, |_| true);
}

#[test]
fn in_rust_with_sleds() {
    check_all(Program::Rust, true, |_| true);
}

#[test]
fn in_rust_with_trace() {
    check_all(Program::Traced, true, |_| true);
}

#[test]
fn in_rust_that_records_itself() {
    check_all(Program::Embedded, true, |_| true);
}
