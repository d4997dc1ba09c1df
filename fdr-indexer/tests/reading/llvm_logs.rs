//! Logs from LLVM's runtime.

use std::collections::BTreeMap;

use fdr_indexer::WarningKind::*;
use fdr_indexer::{CallStatus, EventKind, Log};
use fdr_symbols::InstrumentationMap;
use pretty_assertions::assert_eq;

use crate::support::*;

fn read(path: &str) -> Log {
    Log::open(case(path)).unwrap()
}

#[test]
fn complete_calls_are_the_expected_ones_also_after_rewriting() {
    let mut logs = 0;
    for folder in std::fs::read_dir(case(""))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let Ok(expected) = std::fs::read(folder.join("expected.json")) else {
            continue;
        };
        let expected: BTreeMap<String, Vec<serde_json::Value>> =
            serde_json::from_slice(&expected).unwrap();
        for (name, functions) in expected {
            let number = |function: &serde_json::Value, key: &str| function[key].as_u64().unwrap();
            let expected: BTreeMap<_, _> = functions
                .iter()
                .map(|f| {
                    (
                        number(f, "id") as u32,
                        (number(f, "count"), number(f, "sum")),
                    )
                })
                .collect();
            let log = Log::open(folder.join(&name)).unwrap();
            for log in [rewritten(&log), log] {
                let mut found = BTreeMap::<u32, (u64, u64)>::new();
                for call in log.threads().iter().flat_map(|thread| thread.calls()) {
                    if let Some(ticks) = call.duration_ticks() {
                        let (count, sum) = found.entry(call.function).or_default();
                        (*count, *sum) = (*count + 1, *sum + ticks);
                    }
                }
                assert_eq!(found, expected, "{}", folder.join(&name).display());
            }
            logs += 1;
        }
    }
    assert_eq!(logs, 24);
}

#[test]
fn each_fault_gets_its_warning_and_valid_logs_get_none() {
    for (path, expected) in [
        ("call-args/basic.xray", &[][..]),
        ("clock-and-padding/log.xray", &[]),
        ("empty-custom-event/log.xray", &[]),
        ("exceptions/log.xray", &[]),
        ("nothing-recorded/fdr-preamble-only.xray", &[]),
        ("ring-wrapped/log.xray", &[]),
        ("sqlite-tail/log.xray.zst", &[]),
        ("idle-thread/log.xray", &[DuplicateBlock]),
        ("long-gap/log.xray", &[ClockWentBackwards]),
        ("oversize-event/log.xray", &[OversizeBlock]),
        ("truncated/log.xray", &[Truncated]),
        ("truncated/on-boundary.xray", &[Truncated]),
        ("typed-event/log.xray", &[ShortBlock]),
        ("typed-event/over-read.xray", &[ShortBlock]),
        ("wrong-frequency/log.xray", &[TickRate]),
    ] {
        let (by_calls, by_events) = (read(path), read(path));
        calls(&by_calls);
        by_events.events().for_each(drop);
        assert_eq!(warning_kinds(&by_calls), expected, "{path}");
        assert_eq!(by_events.warnings(), by_calls.warnings(), "{path}");
        let by_index = read(path);
        by_index.index();
        assert_eq!(by_index.warnings(), by_calls.warnings(), "{path}");
    }
}

#[test]
fn wallclocks_give_the_true_tick_rate() {
    let mut log = read("wrong-frequency/log.xray");
    // The wallclocks count microseconds over 134 ms, which is good for five digits.
    assert!(log.clock().ticks_per_second().abs_diff(2_596_114_678) < 20_000);
    log.set_tick_rate(5);
    assert_eq!(
        (log.clock().ticks_per_second(), log.warnings()),
        (5, vec![])
    );
}

