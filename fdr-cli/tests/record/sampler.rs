//! `fdr record --sample`, on programs without instrumentation that measure their own CPU time.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use fdr_indexer::Log;

use crate::support::*;

pub const PLAIN: &str = "gcc -O2 -g -pthread -fno-optimize-sibling-calls -Wl,-z,now";
const NOBODY: u32 = 65534;

pub type Times = BTreeMap<String, u64>;

pub fn built(program: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{PLAIN} @sampled/{program}.c -o program"));
    scratch
}

/// The nanoseconds in each function and its callees.
pub fn sampled(log: &Log) -> Times {
    let mut times = Times::new();
    for sample in log.samples().filter(|it| !it.kind.is_fault()) {
        let names = sample.frames.iter().filter_map(|it| log.code_name(it));
        for name in names {
            *times.entry(name.name.to_string()).or_default() += sample.weight * sample.value;
        }
    }
    times
}

pub fn reported(ran: &Ran) -> Times {
    let parse = |line: &str| {
        line.split_once(' ')
            .map(|(name, time)| (name.into(), time.parse().unwrap()))
    };
    ran.stdout
        .lines()
        .map(|line| parse(line).unwrap())
        .collect()
}

/// Expects the log to give each of the `functions` that the program tells of its time, within `milliseconds`.
#[track_caller]
pub fn assert_agree(log: &Log, ran: &Ran, functions: usize, milliseconds: u64) {
    let (sampled, reported) = (sampled(log), reported(ran));
    assert_eq!(reported.len(), functions);
    for (name, time) in &reported {
        let error = sampled.get(name).unwrap_or(&0).abs_diff(*time);
        assert!(
            error < milliseconds * 1_000_000,
            "{name}: {reported:?} {sampled:?}"
        );
    }
}

pub fn record(scratch: &Scratch, source: &str) -> (Log, Ran) {
    let line =
        format!("fdr record --strict --size 1M --sample 1000 --sample-source {source} ./program");
    let ran = scratch
        .ok(&line)
        .says("next: fdr tree --of samples run.fdr");
    (scratch.log("run.fdr"), ran)
}

/// Each check becomes a test with each source. Its attributes go to the one with timers.
macro_rules! with_each_source {
    ($($(#[$timer:meta])* $check:ident),*) => {$(
        mod $check {
            #[test]
            $(#[$timer])*
            fn timer() {
                super::$check("timer");
            }

            #[test]
            #[ignore = "needs perf_event_open"]
            fn perf() {
                super::$check("perf");
            }
        }
    )*};
}

// Timers fire at the kernel's ticks, which a thread on a crowded core meets unevenly. Its total stays right, but not
// the share of each function.
with_each_source!(
    #[ignore = "needs an idle core"]
    time_in_the_kernel_goes_to_its_caller,
    #[ignore = "needs an idle core"]
    threads_children_and_new_programs_are_sampled,
    #[ignore = "needs an idle core"]
    it_takes_no_privilege,
    threads_shorter_than_a_period_add_up,
    the_program_keeps_its_signals,
    threads_are_cancelled_as_ever,
    processes_that_skip_exit_add_up,
    the_thread_register_may_point_anywhere,
    a_crash_handler_may_overwrite_our_memory
);

fn a_crash_handler_may_overwrite_our_memory(source: &str) {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{PLAIN} -Wl,-z,now @sampled/crash_handler.c -o program"
    ));
    assert!(sampled(&record(&scratch, source).0)["main"] > 20_000_000);
}

fn the_thread_register_may_point_anywhere(source: &str) {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{PLAIN} -fno-stack-protector @sampled/thread_register.c -o program"
    ));
    let times = sampled(&record(&scratch, source).0);
    assert!(times.contains_key("afterwards"), "{times:?}");
    assert!(source == "timer" || times["elsewhere"] > 20_000_000);
}

#[test]
#[ignore = "needs go and perf_event_open"]
fn go_programs_run_and_are_sampled() {
    let scratch = Scratch::new();
    let cache = scratch.path("go").display().to_string();
    // The first is static. The second loads the recorder, and then sets up its threads without the C library.
    for mode in ["exe", "pie"] {
        let build = format!("env CGO_ENABLED=0 GOCACHE='{cache}' go build -buildmode={mode}");
        scratch.ok(&format!("{build} -o program @sampled/goroutines.go"));
        for _ in 0..5 {
            scratch
                .ok("fdr record --sample 1000 --sample-source timer ./program")
                .says("done");
        }
        let times = sampled(&record(&scratch, "perf").0);
        assert!(times["main.churn"] > 20_000_000, "{times:?}");
    }
}

#[test]
fn a_backtrace_works_in_a_sandbox() {
    let scratch = Scratch::new();
    let build = format!(
        "{PLAIN} -Wl,--build-id=none @sampled/sandboxed.c {}",
        shared_flags()
    );
    scratch.ok(&format!("{build} -DLIBRARY -shared -fPIC -o library.so"));
    scratch.ok(&format!("{build} -o program"));
    scratch.ok("fdr record ./program");
    let times = sampled(&scratch.log("run.fdr"));
    assert!(
        times.contains_key("in_library") && times.contains_key("main"),
        "{times:?}"
    );
}

fn threads_are_cancelled_as_ever(source: &str) {
    let (log, _) = record(&built("cancelled"), source);
    assert!(sampled(&log).contains_key("at_any_time"));
}

fn processes_that_skip_exit_add_up(source: &str) {
    let (log, ran) = record(&built("abrupt"), source);
    let total: u64 = log.samples().map(|it| it.weight * it.value).sum();
    let spun = reported(&ran)["children"];
    // Forking takes time too.
    assert!((spun * 9 / 10..spun * 2).contains(&total), "{total}");
}

