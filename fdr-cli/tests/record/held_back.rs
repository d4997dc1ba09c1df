//! What a rule turns on by itself, on requests that a thread, a quota or page faults hold back.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use fdr_analysis::off_cpu::{Activity, Schedule};
use fdr_indexer::{Log, SampleKind};

use crate::support::stacks::chain;
use crate::support::{Scratch, shared_flags, wait_until};

const RECORD: &str = "fdr record --size 4M --when 'handle>20ms'";

fn built(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "gcc -O1 -pthread -finstrument-functions @held_back.c {flags} -o app"
    ));
    scratch
}

/// The ticks that the last request, which is the slow one, spent on each activity. Faults have the sample tick 0.
fn activities(log: &Log) -> HashMap<Activity, u64> {
    let thread = log
        .threads()
        .iter()
        .find(|it| it.calls().next().is_some())
        .unwrap();
    let call = thread.calls().max_by_key(|it| it.elapsed_ticks()).unwrap();
    let ticks = call.start_tick..call.start_tick + call.elapsed_ticks();
    let mut sums = HashMap::new();
    for mut part in Schedule::of(log)
        .unwrap()
        .parts((thread.pid(), thread.tid()), ticks)
    {
        if let Activity::PageFaults { sample_tick, .. } = &mut part.activity {
            *sample_tick = 0;
        }
        *sums.entry(part.activity).or_default() += part.end - part.start;
    }
    sums
}

fn samples_in(log: &Log, kind: SampleKind, function: &str) -> u64 {
    let samples = log.samples().filter(|it| it.kind == kind);
    samples
        .filter(|it| chain(log, it).contains(function))
        .map(|it| it.weight)
        .sum()
}

fn assert_blames_the_hog(log: &Log) {
    let hog = log
        .samples()
        .find(|it| chain(log, it).contains("burn_cpu"))
        .unwrap();
    assert_eq!(
        log.thread_name(hog.pid, hog.tid, hog.incarnation),
        Some("hog")
    );
    let (spent, by) = (activities(log), Some((hog.pid, hog.tid)));
    assert!(
        spent[&Activity::Preempted { by }] > spent[&Activity::Running] / 4,
        "{spent:?}"
    );
    assert!(!spent.contains_key(&Activity::Unknown), "{spent:?}");
}

#[test]
#[ignore = "needs llvm-xray and perf_event_open"]
fn a_thread_without_traced_calls_is_blamed_for_the_cpu_that_it_took() {
    let scratch = built("");
    scratch.ok(&format!("{RECORD} -- ./app hog"));
    assert_blames_the_hog(&scratch.log("run.fdr"));
    scratch.verify_with_llvm("run.fdr");
}

#[test]
#[ignore = "needs perf_event_open"]
fn an_embedded_rule_follows_older_threads_and_takes_no_descriptor() {
    let scratch = built(&format!("-DEMBEDDED {}", shared_flags()));
    let ran = scratch.ok("./app hog");
    // The ring has one.
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("1\n", ""));
    assert_blames_the_hog(&scratch.log("log"));
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_later_rule_turns_on_what_it_can_and_names_the_rest() {
    let scratch = built("");
    let mut command = scratch.command("fdr record --size 4M -- ./app later");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let pid = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    scratch
        .ok(&format!("fdr ctl {pid} when 'handle>20ms'"))
        .says("no waits");
    assert!(child.wait().unwrap().success());
    assert_blames_the_hog(&scratch.log("run.fdr"));
}

#[test]
#[ignore = "needs perf_event_open, and a file system on a disk"]
fn page_faults_have_their_stacks_and_their_time() {
    let scratch = built("");
    // The temporary folder may be in memory.
    let file = format!(
        "{}/cold-{}",
        env!("CARGO_TARGET_TMPDIR"),
        std::process::id()
    );
    for (case, kind, function, faults) in [
        ("fresh".into(), SampleKind::MinorFault, "fill_table", 51_200),
        (
            format!("cold {file}"),
            SampleKind::MajorFault,
            "scan_index",
            2048,
        ),
    ] {
        scratch.ok(&format!("{RECORD} -- ./app {case}"));
        let log = scratch.log("run.fdr");
        let (spent, counted) = (activities(&log), samples_in(&log, kind, function));
        // A busy machine may keep the sampler from its queue.
        assert!(
            (faults / 8..faults * 11 / 10).contains(&counted),
            "{counted}"
        );
        let (is_major, sample_tick) = (kind == SampleKind::MajorFault, 0);
        let all: u64 = spent.values().sum();
        assert!(
            spent[&Activity::PageFaults {
                is_major,
                sample_tick
            }] > all / 50,
            "{spent:?}"
        );
    }
    std::fs::remove_file(file).unwrap();
}

#[test]
#[ignore = "needs perf_event_open"]
fn each_source_can_be_turned_off() {
    let scratch = built("");
    for (flag, expected) in [
        ("--no-waits", [false, true, true]),
        ("--no-off-cpu", [true, false, true]),
        ("--no-sample", [true, true, false]),
    ] {
        scratch.ok(&format!("{RECORD} {flag} -- ./app hog"));
        let log = scratch.log("run.fdr");
        let counts = [
            log.waits().count(),
            log.stretches().count(),
            log.samples().count(),
        ];
        assert_eq!(counts.map(|count| count > 0), expected, "{flag}");
    }
}

#[test]
fn without_perf_a_rule_says_so_once_and_still_has_waits() {
    let scratch = built("");
    scratch.ok("gcc -O1 -pthread @off_cpu.c -o launcher");
    let ran = scratch.ok(&format!("./launcher deny {RECORD} -- ./app spin"));
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{}", ran.stderr);
    let log = scratch.log("run.fdr");
    assert!(log.waits().count() >= 30 && log.samples().count() == 0);
}

#[test]
#[ignore = "needs perf_event_open"]
fn the_budget_gives_up_perf_and_short_waits_for_as_long_as_switches_are_many() {
    let scratch = built("");
    let mut command = scratch.command(&format!("{RECORD} --overhead 0.5% -- ./app naps"));
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    wait_until(|| {
        let status = scratch
            .run(&format!("fdr ctl {} status", child.id()))
            .stdout;
        status.contains("polled thread states") && !status.contains("waits from 50 us")
    });
    let has_events = |pid: u32| {
        let links = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let mut targets = links.filter_map(|it| it.ok()?.path().read_link().ok());
        targets.any(|it| it.as_os_str() == "anon_inode:[perf_event]")
    };
    wait_until(|| !has_events(child.id()));
    writeln!(child.stdin.as_ref().unwrap()).unwrap();
    wait_until(|| has_events(child.id()));
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_rules_waits_do_not_make_a_snapshot_by_signal_outgrow_the_disk_budget() {
    let scratch = built("");
    let record = "fdr record --size 256K --disk-budget 1M --when 'handle>100s' -- ./app naps";
    let mut child = scratch
        .command(record)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until(|| {
        scratch.run(&format!("fdr ctl {} snapshot -o all.fdr", child.id()));
        scratch
            .path("all.fdr")
            .metadata()
            .is_ok_and(|it| it.len() > 800 << 10)
    });
    scratch.ok(&format!("kill -USR2 {}", child.id()));
    wait_until(|| scratch.path("run.1.fdr").exists());
    assert!(child.wait().unwrap().success());
    assert!(scratch.log("run.1.fdr").threads()[0].calls().count() > 30);
}
