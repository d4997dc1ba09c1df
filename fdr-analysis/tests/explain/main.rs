//! Planted causes, and what `explain` and `slowest` make of them.

mod preemption;
mod service;
mod slowest;

use fdr_analysis::CauseKind::*;
use fdr_analysis::{Cause, CauseKind, Explanation, GroupKind, Slow, Verdict, explain};
use fdr_format::{FunctionKind, FunctionRecord, Header, LogBuilder, Record};
use fdr_indexer::{Log, LogSet};
use pretty_assertions::assert_eq;

use service::*;

/// Explains on one core and on many, which split some calls between them.
fn explained(logs: &LogSet, slow: Slow) -> Explanation {
    let on = |cores| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(cores)
            .build()
            .unwrap()
            .install(|| explain(logs, HANDLE, slow).unwrap())
    };
    let found = on(1);
    assert_eq!(on(23), found);
    found
}

/// Four of 400 requests have the fault.
fn with_fault(fault: Fault) -> Explanation {
    let found = explained(
        &service(
            1,
            400,
            |number| if number % 100 == 50 { fault } else { NONE },
        ),
        Slow::Outliers,
    );
    assert_eq!(
        (found.verdict, found.slow_calls, found.groups.len()),
        (Verdict::Explained, 4, 0)
    );
    found
}

#[track_caller]
fn check(cause: &Cause, path: &[u32], kind: CauseKind, extra_ticks: u64, extra_calls: f64) {
    assert_eq!(
        (&cause.path[..], cause.kind, cause.extra_calls),
        (path, kind, extra_calls)
    );
    assert!(
        cause.extra_ticks.abs_diff(extra_ticks) <= extra_ticks / 50,
        "{cause:?}"
    );
}

#[test]
fn a_sleep_is_time_in_which_nothing_was_recorded() {
    let found = with_fault(Fault {
        sleep: 1_000_000,
        ..NONE
    });
    check(
        &found.causes[0],
        &[HANDLE, QUERY],
        Unrecorded,
        1_000_000,
        0.0,
    );
    assert_eq!(found.causes.len(), 1);
}

#[test]
fn a_contended_lock_is_a_slower_call() {
    let found = with_fault(Fault {
        lock_wait: 200_000,
        ..NONE
    });
    check(
        &found.causes[0],
        &[HANDLE, QUERY, LOCK],
        SlowerCalls,
        200_000,
        0.0,
    );
}

#[test]
fn a_retry_is_more_calls() {
    let found = with_fault(Fault { retries: 5, ..NONE });
    check(
        &found.causes[0],
        &[HANDLE, QUERY, FETCH],
        MoreCalls,
        15_100,
        5.0,
    );
}

#[test]
fn deep_recursion_is_one_cause() {
    let found = with_fault(Fault {
        depth: 2000,
        ..NONE
    });
    check(
        &found.causes[0],
        &[HANDLE, WALK],
        MoreCalls,
        480_000,
        2000.0,
    );
    assert_eq!(
        (found.causes[0].extra_recursive_calls, found.causes.len()),
        (2000.0, 1)
    );
}

#[test]
fn a_rare_branch_is_a_new_path() {
    let found = with_fault(Fault {
        rebuilds: true,
        ..NONE
    });
    check(
        &found.causes[0],
        &[HANDLE, QUERY, REBUILD],
        NewPath,
        90_000,
        1.0,
    );
}

#[test]
fn two_causes_in_the_same_calls_are_both_ranked() {
    let found = with_fault(Fault {
        retries: 20,
        lock_wait: 100_000,
        ..NONE
    });
    check(
        &found.causes[0],
        &[HANDLE, QUERY, LOCK],
        SlowerCalls,
        100_000,
        0.0,
    );
    check(
        &found.causes[1],
        &[HANDLE, QUERY, FETCH],
        MoreCalls,
        60_400,
        20.0,
    );
}

#[test]
fn calls_with_different_causes_are_grouped() {
    let logs = service(2, 1000, |number| match number % 200 {
        10 => Fault {
            retries: 30,
            ..NONE
        },
        20 | 30 => Fault {
            sleep: 2_000_000,
            ..NONE
        },
        40 => Fault {
            preempted_at: Some([1, 6, 10, 0, 4][number as usize / 200]),
            ..NONE
        },
        _ => NONE,
    });
    let groups = explained(&logs, Slow::Outliers).groups;
    let outline: Vec<_> = groups
        .iter()
        .map(|group| (group.kind, group.calls))
        .collect();
    assert_eq!(
        outline,
        [
            (GroupKind::SameCause, 10),
            (GroupKind::ScatteredPauses, 5),
            (GroupKind::SameCause, 5)
        ]
    );
    check(
        &groups[0].causes[0],
        &[HANDLE, QUERY],
        Unrecorded,
        2_000_000,
        0.0,
    );
    check(
        &groups[2].causes[0],
        &[HANDLE, QUERY, FETCH],
        MoreCalls,
        90_600,
        30.0,
    );
}

