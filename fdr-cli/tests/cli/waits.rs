//! Waits and wake-ups in the commands that list, cut and sum them.

use fdr_format::Extension;
use fdr_format::extension::{SampleKind, SideKind};
use fdr_indexer::Log;
use pretty_assertions::assert_eq;
use serde_json::json;

use crate::run::{fdr, fdr_on, items};
use crate::stack_log::{StackLog, contended, unlocked, waited};

fn folded(log: &[u8], flags: &str) -> Vec<String> {
    let text = fdr_on(log, &format!("convert -f folded {flags}")).text();
    text.lines().map(str::to_owned).collect()
}

#[test]
fn dump_and_index_show_them_with_their_losses() {
    let mut log = contended();
    log.table(Extension::Lost {
        kind: SideKind::Wait,
        overwritten: 5,
        dropped: 2,
    });
    let log = log.finish();
    let dump = fdr_on(&log, "dump").text();
    for line in [
        "<Wait: sync 'fdatasync', pid = 1, tid = 3, incarnation = 0, start tsc = 300, end tsc = 800, object = 0x0, \
         mutex = 0x0, target = '/data/12.log', unfinished = false, timed out = false, cut = false, stack = [#0+0x0, #0+0x10]",
        "<Wake: release 'pthread_mutex_unlock', pid = 1, tid = 3, incarnation = 0, wake tsc = 850, object = 0x7,",
    ] {
        assert!(dump.contains(line), "{dump}");
    }
    let copy = fdr_on(&log, "convert -f fdr").bytes();
    for log in [log, copy] {
        let index = fdr_on(&log, "index -f json").json();
        let threads = items(&index["threads"]).iter();
        let threads = Vec::from_iter(
            threads.map(|it| json!([it["tid"], it["name"], it["waits"], it["wakes"]])),
        );
        assert_eq!(
            json!(threads),
            json!([
                [2, "worker", 1, 0],
                [3, "compactor", 1, 1],
                [4, "timer", 1, 1]
            ])
        );
        assert_eq!(
            [&index["overwritten_waits"], &index["dropped_waits"]],
            [5, 2]
        );
        assert_eq!(index["warnings"][0]["kind"], "dropped");
        assert_eq!(
            fdr_on(&log, "tree --of waits -f json").json()["overwritten_waits"],
            5
        );
    }
}

#[test]
fn a_tree_sums_them_by_stack_and_ends_in_the_libc_call() {
    let log = contended().finish();
    assert_eq!(
        folded(&log, "--of waits"),
        [
            "main;handle;lookup;pthread_mutex_lock 700",
            "main;compact;fdatasync on /data/12.log 500",
            "tick;nanosleep 130"
        ]
    );
    assert_eq!(
        folded(&log, "--of waits --per-thread")[2],
        "thread_4 (timer);tick;nanosleep 130"
    );
    let tree = fdr_on(&log, "tree --of waits --bottom-up --root main -f json").json();
    assert_eq!([&tree["total"], &tree["total_wait_ns"]], [2, 1200]);
    let lock = &tree["roots"][0];
    assert_eq!(
        json!([
            lock["name"],
            lock["count"],
            lock["exclusive_wait_ns"],
            lock["children"][0]["name"]
        ]),
        json!(["pthread_mutex_lock", 1, 700, "lookup"])
    );
    let table = fdr_on(&log, "tree --of waits").text();
    assert!(table.starts_with("1.33 us in 3 waits"), "{table}");
}

#[test]
fn a_call_with_many_targets_is_one_leaf_and_a_log_of_waits_says_what_it_has() {
    let mut log = StackLog::new();
    for port in 0..20 {
        log.wait("serve", |wait| {
            waited(2, port * 10..port * 10 + 5, "read", 0)(wait);
            wait.target = format!("10.0.0.1:{port}").leak().as_bytes();
        });
    }
    log.wait("", waited(2, 300..301, "poll", 0));
    let log = log.finish();
    assert_eq!(folded(&log, ""), ["serve;read 100", "[cut];poll 1"]);
    for line in ["account", "tree --of samples", "phases"] {
        fdr_on(&log, line).exits(0).says("`fdr tree --of waits`");
    }
    assert_eq!(fdr_on(&log, "index").exits(0).stderr, "");
    fdr_on(&log, "convert -f csv").says("waits and wake-ups (21)");
}

#[test]
fn a_cut_keeps_a_wait_whole_and_with_its_wake_up() {
    let mut log = contended();
    // These fill blocks, so that the last wake-up is in one of its own time.
    (0..2000).for_each(|_| log.wake("tick", unlocked(4, 865, 8)));
    log.wake("compact", unlocked(3, 880, 7));
    log.wake("compact", unlocked(3, 990, 7));
    let log = log.finish();
    let kept = |flags: &str| {
        let copy = fdr_on(&log, &format!("convert -f fdr {flags}")).bytes();
        assert_eq!(
            folded(&copy, "--of waits"),
            folded(&log, &format!("--of waits {flags}"))
        );
        let copy = Log::from_bytes("copy", copy).unwrap();
        let waits = Vec::from_iter(copy.waits().map(|it| (it.start_tick, it.end_tick)));
        (waits, Vec::from_iter(copy.wakes().map(|it| it.tick)))
    };
    for flags in [
        "--thread 2",
        "--to 150ns",
        "--function handle",
        "--thread 2 --from 1ns",
    ] {
        assert_eq!(kept(flags), (vec![(200, 900)], vec![850, 880]), "{flags}");
    }
    assert_eq!(kept("--from 850ns"), (vec![(870, 1000)], vec![990]));
    assert_eq!(kept("--function reply"), (vec![], vec![]));
}

