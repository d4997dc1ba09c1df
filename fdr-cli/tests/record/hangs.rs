//! Calls that never end: their snapshots, their open waits, and what `explain` makes of them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, thread};

use pretty_assertions::assert_eq;
use serde_json::Value;

use crate::support::*;

const RULE: &str = "--when 'handle>50ms'";

/// A recorded program that hangs, in a folder of its own.
struct Hanging {
    scratch: Scratch,
    fdr: Child,
    pid: u32,
}

impl Hanging {
    fn start(built: &Scratch, flags: &str, scene: &str) -> Self {
        let (scratch, program) = (Scratch::new(), built.path("hangs"));
        let line = format!(
            "fdr record --size 1M {flags} '{}' {scene}",
            program.display()
        );
        let mut command = scratch.command(&line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut fdr = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(fdr.stdout.take().unwrap()).lines();
        let pid = lines.next().unwrap().unwrap().parse().unwrap();
        Self { scratch, fdr, pid }
    }

    fn by_rule(&self) -> Value {
        wait_until(|| self.scratch.path("run.1.fdr").exists());
        explain(&self.scratch, "run.1.fdr")
    }

    /// Takes snapshots until the threads of `names` have all waited for over a second.
    fn once_settled(&self, names: &[&str]) -> Value {
        wait_until(|| {
            thread::sleep(Duration::from_millis(600));
            (self.scratch).ok(&format!("fdr ctl {} snapshot -o hand.fdr", self.pid));
            let log = self.scratch.log("hand.fdr");
            let long = log
                .waits()
                .filter(|it| it.unfinished && it.duration_ticks() > log.clock().ticks_per_second());
            let waiters = Vec::from_iter(
                long.filter_map(|it| log.thread_name(it.pid, it.tid, it.incarnation)),
            );
            names.iter().all(|name| waiters.contains(name))
        });
        explain(&self.scratch, "hand.fdr")
    }

    /// Returns what `fdr record` said.
    fn finish(mut self) -> (Scratch, String) {
        drop(self.fdr.stdin.take());
        let output = self.fdr.wait_with_output().unwrap();
        (self.scratch, String::from_utf8(output.stderr).unwrap())
    }
}

fn explain(scratch: &Scratch, arguments: &str) -> Value {
    let ran = scratch.ok(&format!("fdr explain {arguments} -f json"));
    let explained: Value = serde_json::from_str(&ran.stdout).unwrap();
    println!("{}", explained["summary"]);
    let is_by_rule = explained["triggers"][0].is_object();
    assert!(!is_by_rule || explained["causes"].is_array(), "{explained}");
    explained
}

/// Each thread of the hang as `name function call`, or with its state for a call; then whether it is a deadlock.
fn outline(explained: &Value) -> String {
    let hang = &explained["hang"];
    let threads = hang["threads"].as_array().into_iter().flatten().map(|it| {
        let call = it["call"].as_str().or(it["state"].as_str());
        let words = [it["thread_name"].as_str(), it["function"].as_str(), call];
        Vec::from_iter(words.into_iter().flatten()).join(" ")
    });
    let deadlock = (hang["deadlock"] == true).then(|| "deadlock".into());
    Vec::from_iter(threads.chain(deadlock)).join(", ")
}

fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} -g @hangs.c -o hangs"));
    scratch
}

fn at_once<T: Sync>(cases: &[T], check: impl Fn(&T) + Sync) {
    thread::scope(|scope| {
        cases
            .iter()
            .for_each(|case| drop(scope.spawn(|| check(case))))
    });
}

const DEADLOCK: &str =
    "server take_second pthread_mutex_lock, rival take_first pthread_mutex_lock, deadlock";

#[test]
fn a_call_that_stays_open_gets_one_snapshot_that_names_the_holder() {
    let built = built();
    let cases = [
        ("deadlock", DEADLOCK),
        // A handler's own wait does not wipe out the one that it interrupts.
        ("signals", DEADLOCK),
        ("twice", "server take_first pthread_mutex_lock, deadlock"),
        (
            "ended",
            "server take_second pthread_mutex_lock, rival ended",
        ),
        (
            "socket",
            "server take_second pthread_mutex_lock, rival fetch read",
        ),
        ("join", "server handle pthread_join, rival fetch read"),
        ("once", "server prepare pthread_once, rival fetch read"),
        ("flock", "server handle flock, server handle read"),
        (
            "readers",
            "server handle pthread_rwlock_wrlock, rival take_first pthread_mutex_lock, deadlock",
        ),
    ];
    at_once(&cases, |&(scene, wanted)| {
        let hanging = Hanging::start(&built, RULE, scene);
        let explained = hanging.by_rule();
        assert_eq!(outline(&explained), wanted, "{scene}");
        let (trigger, threads) = (&explained["triggers"][0], &explained["hang"]["threads"]);
        assert_eq!(
            (&trigger["unfinished"], &explained["hang"]["inferred"]),
            (&true.into(), &false.into())
        );
        assert!(trigger["duration_ns"].as_u64().unwrap() >= 1_049_000_000);
        assert!(threads[0]["file"].as_str().unwrap().ends_with("hangs.c"));
        assert_eq!(threads[0]["path"][0], "server");
        let target = |thread: usize| threads[thread]["target"].as_str().unwrap();
        match scene {
            "socket" => assert!(target(1).starts_with("127.0.0.1:")),
            "flock" => assert!(target(0).ends_with("/lock")),
            _ => {}
        }
        hanging.finish();
    });
}

