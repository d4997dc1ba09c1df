//! Planted causes, and what `explain` and `slowest` make of them.

use fdr_analysis::CauseKind::*;
use fdr_analysis::{Cause, CauseKind, Explanation, GroupKind, Slow, Verdict, explain, slowest};
use fdr_format::{FunctionKind, FunctionRecord, Header, LogBuilder, Record};
use fdr_generator::{Fate, Recipe, generate};
use fdr_indexer::{Log, LogSet};
use pretty_assertions::assert_eq;

const HANDLE: u32 = 1;
const PARSE: u32 = 2;
const QUERY: u32 = 3;
const LOCK: u32 = 4;
const FETCH: u32 = 5;
const WALK: u32 = 6;
const REBUILD: u32 = 7;

/// What goes wrong in a request.
#[derive(Clone, Copy)]
struct Fault {
    sleep: u32,
    lock_wait: u32,
    retries: u32,
    depth: u32,
    rebuilds: bool,
    /// A pause before this record of the request.
    preempted_at: Option<u32>,
    throws: bool,
}

const NONE: Fault = Fault {
    sleep: 0,
    lock_wait: 0,
    retries: 0,
    depth: 0,
    rebuilds: false,
    preempted_at: None,
    throws: false,
};

struct Service {
    log: LogBuilder,
    random: fastrand::Rng,
    tick: u64,
    records: u32,
    pause_in: Option<u32>,
}

impl Service {
    /// Appends an entry or, for a negative id, an exit, after `ticks` and some jitter.
    fn after(&mut self, ticks: u32, id: i64) {
        if self.records.is_multiple_of(100) {
            self.log.begin_block(1, 1, self.tick);
        }
        let pause = if self.pause_in == Some(0) { 300_000 } else { 0 };
        self.pause_in = self.pause_in.and_then(|records| records.checked_sub(1));
        let delta = ticks + pause + self.random.u32(..40);
        (self.tick, self.records) = (self.tick + u64::from(delta), self.records + 1);
        let _ = if id > 0 {
            self.log.enter(id as u32, delta)
        } else {
            self.log.exit(-id as u32, delta)
        };
    }

    fn leaf(&mut self, id: u32, ticks: u32) {
        self.after(50, id.into());
        self.after(ticks, -i64::from(id));
    }

    fn request(&mut self, number: u64, fault: Fault) {
        self.after(1000, HANDLE.into());
        self.log.add(Record::CallArgument { value: number });
        self.pause_in = fault.preempted_at;
        self.leaf(PARSE, 800);
        if fault.throws {
            return;
        }
        self.after(50, QUERY.into());
        self.leaf(LOCK, 100 + fault.lock_wait);
        (0..=fault.retries).for_each(|_| self.leaf(FETCH, 3000));
        if fault.rebuilds {
            self.leaf(REBUILD, 90_000);
        }
        self.after(50 + fault.sleep, -i64::from(QUERY));
        (0..2 + fault.depth).for_each(|_| self.after(100, WALK.into()));
        (0..2 + fault.depth).for_each(|_| self.after(100, -i64::from(WALK)));
        self.after(50, -i64::from(HANDLE));
    }
}

fn service(seed: u64, requests: u64, fault: impl Fn(u64) -> Fault) -> LogSet {
    let log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
    let mut service = Service {
        log,
        random: fastrand::Rng::with_seed(seed),
        tick: 0,
        records: 0,
        pause_in: None,
    };
    (0..requests).for_each(|number| service.request(number, fault(number)));
    Log::from_bytes("service", service.log.finish())
        .unwrap()
        .into()
}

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

#[test]
fn the_slowest_calls_and_the_histogram_are_the_true_ones() {
    for recipe in (0..24).map(Recipe::mixed) {
        let generated = generate(&recipe);
        let logs = LogSet::from(Log::from_bytes("generated", generated.bytes).unwrap());
        for slow in [Slow::Outliers, Slow::AbovePercentile(0.8)] {
            explained(&logs, slow);
        }
        for function in [None, Some(1)] {
            let calls = generated
                .calls
                .iter()
                .filter(|call| function.is_none_or(|id| call.path.last() == Some(&id)));
            let (complete, incomplete): (Vec<_>, Vec<_>) =
                calls.partition(|call| call.fate == Fate::Complete);
            let mut expected: Vec<_> = complete
                .iter()
                .map(|call| (call.end - call.start, call.tid, call.start, call.argument))
                .collect();
            expected.sort_by_key(|&(ticks, tid, start, _)| (std::cmp::Reverse(ticks), start, tid));

            let found = slowest(&logs, function, 7).unwrap();
            let listed = found.calls.iter().map(|call| {
                (
                    call.duration_ticks,
                    call.tid,
                    call.start_tick,
                    call.arguments.first().copied(),
                )
            });
            assert_eq!(
                listed.collect::<Vec<_>>(),
                expected[..expected.len().min(7)],
                "{recipe:?}"
            );
            assert_eq!(found.incomplete, incomplete.len() as u64);
            assert_eq!(
                found
                    .histogram
                    .iter()
                    .map(|bucket| bucket.count)
                    .sum::<u64>(),
                expected.len() as u64
            );
            for bucket in found.histogram {
                let within = expected
                    .iter()
                    .filter(|call| (bucket.from_ns..bucket.to_ns).contains(&call.0));
                assert_eq!(
                    bucket.count,
                    within.count() as u64,
                    "{bucket:?} of {recipe:?}"
                );
            }
        }
    }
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