#[test]
fn jitter_has_no_cause() {
    for seed in 0..10 {
        let logs = service(seed, 500, |_| NONE);
        assert_eq!(
            explained(&logs, Slow::Outliers).verdict,
            Verdict::NoSlowCalls
        );
        let tail = explained(&logs, Slow::AbovePercentile(0.99));
        assert_eq!((tail.verdict, tail.causes), (Verdict::NoCause, vec![]));
        assert!((1..=4).contains(&tail.slow_calls));
    }
}

#[test]
fn too_few_calls_are_not_compared() {
    for requests in 0..4 {
        let logs = service(3, requests, |number| Fault {
            retries: 50 * u32::from(number == 1),
            ..NONE
        });
        let found = explained(&logs, Slow::AboveTicks(50_000));
        assert_eq!(
            (found.verdict, found.calls, found.causes),
            (Verdict::TooFewCalls, requests, vec![])
        );
    }
}

#[test]
fn one_call_is_chosen_by_rank_argument_or_time() {
    let logs = service(4, 100, |number| match number {
        7 => Fault { retries: 1, ..NONE },
        9 => Fault {
            sleep: 500_000,
            ..NONE
        },
        _ => NONE,
    });
    let by_rank = explained(&logs, Slow::Ranked(2));
    assert_eq!(by_rank.slowest[0].arguments, [7]);
    check(
        &by_rank.causes[0],
        &[HANDLE, QUERY, FETCH],
        MoreCalls,
        3020,
        1.0,
    );
    assert_eq!(explained(&logs, Slow::WithArgument(7)), by_rank);
    let tick = by_rank.slowest[0].start_tick + 5;
    assert_eq!(explained(&logs, Slow::At { tick, tid: Some(1) }), by_rank);
    for absent in [
        Slow::Ranked(101),
        Slow::WithArgument(100),
        Slow::At { tick, tid: Some(2) },
    ] {
        assert_eq!(explained(&logs, absent).verdict, Verdict::NoSlowCalls);
    }
}

#[test]
fn a_call_that_an_exception_left_open_hides_no_later_one() {
    let logs = service(5, 100, |number| Fault {
        throws: number == 2,
        retries: 9 * u32::from(number == 60),
        ..NONE
    });
    let found = explained(&logs, Slow::Outliers);
    assert_eq!(
        (found.calls, &found.slowest[0].arguments[..]),
        (99, &[60][..])
    );
}

/// The kind and size of each group, when request `20 * n` has the nth of `faults`.
fn groups_of(faults: &[Fault]) -> Vec<(GroupKind, u64)> {
    let logs = service(6, 1000, |number| match faults.get(number as usize / 20) {
        Some(&fault) if number % 20 == 0 => fault,
        _ => NONE,
    });
    let groups = explained(&logs, Slow::Outliers).groups;
    groups
        .iter()
        .map(|group| (group.kind, group.calls))
        .collect()
}

fn paused_at(record: u32) -> Fault {
    Fault {
        preempted_at: Some(record),
        ..NONE
    }
}

#[test]
fn a_busy_function_is_not_blamed_for_its_share_of_preemption() {
    // Record 1 ends `PARSE`, which holds a sixth of the time.
    let faults = [1, 1, 1, 0, 4, 10].map(paused_at);
    assert_eq!(groups_of(&faults), [(GroupKind::ScatteredPauses, 6)]);
}

#[test]
fn a_rare_new_path_is_not_taken_for_preemption() {
    let rebuild = Fault {
        rebuilds: true,
        ..NONE
    };
    assert_eq!(
        groups_of(&[paused_at(1), paused_at(4), paused_at(10), rebuild]),
        [(GroupKind::ScatteredPauses, 3), (GroupKind::SameCause, 1)]
    );
}

/// The leading cause, when each request runs `body` and one of them then waits.
fn cause_of_wait_after(body: impl Fn(&mut LogBuilder)) -> Cause {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
    log.begin_block(1, 1, 0);
    for number in 0..20 {
        log.enter(HANDLE, 10);
        body(&mut log);
        log.exit(HANDLE, if number == 7 { 1_000_000 } else { 10 });
    }
    let logs = Log::from_bytes("wait", log.finish()).unwrap().into();
    explained(&logs, Slow::Outliers).causes.remove(0)
}

#[test]
fn time_after_an_exception_is_marked_as_doubtful() {
    let cause = cause_of_wait_after(|log| {
        log.enter(QUERY, 10).enter(FETCH, 10);
    });
    assert_eq!((cause.unwound, cause.tail_caller), (Some(QUERY), None));
}