#[test]
fn a_call_that_spins_is_said_to_be_running_and_triggers_once() {
    let hanging = Hanging::start(&built(), RULE, "spin");
    let explained = hanging.by_rule();
    let thread = &explained["hang"]["threads"][0];
    assert_eq!(
        (&thread["state"], &thread["path"][2]),
        (&"running".into(), &"spin".into())
    );
    thread::sleep(Duration::from_millis(1200));
    let (scratch, said) = hanging.finish();
    assert!(
        said.contains("still open") && !scratch.path("run.2.fdr").exists(),
        "{said}"
    );
}

#[test]
fn a_call_that_ends_after_all_triggers_again() {
    let hanging = Hanging::start(&built(), RULE, "late");
    wait_until(|| hanging.scratch.path("run.2.fdr").exists());
    let unfinished = |name| {
        let log = hanging.scratch.log(name);
        Vec::from_iter(
            log.snapshot()
                .unwrap()
                .triggers
                .iter()
                .map(|it| it.unfinished),
        )
    };
    assert_eq!(
        ["run.1.fdr", "run.2.fdr"].map(unfinished),
        [[true], [false]]
    );
    hanging.finish();
}

#[test]
fn a_deadlock_shows_by_hand_in_the_report_and_after_a_kill() {
    let built = built();
    let hanging = Hanging::start(&built, "--waits --ring run.ring", "deadlock");
    let explained = hanging.once_settled(&["server", "rival"]);
    assert_eq!(outline(&explained), DEADLOCK);
    let named = explain(&hanging.scratch, "hand.fdr handle");
    assert_eq!(
        (outline(&named), &named["calls"]),
        (DEADLOCK.into(), &9.into())
    );
    hanging.scratch.ok("fdr report hand.fdr -o page.html");
    let page = fs::read_to_string(hanging.scratch.path("page.html")).unwrap();
    assert!(page.contains(&explained["summary"].as_str().unwrap()[..40]));

    hanging
        .scratch
        .ok(&format!("sh -c 'kill -9 {}'", hanging.pid));
    let (scratch, _) = hanging.finish();
    scratch.ok("fdr recover run.ring -o recovered.fdr");
    for name in ["run.fdr", "recovered.fdr"] {
        let log = scratch.log(name);
        let open = log
            .waits()
            .filter(|it| it.unfinished && it.call == b"pthread_mutex_lock");
        let caller = |it: fdr_indexer::Wait| {
            log.code_name(it.frames.get(0).unwrap())
                .unwrap()
                .name
                .clone()
        };
        let mut callers = Vec::from_iter(open.map(caller));
        callers.sort();
        assert_eq!(callers, ["take_first", "take_second"], "{name}");
    }
    let hang = &explain(&scratch, "run.fdr")["hang"];
    assert_eq!(
        (&hang["deadlock"], &hang["inferred"]),
        (&true.into(), &true.into())
    );
}

#[test]
fn a_wait_for_an_initialisation_leads_to_the_thread_that_ran_it() {
    let hanging = Hanging::start(&built(), RULE, "slow_once");
    let explained = hanging.by_rule();
    let summary = explained["summary"].as_str().unwrap();
    for word in ["pthread_once", "rival", "load > usleep"] {
        assert!(summary.contains(word), "{summary}");
    }
    hanging.finish();
}

#[test]
fn by_hand_a_request_that_awaits_a_reply_hangs_and_a_worker_without_a_job_does_not() {
    let built = built();
    let cases = [("reply", "server fetch read"), ("drained", "")];
    at_once(&cases, |&(scene, wanted)| {
        let hanging = Hanging::start(&built, "--waits", scene);
        assert_eq!(outline(&hanging.once_settled(&["server"])), wanted);
        hanging.finish();
    });
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_call_that_an_exception_has_left_is_no_hang() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CLANG_CXX} @caught.cpp -o caught"));
    scratch.ok(&format!("fdr record {RULE} ./caught"));
    let trigger = &explain(&scratch, "run.1.fdr")["triggers"][0];
    assert_ne!(trigger["unfinished"], true);
    assert!(trigger["duration_ns"].as_u64().unwrap() >= 200_000_000);
    assert!(!scratch.path("run.2.fdr").exists());
}