fn time_in_the_kernel_goes_to_its_caller(source: &str) {
    let (log, ran) = record(&built("shares"), source);
    // Four standard deviations of 500 ticks.
    assert_agree(&log, &ran, 3, 200);
    let total: u64 = reported(&ran).values().sum();
    assert!(sampled(&log)["main"].abs_diff(total) < total / 25);
}

fn threads_children_and_new_programs_are_sampled(source: &str) {
    let (log, ran) = record(&built("family"), source);
    assert_agree(&log, &ran, 5, 40);
    // The kernel has at most 1,000 ticks a second, and perf keeps the rate.
    assert!(source == "timer" || log.samples().count() > 600);
}

fn threads_shorter_than_a_period_add_up(source: &str) {
    let (log, ran) = record(&built("brief"), source);
    let of_threads = log.samples().filter(|sample| sample.tid != sample.pid);
    let total: u64 = of_threads.map(|it| it.weight * it.value).sum();
    let expected = reported(&ran)["brief"];
    assert!(
        total.abs_diff(expected) < expected / 5,
        "{total} {expected}"
    );
    // Few of them live to see the end of a period.
    assert!(sampled(&log)["time_after_last_sample"] > expected / 4);
}

fn the_program_keeps_its_signals(source: &str) {
    let scratch = built("signals");
    scratch.ok("./program");
    let (log, ran) = record(&scratch, source);
    if source == "perf" {
        assert_agree(&log, &ran, 2, 40);
    }
    // On a busy machine, a thread that has slept much meets too few ticks for its times to agree.
    let times = sampled(&log);
    assert!(reported(&ran).keys().all(|name| times.contains_key(name)));
}

/// Records the program as a user who may lock no more memory than the kernel grants to perf.
pub fn record_without_privilege(scratch: &Scratch, flags: &str) -> (Log, Ran) {
    // Another user may not be able to reach the checkout.
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    fs::copy(scratch.path("program"), path("program")).unwrap();
    scratch.ok(&format!("cp fdr '{}'", path("fdr").display()));
    let mut command = std::process::Command::new("sh");
    let line = format!("ulimit -l 64; exec ./fdr record --sample 1000 {flags} ./program");
    command.args(["-c", &line]);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let command = command
        .current_dir(&folder)
        .env("XDG_CACHE_HOME", path("cache"));
    let ran = Ran::from(command.output().unwrap());
    assert!(ran.status.success(), "{ran:?}");
    (Log::open(path("run.fdr")).unwrap(), ran)
}

fn it_takes_no_privilege(source: &str) {
    let flags = format!("--off-cpu --sample-source {source}");
    let (log, ran) = record_without_privilege(&built("family"), &flags);
    assert_agree(&log, &ran, 5, 40);
    assert!(source == "timer" || log.samples().count() > 600);
}

#[test]
#[ignore = "needs an idle core and perf_event_open"]
fn timers_serve_where_perf_is_forbidden() {
    let scratch = built("family");
    scratch.ok(&format!("{PLAIN} @sampled/forbid_perf.c -o forbid"));
    let ran = scratch.ok("./forbid kill fdr record --strict --sample 1000 ./program");
    assert_agree(&scratch.log("run.fdr"), &ran, 5, 40);
    scratch.ok("./forbid allow fdr record --sample 1000 --sample-source perf ./program");
    let forced =
        scratch.run("./forbid fail fdr record --sample 1000 --sample-source perf ./program");
    let forced = forced.says("cannot sample with perf_event_open: Operation not permitted");
    assert_eq!(
        (forced.status.code(), forced.stdout.as_str()),
        (Some(1), "")
    );
}

#[test]
fn wrong_flags_are_wrong_usage() {
    let scratch = Scratch::new();
    for flags in [
        "--sample 0",
        "--sample 10001",
        "--sample 1k",
        "--sample-source perf",
        "--sample 9 --sample-source x",
    ] {
        let ran = scratch.run(&format!("fdr record {flags} true"));
        assert_eq!(ran.says("--sample").status.code(), Some(2), "{flags}");
    }
}

#[test]
#[ignore = "needs an idle core and llvm-xray-22"]
fn a_c_program_samples_itself() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{PLAIN} @sampled/itself.c {} -o program",
        shared_flags()
    ));
    for (line, rate) in [
        ("./program", 500),
        ("fdr record ./program", 500),
        ("fdr record --sample 700 ./program", 700),
    ] {
        let ran = scratch.ok(line).says(&format!("{rate} Hz"));
        assert_agree(&scratch.log("own.fdr"), &ran, 1, 40);
    }
    scratch.verify_with_llvm("run.fdr");
}

#[test]
#[ignore = "needs perf, as root"]
fn shares_of_time_agree_with_perf() {
    let scratch = built("shares");
    // Both watch the same run. With -g, perf has the program's innermost frame even while it is in the kernel.
    let perf = "perf record -q -N -e cpu-clock -F 1777 -g -o perf.data";
    scratch.ok(&format!(
        "{perf} fdr record --size 1M --sample 1000 ./program"
    ));
    let stacks = scratch
        .ok("perf script -i perf.data --comms program -F ip,sym")
        .stdout;
    let all = stacks.split("\n\n").count() as f64;
    let ours = sampled(&scratch.log("run.fdr"));
    for name in ["heavy", "light", "read"] {
        let theirs = stacks
            .split_whitespace()
            .filter(|&word| word == name)
            .count() as f64
            / all;
        let ours = ours[name] as f64 / ours["main"] as f64;
        assert!(
            theirs > 0.03 && (ours - theirs).abs() < 0.06,
            "{name}: {ours} and {theirs}"
        );
    }
}
