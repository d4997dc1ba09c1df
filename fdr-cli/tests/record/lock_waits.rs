//! Waits for locks, signals, futexes and threads, in programs with no instrumentation.

use fdr_analysis::wakes::Wakes;
use fdr_format::extension::{Frames, Wait, WaitKind, WakeKind};
use fdr_indexer::Log;
use pretty_assertions::assert_eq;

use crate::support::{Scratch, shared_flags};

/// Each case of `primitives.c`, with its wait's function, and the function and the kind of its wake-up.
const CASES: &str = "\
    mutex pthread_mutex_lock pthread_mutex_unlock release
    table pthread_mutex_lock pthread_mutex_unlock release
    plugin pthread_mutex_lock pthread_mutex_unlock release
    robust pthread_mutex_lock pthread_mutex_unlock release
    inherits pthread_mutex_lock pthread_mutex_unlock release
    recursive pthread_mutex_lock pthread_mutex_unlock release
    shared_mutex pthread_mutex_lock pthread_mutex_unlock release
    timed pthread_mutex_timedlock pthread_mutex_unlock release
    behind_condition pthread_mutex_lock pthread_cond_wait release
    reader pthread_rwlock_rdlock pthread_rwlock_unlock release
    writer pthread_rwlock_wrlock pthread_rwlock_unlock release_shared
    second_writer pthread_rwlock_wrlock pthread_rwlock_unlock release
    condition pthread_cond_wait pthread_cond_signal signal
    semaphore sem_wait sem_post signal
    shared_semaphore sem_wait sem_post signal
    barrier pthread_barrier_wait pthread_barrier_wait signal
    futex futex futex signal
    c11_mutex mtx_lock mtx_unlock release
    c11_condition cnd_wait cnd_broadcast signal";

/// The stack may begin in a plugin.
fn is_in(log: &Log, frames: Frames, function: &str) -> bool {
    let mut names = frames.iter().take(2).filter_map(|it| log.code_name(it));
    names.any(|it| &*it.name == function)
}

fn wait_of<'a>(log: &'a Log, case: &str) -> Wait<'a> {
    let waits = log
        .waits()
        .filter(|it| is_in(log, it.frames, &format!("victim_{case}")));
    let longest = waits.max_by_key(Wait::duration_ticks);
    longest.unwrap_or_else(|| panic!("no wait in {case}"))
}

fn check_primitives(log: &Log) {
    let wakes = Wakes::new(log.wakes(), log.waits());
    for line in CASES.lines().map(str::trim) {
        let case = line.split(' ').next().unwrap();
        let wait = wait_of(log, case);
        let wake = wakes.ending(&wait).expect(case);
        let [call, wake_call] = [wait.call, wake.call].map(String::from_utf8_lossy);
        assert_eq!(
            format!("{case} {call} {wake_call} {}", wake.kind.name()),
            line
        );
        assert!(is_in(log, wake.frames, &format!("waker_{case}")), "{case}");
        assert!(!wait.unfinished && !wait.timed_out, "{case}");
        let name = log.thread_name(wait.pid, wait.tid, wait.incarnation);
        assert_eq!(name, Some("victim"), "{case}");
    }
    assert!(wait_of(log, "timeout").timed_out);

    let condition = wait_of(log, "condition");
    assert_eq!(condition.mutex, wait_of(log, "mutex").object);
    let kept = log
        .wakes()
        .find(|it| is_in(log, it.frames, "keeper"))
        .unwrap();
    assert_eq!(
        (kept.object, kept.kind),
        (condition.mutex, WakeKind::Release)
    );

    let join = wait_of(log, "join");
    let end = wakes.ending(&join).unwrap();
    assert_eq!((join.kind, end.kind), (WaitKind::Join, WakeKind::Exit));
    assert_eq!(join.holder, Some((join.pid, end.tid)));
}

fn built(compiler: &str, flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{compiler} -O1 -shared -fPIC @waits/plugin.c -o plugin.so"
    ));
    scratch.ok(&format!(
        "{compiler} -O1 -pthread @waits/primitives.c {flags} -o program"
    ));
    scratch
}

#[test]
fn each_wait_has_the_wake_up_of_its_own_object_however_the_program_is_linked() {
    for flags in [
        "-Wl,-z,lazy",
        "-fno-plt -Wl,-z,now,-z,relro",
        "-no-pie -fno-pie",
    ] {
        let scratch = built("gcc", flags);
        scratch.ok("fdr record --strict --waits --size 1M sh -c './program; :'");
        check_primitives(&scratch.log("run.fdr"));
    }
}

#[test]
fn a_stream_has_them_too() {
    let scratch = built("gcc", "");
    scratch.ok("fdr record --waits --stream ./program");
    check_primitives(&scratch.log("run.fdr"));
}

#[test]
fn so_has_a_program_that_records_itself() {
    let scratch = built("gcc", &format!("-DEMBEDDED {}", shared_flags()));
    scratch.ok("./program");
    check_primitives(&scratch.log("own.fdr"));
}