#[test]
fn idle_threads_and_waits_that_were_left_are_no_hang() {
    let built = built();
    at_once(&["healthy", "longjmp", "cancel"], |scene| {
        let hanging = Hanging::start(&built, "--waits --stream", scene);
        let explained = hanging.once_settled(&["pool"]);
        assert_eq!(
            (&explained["verdict"], &explained["hang"]),
            (&"no_hang".into(), &Value::Null)
        );
        let (scratch, _) = hanging.finish();
        for log in ["hand.fdr", "run.fdr"].map(|name| scratch.log(name)) {
            let open = Vec::from_iter(log.waits().filter(|it| it.unfinished).map(|it| it.call));
            assert!(
                open.contains(&&b"pthread_cond_wait"[..])
                    && !open.contains(&&b"pthread_mutex_lock"[..])
            );
        }
    });
}

#[test]
fn the_holders_of_rusts_locks_are_inferred() {
    let built = Scratch::new();
    built.ok("rustc --edition 2024 -O -Cdebuginfo=1 @hangs.rs -o hangs");
    let cases = [
        ("mutexes", ["transfer", "audit"], true),
        ("readers", ["transfer", "quote"], true),
        ("statics", ["forwards", "backwards"], true),
        ("sleeper", ["transfer", "doze"], false),
    ];
    let cases = Vec::from_iter(cases.into_iter().map(Some).chain([None]));
    at_once(&cases, |case| {
        let hanging = Hanging::start(&built, "--waits", case.map_or("healthy", |it| it.0));
        let waiters: &[_] = if case.is_some() {
            &["server", "rival", "pool"]
        } else {
            &["pool"]
        };
        let explained = hanging.once_settled(waiters);
        let (found, hang) = (outline(&explained), &explained["hang"]);
        if let Some((_, functions, is_deadlock)) = *case {
            assert!(functions.iter().all(|it| found.contains(it)), "{found}");
            assert_eq!(
                (&hang["deadlock"], &hang["inferred"]),
                (&is_deadlock.into(), &true.into())
            );
        }
        assert_eq!(hang.is_null(), case.is_none());
        // The pool's threads wait for a lock too, but only to take turns at its queue.
        assert_eq!(explained["other_hangs"], Value::Array(Vec::new()));
        hanging.finish();
    });
}

#[test]
fn an_embedded_recorder_saves_and_explains_a_hang() {
    #[fdr_writer::trace]
    fn handle(lock: &Mutex<()>) {
        drop(lock.lock());
    }
    if env::var_os("HANGS_EMBEDDED").is_some() {
        let config = fdr_writer::Config::new().snapshot_when("*handle", Duration::from_millis(50));
        config.start();
        let lock = Mutex::new(());
        thread::scope(|scope| {
            let _held = lock.lock();
            scope.spawn(|| handle(&lock));
            wait_until(|| fs::exists("slow.1.fdr").unwrap());
        });
        return;
    }
    let (scratch, tests, test) = (
        Scratch::new(),
        env::current_exe().unwrap(),
        thread::current(),
    );
    scratch.ok(&format!(
        "env HANGS_EMBEDDED=1 '{}' {} --exact",
        tests.display(),
        test.name().unwrap()
    ));
    let explained = explain(&scratch, "slow.1.fdr");
    let threads = &explained["hang"]["threads"];
    assert!(threads[0]["function"].as_str().unwrap().ends_with("handle"));
    assert_eq!(
        (&threads[0]["call"], &threads[0]["basis"]),
        (&"futex".into(), &"inferred".into())
    );
    assert!(
        threads[1]["path"].to_string().contains("wait_until"),
        "{threads}"
    );
}

#[test]
fn a_thread_with_a_small_stack_can_save_the_whole_stacks_of_the_others() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{GCC} @small_snapshot.c -o program {}",
        shared_flags()
    ));
    scratch.ok("./program");
    let log = scratch.log("small.fdr");
    let sleep = log.waits().find(|it| it.unfinished && it.call == b"sleep");
    let names = sleep
        .unwrap()
        .frames
        .iter()
        .filter_map(|it| log.code_name(it));
    assert_eq!(
        Vec::from_iter(names.take(2).map(|it| &*it.name)),
        ["doze", "sleeper"]
    );
}
