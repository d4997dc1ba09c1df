//! What is particular to samples that the supervisor takes, from the kernel's copies of stacks.

use std::collections::BTreeSet;

use fdr_indexer::{Log, Sample};

use crate::sampler::*;
use crate::support::*;

const MS: u64 = 1_000_000;

/// Innermost first.
fn names(log: &Log, sample: &Sample) -> Vec<String> {
    let name = |frame| {
        log.code_name(frame)
            .map_or("?".into(), |it| it.name.to_string())
    };
    sample.frames.iter().map(name).collect()
}

/// The stacks that hold `function`, and whether each is cut.
#[track_caller]
fn stacks_with(log: &Log, function: &str) -> Vec<(Vec<String>, bool)> {
    let all = log.samples().map(|it| (names(log, &it), it.cut));
    let found: Vec<_> = all
        .filter(|(names, _)| names.iter().any(|it| it == function))
        .collect();
    assert!(found.len() > 10, "{function}: {:?}", sampled(log));
    found
}

#[track_caller]
fn assert_whole(log: &Log, function: &str) {
    for (names, cut) in stacks_with(log, function) {
        assert!(!cut && names.last().unwrap() == "_start", "{names:?}");
    }
}

fn total(log: &Log) -> u64 {
    log.samples().map(|it| it.weight * it.value).sum()
}

#[test]
#[ignore = "needs perf_event_open"]
fn nothing_is_put_on_a_fibers_stack_or_a_signal_stack() {
    let (log, _) = record(&built("small_stacks"), "perf");
    stacks_with(&log, "on_fiber");
    // The stack that the signal interrupted is another, of which there is no copy.
    assert!(stacks_with(&log, "in_handler").iter().all(|&(_, cut)| cut));
}