#[test]
fn overlapping_snapshots_count_each_wait_once_and_in_its_last_form() {
    let folder = tempfile::tempdir().unwrap();
    // Each wait is its start, its end and whether it is unfinished.
    let snapshot = |name: &str, waits: &[(u64, u64, bool)]| {
        let mut log = StackLog::new();
        let tick = waits[waits.len() - 1].1;
        log.table(Extension::LogStart {
            tick,
            unix_nanoseconds: tick,
            reason: b"asked",
        });
        for &(start, end, unfinished) in waits {
            log.wait("main", |wait| {
                waited(2, start..end, "read", 0)(wait);
                wait.unfinished = unfinished;
            });
        }
        let path = folder.path().join(name);
        std::fs::write(&path, log.finish()).unwrap();
        path.display().to_string()
    };
    let first = snapshot("a", &[(10, 11, false), (20, 22, false), (100, 150, true)]);
    let second = snapshot("b", &[(20, 22, false), (100, 300, true)]);
    let third = snapshot("c", &[(100, 500, false), (600, 608, false)]);
    let sum = |logs: &[&str]| {
        let tree = fdr(&format!("tree --of waits -f json {}", logs.join(" "))).json();
        [&tree["total"], &tree["total_wait_ns"]].map(|it| it.as_u64().unwrap())
    };
    assert_eq!(sum(&[&first, &second]), [3, 203]);
    assert_eq!(sum(&[&first, &third]), [4, 411]);
    assert_eq!(sum(&[&third, &first, &second]), [4, 411]);
}

#[test]
fn a_timeline_has_a_flow_from_the_waker_and_keeps_an_open_call_around_its_wait() {
    let mut log = contended();
    log.calls(5, &[(50, 1)]);
    log.wait("handle", waited(5, 60..950, "read", 0));
    let trace = fdr_on(&log.finish(), "convert -f trace_event").json();
    let elements = |category: &str, fields: &[&str]| {
        let all = items(&trace["traceEvents"]).iter();
        let chosen =
            all.filter(|it| it["cat"] == category || it["ph"] == category && it["tid"] == 5);
        json!(Vec::from_iter(chosen.map(|it| Vec::from_iter(
            fields.iter().map(|field| it.pointer(field))
        ))))
    };
    assert_eq!(
        elements(
            "wait",
            &[
                "/name",
                "/tid",
                "/ts",
                "/dur",
                "/args/target",
                "/args/stack/0"
            ]
        ),
        json!([
            ["fdatasync", 3, 0.25, 0.5, "/data/12.log", "compact"],
            ["pthread_mutex_lock", 2, 0.15, 0.7, null, "lookup"],
            ["nanosleep [unfinished]", 4, 0.82, 0.13, null, "tick"],
            ["read", 5, 0.01, 0.89, null, "handle"],
        ])
    );
    assert_eq!(
        elements(
            "wake",
            &["/tid", "/ts", "/bind_id", "/flow_out", "/flow_in"]
        ),
        json!([[3, 0.8, "0x2", true, null], [2, 0.85, "0x2", null, true]])
    );
    assert_eq!(elements("E", &["/ts"]), json!([[0.9]]));
}

#[test]
fn page_faults_have_a_tree_of_their_own() {
    let mut log = StackLog::new();
    log.add("main spin", |_| {});
    for (kind, weight, value) in [
        (SampleKind::MinorFault, 64, 500),
        (SampleKind::MajorFault, 1, 8000),
    ] {
        log.add("main touch", |it| {
            (it.kind, it.weight, it.value) = (kind, weight, value)
        });
    }
    let log = log.finish();
    assert_eq!(folded(&log, "--of faults"), ["main;touch 65"]);
    assert_eq!(folded(&log, "--of samples"), ["main;spin 1"]);
    assert_eq!(
        fdr_on(&log, "tree --of faults -f json").json()["total_fault_ns"],
        40_000
    );
    let speedscope = fdr_on(&log, "convert -f speedscope").json();
    let weights = items(&speedscope["profiles"])
        .iter()
        .map(|it| &it["weights"]);
    assert_eq!(
        json!(Vec::from_iter(weights)),
        json!([[1_000_000], [64, 1]])
    );
}

#[test]
fn the_recorders_page_faults_are_not_the_programs() {
    let mut log = StackLog::new();
    for path in [
        "main fdr_writer::unwind::frames_from core::sync::atomic::atomic_store",
        "main <fdr_ring::Ring>::add __memcpy_avx_unaligned_erms",
        "main fdr_runtime::malloc _int_malloc",
        "main copy memcpy",
    ] {
        log.add(path, |it| it.kind = SampleKind::MinorFault);
    }
    assert_eq!(
        folded(&log.finish(), "--of faults"),
        [
            "main;copy;memcpy 1",
            "main;fdr_runtime::malloc;_int_malloc 1"
        ]
    );
}

#[test]
fn an_idle_threads_old_wait_does_not_move_the_start_of_the_log() {
    let mut log = contended();
    log.wait("idle", waited(5, 1..400, "read", 0));
    let log = Log::from_bytes("log", log.finish()).unwrap();
    assert_eq!(log.clock().start_tick(), 100);
}