#[test]
#[ignore = "needs musl-tools"]
fn so_has_a_program_with_musl() {
    let scratch = built("musl-gcc -Wl,--eh-frame-hdr", "");
    scratch.ok("fdr record --waits --size 1M ./program");
    check_primitives(&scratch.log("run.fdr"));
}

#[test]
fn none_is_recorded_unless_asked_for_or_while_paused() {
    let scratch = built("gcc", "-finstrument-functions");
    for flags in ["", "--no-waits --when 'main>100s'", "--waits --paused"] {
        scratch.ok(&format!("fdr record --size 1M {flags} ./program"));
        let log = scratch.log("run.fdr");
        assert_eq!(
            (log.waits().count(), log.wakes().count()),
            (0, 0),
            "{flags}"
        );
    }
}

#[test]
fn the_program_sees_no_difference_and_a_wait_that_never_returns_leaves_nothing_behind() {
    for flags in ["-Wl,-z,lazy", "-Wl,-z,now -no-pie -fno-pie"] {
        let scratch = Scratch::new();
        scratch.ok(&format!(
            "gcc -O1 -pthread -fexceptions {flags} @waits/transparency.c -o program"
        ));
        let alone = scratch.ok("./program").stdout;
        assert!(alone.contains("destructor: 0"));
        assert_eq!(
            scratch.ok("fdr record --waits --size 1M ./program").stdout,
            alone
        );
        let log = scratch.log("run.fdr");
        assert!(
            log.waits()
                .any(|it| it.call == b"sem_timedwait" && it.timed_out)
        );
        assert!(log.waits().all(|it| !it.unfinished));
        let is_signal_of_main = |it: &_| {
            let fdr_format::extension::Wake { kind, pid, tid, .. } = *it;
            kind == WakeKind::Signal && pid == tid
        };
        assert_eq!(log.wakes().filter(is_signal_of_main).count(), 0);
    }
}

#[test]
fn idle_workers_make_no_records_of_a_hot_lock() {
    let scratch = Scratch::new();
    scratch.ok("gcc -O1 -pthread @waits/crowd.c -o program");
    scratch.ok("fdr record --waits --size 1M ./program");
    let log = scratch.log("run.fdr");
    assert!(log.waits().count() > 0);
    assert_eq!(
        log.wakes()
            .filter(|it| is_in(&log, it.frames, "hot"))
            .count(),
        0
    );
}

#[test]
fn a_sandbox_that_forbids_what_a_record_takes_is_survived() {
    let scratch = Scratch::new();
    scratch.ok("gcc -O1 @waits/sandboxed.c -o program");
    for line in ["./program", "./program filter"] {
        // Strict mode is refused under a container's filter.
        let alone = scratch.run(line).status;
        assert!(alone.success() || line == "./program");
        assert_eq!(
            scratch
                .run(&format!("fdr record --waits --size 1M {line}"))
                .status,
            alone
        );
    }
}

#[test]
fn a_wrapper_reads_no_more_than_its_function_and_takes_no_other_functions_place() {
    let scratch = Scratch::new();
    let library = "gcc -shared -fPIC @waits/namesake.c";
    scratch.ok(&format!(
        "{library} -DDEFINES -Wl,--default-symver,-soname,libown.so -o libown.so"
    ));
    scratch.ok(&format!(
        "{library} -L. -lown -Wl,-z,lazy,-rpath,. -o namesake.so"
    ));
    scratch.ok("gcc -O2 -pthread -Wl,-z,lazy @waits/hazards.c -o program");
    for (case, printed) in [
        ("top_of_stack", "0"),
        ("other_version", "7"),
        ("own_hook", "42"),
        ("freed_event", "-1"),
    ] {
        let ran = scratch.ok(&format!("fdr record --waits --size 1M ./program {case}"));
        assert_eq!(ran.stdout.trim(), printed, "{case}");
    }
}

#[test]
fn a_rust_program_that_aborts_on_panic_has_them_too() {
    let scratch = Scratch::new();
    scratch.ok("rustc -Cpanic=abort @waits/channel.rs -o program");
    scratch.ok("fdr record --waits --size 1M ./program");
    let log = scratch.log("run.fdr");
    let wakes = Wakes::new(log.wakes(), log.waits());
    assert!(
        log.waits()
            .any(|it| it.call == b"futex" && wakes.ending(&it).is_some())
    );
}

#[test]
fn a_short_wait_that_repeats_a_long_one_has_a_record_and_a_waker() {
    let scratch = Scratch::new();
    scratch.ok("gcc -O1 -pthread @waits/repeat.c -o program");
    scratch.ok("fdr record --waits --size 1M ./program");
    let log = scratch.log("run.fdr");
    let wakes = Wakes::new(log.wakes(), log.waits());
    let waits = log.waits().filter(|it| it.kind == WaitKind::Condition);
    let woken = waits.filter(|it| wakes.ending(it).is_some()).count();
    // Of 40 long and 40 short ones. A thread that is preempted between the two may lose the second.
    assert!(woken > 60, "{woken}");
}