#[test]
fn blocks_cut_in_mid_record_keep_what_is_whole() {
    let log = read("typed-event/over-read.xray");
    let count = |id| {
        calls(&log)
            .iter()
            .filter(|call| call.path.last() == Some(&id))
            .count()
    };
    let events = log
        .events()
        .filter(|event| matches!(event.kind, EventKind::User { .. }))
        .count();
    assert_eq!((count(2), events, count(1)), (9, 8, 18));
    // One step's entry and exit belong to different calls, with two more lost between them.
    let steps = calls(&log)
        .into_iter()
        .filter(|call| call.path.last() == Some(&1) && call.status == CallStatus::Complete);
    assert_eq!(
        steps.map(|call| call.end - call.start).collect::<Vec<_>>(),
        [1000; 17]
    );
}

#[test]
fn the_sqlite_log_has_its_blocks_and_its_slowest_requests() {
    let log = read("sqlite-tail/log.xray.zst");
    let index = log.index();
    let blocks = || index.threads.iter().flat_map(|thread| &thread.blocks);
    assert_eq!((index.threads.len(), blocks().count()), (3, 144));
    assert_eq!(
        blocks().map(|block| block.function_records).sum::<u64>(),
        1_168_846
    );

    let longest = log.threads().iter().map(|thread| {
        let requests = thread.calls().filter(|call| call.function == 1);
        let (ticks, id) = requests
            .filter_map(|call| Some((call.duration_ticks()?, call.arguments.iter().next()?)))
            .max()
            .unwrap();
        (thread.tid(), id, log.clock().nanoseconds(ticks))
    });
    assert_eq!(
        longest.collect::<Vec<_>>(),
        [
            (13291, 1499, 1_652_240),
            (13292, 1_001_362, 1_730_847),
            (13293, 2_001_225, 1_600_954)
        ]
    );
}

#[test]
fn only_a_map_from_another_build_gets_a_warning() {
    for (log, map, fits) in [
        ("sqlite-tail/log.xray.zst", "sqlite-tail/map.yaml", true),
        ("dso-ids/log.xray", "dso-ids/map.yaml", true),
        ("tail-calls/log.xray", "tail-calls/map.yaml", true),
        ("exceptions/log.xray", "fibers/map.yaml", false),
        ("tail-calls/log.xray", "exceptions/map.yaml", false),
        ("call-args/log.xray", "exceptions/map.yaml", false),
    ] {
        let (mut log, map) = (read(log), InstrumentationMap::load(case(map)).unwrap());
        log.use_map(&map, map.symbols());
        assert_eq!(warning_kinds(&log) != [MapMismatch], fits, "{}", log.name());
    }
}

#[test]
fn the_example_prints_each_threads_longest_call() {
    let run = std::process::Command::new(env!("CARGO"))
        .args(["run", "--quiet", "--example", "longest_call", "--"])
        .arg(case("flame-inclusive/log.xray"))
        // From there, the features are those with which `cargo test` has already built it.
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .output()
        .unwrap();
    let tid = read("flame-inclusive/log.xray").threads()[0].tid();
    assert_eq!(
        String::from_utf8_lossy(&run.stdout),
        format!("thread {tid}: #4 took 18500 ns\n"),
        "{run:?}"
    );
}

#[test]
fn a_log_from_aarch64_is_read_with_its_binary() {
    let [binary, by_llvm] = ["calls", "map.yaml"]
        .map(|name| InstrumentationMap::load(case("../aarch64").join(name)).unwrap());
    assert_eq!(binary.sleds(), by_llvm.sleds());
    let mut log = read("../aarch64/calls.fdr");
    log.use_map(&binary, binary.symbols());
    let request = binary.symbols().find("request").unwrap();
    let calls = log.threads()[0].calls();
    let arguments = calls
        .filter(|call| call.function == request && call.status == CallStatus::Complete)
        .map(|call| call.arguments.iter().next());
    assert!(arguments.eq((0..100).map(Some)));
    assert_eq!(warning_kinds(&log), []);
    // The emulator's timer.
    assert!(log.clock().ticks_per_second().abs_diff(62_500_000) < 100_000);
}