#[test]
#[ignore = "needs perf_event_open, and 8 MB of locked memory or root"]
fn a_deep_stack_is_whole_or_marked_as_cut() {
    let (log, _) = record(&built("depths"), "perf");
    for function in ["under_little", "telling_time"] {
        assert_whole(&log, function);
    }
    let descents = |names: &[String]| names.iter().filter(|it| *it == "descend").count();
    assert!(
        stacks_with(&log, "under_little")
            .iter()
            .all(|(names, _)| descents(names) == 24)
    );
    for (names, cut) in stacks_with(&log, "under_much") {
        assert!(cut && names.last().unwrap() == "descend", "{names:?}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_static_executable_has_whole_stacks() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{PLAIN} -static -Wl,--no-eh-frame-hdr @sampled/depths.c -o program"
    ));
    assert_whole(&record(&scratch, "perf").0, "telling_time");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_library_that_takes_anothers_place_has_its_own_frames() {
    for build_id in ["sha1", "none"] {
        let scratch = built("plugins");
        for (name, room) in [("first", 16), ("second", 400)] {
            let flags =
                format!("-shared -fPIC -Wl,--build-id={build_id} -DNAME={name} -DROOM={room}");
            scratch.ok(&format!("{PLAIN} {flags} @sampled/plugin.c -o {name}.so"));
        }
        let (log, ran) = record(&scratch, "perf");
        assert_agree(&log, &ran, 2, 40);
        assert_whole(&log, "first");
        assert_whole(&log, "second");

        // The first one's names go with its file, but its callers stay.
        let ran = scratch.ok("fdr record --sample 1000 ./program replace");
        let (times, reported) = (sampled(&scratch.log("run.fdr")), reported(&ran));
        assert!(
            times["second"].abs_diff(reported["second"]) < 40 * MS,
            "{times:?}"
        );
        assert!(
            times["run"].abs_diff(reported.values().sum()) < 60 * MS,
            "{times:?}"
        );
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn threads_that_record_nothing_have_their_names() {
    let scratch = built("named");
    for flags in ["", "--stream"] {
        scratch.ok(&format!(
            "fdr record --size 256K --sample 1000 {flags} ./program"
        ));
        let log = scratch.log("run.fdr");
        let name = |it: Sample| log.thread_name(it.pid, it.tid, it.incarnation).unwrap();
        let names: BTreeSet<_> = log.samples().map(name).collect();
        let workers = names.iter().filter(|name| name.starts_with("worker "));
        assert_eq!(workers.count(), 100, "{names:?}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn samples_that_the_kernel_drops_are_counted() {
    let scratch = built("unattended");
    for flood in ["", "flood"] {
        let start = std::time::Instant::now();
        let ran = scratch.ok(&format!("fdr record --sample 1000 ./program {flood}"));
        let elapsed = start.elapsed().as_nanos() as u64;
        let (log, reported) = (scratch.log("run.fdr"), reported(&ran));
        let times = sampled(&log);
        let counted = times["meanwhile"] + log.losses().dropped_samples * MS;
        assert!(log.losses().dropped_samples > 200);
        // On a busy machine, dropped records of context switches count too.
        let possible = reported["meanwhile"] - 80 * MS..elapsed;
        assert!(flood == "flood" || possible.contains(&counted), "{counted}");
        assert!(
            flood == "flood" || total(&log).abs_diff(reported.values().sum()) < 80 * MS,
            "{times:?}"
        );
        assert!(
            times["afterwards"].abs_diff(reported["afterwards"]) < 40 * MS,
            "{times:?}"
        );
        assert_whole(&log, "afterwards");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn samples_that_a_rule_loses_are_counted_without_a_warning() {
    let scratch = built("unattended");
    scratch.ok("fdr record --when 'slow>60s' ./program flood");
    assert!(scratch.log("run.fdr").losses().dropped_samples > 0);
    scratch.ok("fdr index --strict run.fdr");
}

#[test]
#[ignore = "needs perf_event_open"]
fn time_in_the_kernel_counts_without_privilege() {
    let (log, ran) = record_without_privilege(&built("shares"), "--sample-source perf");
    let (times, reported) = (sampled(&log), reported(&ran));
    let time = |name| times.get(name).copied().unwrap_or(0);
    let expected: u64 = reported.values().sum();
    assert!(total(&log).abs_diff(expected) < expected / 15, "{times:?}");
    // It has its caller only where `perf_event_paranoid` is below 2.
    let in_kernel = time("reading") + time("time_in_kernel");
    assert!(
        in_kernel.abs_diff(reported["reading"]) < 200 * MS,
        "{times:?} {reported:?}"
    );
}

/// Expects the samples of the slow call on the thread that made it, and within its time.
#[track_caller]
fn assert_holds_slow_call(log: &Log) {
    let is_request = |function| log.symbols().name(function) == "request";
    let calls = log
        .threads()
        .iter()
        .flat_map(|thread| thread.calls().map(move |call| (thread, call)));
    let (thread, call) = calls
        .into_iter()
        .find(|(_, call)| is_request(call.function))
        .unwrap();
    let is_inside = |sample: &Sample| {
        (sample.pid, sample.tid, sample.incarnation)
            == (thread.pid(), thread.tid(), thread.incarnation())
            && !sample.kind.is_fault()
            && (call.start_tick..call.end_tick).contains(&sample.tick)
    };
    let inside: u64 = log.samples().filter(is_inside).map(|it| it.weight).sum();
    assert!((85..130).contains(&inside), "{inside}");
}

const HOOKS: &str = "-finstrument-functions -finstrument-functions-exclude-file-list=common.h";

fn slow_call() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{PLAIN} {HOOKS} @sampled/slow_call.c -o program"));
    scratch
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_snapshot_by_rule_holds_the_samples_of_its_call() {
    let scratch = slow_call();
    scratch.ok("fdr record --sample 1000 --when 'request>10ms' ./program");
    let [snapshot, last] = ["run.1.fdr", "run.fdr"].map(|name| scratch.log(name));
    assert_holds_slow_call(&snapshot);
    assert_eq!(sampled(&snapshot)["request"], sampled(&last)["request"]);
    assert_holds_slow_call(&record_without_privilege(&scratch, "--sample-source perf").0);
}

#[test]
#[ignore = "needs perf_event_open, and root"]
fn a_program_in_other_namespaces_has_its_samples_with_its_calls() {
    let scratch = slow_call();
    let inside = "mkdir own && mount -t tmpfs none own && cp program own && exec own/program";
    scratch.ok(&format!(
        "fdr record --sample 1000 unshare --pid --fork --mount sh -c '{inside}'"
    ));
    let log = scratch.log("run.fdr");
    assert_holds_slow_call(&log);
    assert!(
        log.samples()
            .filter(|it| !it.cut && it.frames.iter().count() > 4)
            .count()
            > 80
    );
}

#[test]
#[ignore = "needs clang-22 and perf_event_open"]
fn the_way_from_a_sled_to_the_recorder_cuts_no_stack() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{CLANG} -fno-xray-link-deps @sampled/sleds.c -o program"
    ));
    scratch.ok("fdr record --size 1M --sample 4000 ./program");
    let log = scratch.log("run.fdr");
    let in_no_file = |sample: &Sample| sample.frames.iter().any(|frame| frame.module() == 0);
    assert_eq!(log.samples().filter(in_no_file).count(), 0);
    // The recorder's slow path runs on a stack of its own.
    let is_aside = |it: &Sample| {
        names(&log, it)
            .iter()
            .any(|name| name.contains("on_side_stack"))
    };
    let cut = log.samples().filter(|it| it.cut && !is_aside(it));
    assert!(cut.count() < log.samples().count() / 20);
}