#[test]
fn time_after_a_tail_call_names_the_function_that_made_it() {
    let cause = cause_of_wait_after(|log| {
        log.enter(PARSE, 10).exit(PARSE, 10);
        log.enter(LOCK, 10).add(Record::Function(FunctionRecord {
            kind: FunctionKind::TailExit,
            id: LOCK,
            delta: 10,
        }));
    });
    assert_eq!(cause.path, [HANDLE]);
    assert_eq!((cause.unwound, cause.tail_caller), (None, Some(LOCK)));
}

fn tail_exit(log: &mut LogBuilder, id: u32, delta: u32) {
    let kind = FunctionKind::TailExit;
    log.add(Record::Function(FunctionRecord { kind, id, delta }));
}

#[test]
fn only_a_tail_exit_that_begins_the_silence_is_named() {
    let cause = cause_of_wait_after(|log| {
        tail_exit(log.enter(LOCK, 10), LOCK, 10);
        log.enter(PARSE, 10).exit(PARSE, 10);
    });
    assert_eq!(cause.tail_caller, None);
}

#[test]
fn a_tail_exit_that_ends_a_block_is_named_on_any_number_of_cores() {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
    log.begin_block(1, 1, 0);
    for number in 0..20 {
        tail_exit(log.enter(HANDLE, 10).enter(LOCK, 10), LOCK, 10);
        let start = number * 40 + 30 + if number > 7 { 1_000_000 } else { 0 };
        log.begin_block(1, 1, start);
        log.exit(HANDLE, if number == 7 { 1_000_010 } else { 10 });
    }
    let logs = Log::from_bytes("wait", log.finish()).unwrap().into();
    assert_eq!(
        explained(&logs, Slow::Outliers).causes[0].tail_caller,
        Some(LOCK)
    );
}

/// A request for each of `rounds`, in which `QUERY` is called that often, and makes twelve calls.
fn scripts(rounds: &[u32]) -> LogSet {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
    log.begin_block(1, 1, 0);
    for &rounds in rounds {
        log.enter(HANDLE, 10).enter(PARSE, 10);
        for _ in 0..rounds {
            log.enter(QUERY, 0).enter(WALK, 0);
            for leaf in 100..112 {
                log.enter(leaf, 0).exit(leaf, 1000);
            }
            log.exit(WALK, 0).exit(QUERY, 0);
        }
        log.exit(PARSE, 10).exit(HANDLE, 10);
    }
    Log::from_bytes("scripts", log.finish()).unwrap().into()
}

#[test]
fn time_that_is_spread_under_one_function_is_that_functions() {
    for (usual, kind) in [(0, NewPath), (1, MoreCalls)] {
        let logs = scripts(&[usual, usual, usual, usual + 5, usual]);
        let subtree = explained(&logs, Slow::Outliers).subtree.unwrap();
        assert_eq!(
            (&subtree.path[..], subtree.kind, subtree.extra_ticks),
            (&[HANDLE, PARSE, QUERY][..], kind, 60_000)
        );
    }
    assert_eq!(
        with_fault(Fault {
            rebuilds: true,
            ..NONE
        })
        .subtree,
        None
    );
}

#[test]
fn a_call_with_no_typical_one_is_taken_apart() {
    let found = explained(&scripts(&[1, 2]), Slow::Outliers);
    let parts = found.breakdown.iter().map(|part| part.extra_ticks);
    assert_eq!(
        (found.verdict, Vec::from_iter(parts)),
        (Verdict::TooFewCalls, vec![2000; 12])
    );
    assert_eq!(found.subtree.unwrap().path, [HANDLE, PARSE, QUERY, WALK]);
}

#[test]
fn a_long_sleep_is_not_grouped_with_jitter() {
    let sleep = Fault {
        sleep: 300_000_000,
        ..NONE
    };
    assert_eq!(
        groups_of(&[paused_at(1), paused_at(4), paused_at(10), sleep]),
        [(GroupKind::SameCause, 1), (GroupKind::ScatteredPauses, 3)]
    );
}

#[test]
fn calls_beneath_the_longest_path_count_toward_its_end_or_their_recursion() {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
    log.begin_block(1, 1, 0);
    for _ in 0..9 {
        log.enter(HANDLE, 1).exit(HANDLE, 1);
    }
    for id in HANDLE..=1000 {
        log.enter(id, 1);
    }
    log.enter(PARSE, 1).exit(PARSE, 5000);
    for id in (HANDLE..=1000).rev() {
        log.exit(id, 1);
    }
    let logs = Log::from_bytes("deep", log.finish()).unwrap().into();
    let causes = explained(&logs, Slow::Outliers).causes;
    assert_eq!(
        (&causes[0].path[..], causes[0].extra_ticks),
        (&[HANDLE, PARSE][..], 5002)
    );
    assert_eq!((causes[1].path.len(), causes[1].extra_ticks), (256, 1490));
}
