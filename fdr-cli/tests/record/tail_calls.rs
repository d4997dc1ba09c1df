//! Rules on functions that end in tail calls.

use fdr_indexer::CallStatus;

use crate::support::{CLANG, Scratch};

#[test]
#[ignore = "needs clang"]
fn a_call_with_a_rule_lasts_until_its_tail_callee_returns() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CLANG} @tail_calls.c -o program"));
    let ran = scratch.ok("fdr record --when 'handle_*>250ms' -- ./program");
    ran.says("-fno-optimize-sibling-calls");
    assert!(scratch.path("run.1.fdr").exists());
    let log = scratch.log("run.fdr");
    let calls = Vec::from_iter(log.threads().iter().flat_map(|it| it.calls()));
    assert!(calls.iter().all(|it| it.status == CallStatus::Complete));
    let name = |id| log.symbols().name(id).to_string();
    let limit = log.clock().ticks_per_second() / 4;
    let slow = calls
        .iter()
        .filter(|it| it.end_tick - it.start_tick > limit);
    let paths = slow.filter_map(|call| {
        let parent = calls.iter().find(|it| Some(it.id) == call.parent)?;
        Some(format!("{} {}", name(parent.function), name(call.function)))
    });
    let mut paths = Vec::from_iter(paths);
    paths.sort();
    let expected = [
        "handle_chain work",
        "handle_direct work",
        "handle_pointer work",
        "main handle_chain",
        "main handle_direct",
        "main handle_libc",
        "main handle_pointer",
        "main handle_untraced",
        "main work",
    ];
    assert_eq!(paths, expected);
    let chained = calls
        .iter()
        .filter(|it| name(it.function) == "handle_chain");
    assert_eq!(chained.count(), 1001);
}

#[test]
#[ignore = "needs clang"]
fn a_budget_limits_how_many_tail_calls_are_followed() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CLANG} @tail_calls.c -o program"));
    scratch.ok("fdr record --overhead 2% --keep '*' --when 'handle_*>250ms' -- ./program");
    let log = scratch.log("run.fdr");
    let calls = Vec::from_iter(log.threads().iter().flat_map(|it| it.calls()));
    let direct = calls
        .iter()
        .filter(|it| log.symbols().name(it.function) == "handle_direct");
    let followed = direct.filter(|it| !it.tail_exit).count();
    assert!((10..1001).contains(&followed), "{followed}");
}

#[test]
#[ignore = "needs clang"]
fn a_tail_callee_that_is_switched_off_in_mid_call_makes_no_hang() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CLANG} -pthread @tail_callee_off.c -o program"));
    let fdr = env!("CARGO_BIN_EXE_fdr");
    scratch.ok(&format!(
        "fdr record --when 'handle_*>50ms' -- ./program '{fdr}'"
    ));
    let ran = scratch.ok("fdr explain run.1.fdr -f json");
    let found: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let triggers = found["triggers"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(triggers.map(|it| &it["function"])),
        ["handle_stuck"]
    );
    assert!(!scratch.path("run.2.fdr").exists());
}
