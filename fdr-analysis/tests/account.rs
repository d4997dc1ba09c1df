//! `account` against the truth of generated logs, and on logs of extreme shapes.

use std::collections::BTreeMap;

use fdr_analysis::account::{Options, Row, account};
use fdr_format::{Header, LogBuilder};
use fdr_generator::{Fate, Recipe, TrueCall, generate};
use fdr_indexer::{Log, LogSet};
use pretty_assertions::assert_eq;

/// Count, min, median, p90, p99, max, sum and self time; then unwound, entry lost and unfinished.
type Figures = ([u64; 8], [u64; 3]);
/// By function, and by tid where the rows are per thread.
type Table = BTreeMap<(u32, Option<u32>), Figures>;

fn open(bytes: Vec<u8>) -> Log {
    Log::from_bytes("test", bytes).unwrap()
}

fn on_cores<'a>(cores: usize, logs: &'a LogSet, options: &Options) -> Vec<Row<'a>> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(cores)
        .build()
        .unwrap();
    pool.install(|| account(logs, options)).unwrap()
}

fn figures(row: &Row) -> Figures {
    let (s, others) = (row.statistics.unwrap_or_default(), row.incomplete);
    assert_eq!(
        (row.statistics.is_some(), others.untrusted),
        (s.count > 0, 0)
    );
    (
        [
            s.count,
            s.min,
            s.median,
            s.p90,
            s.p99,
            s.max,
            s.sum as u64,
            row.self_ticks as u64,
        ],
        [others.unwound, others.entry_lost, others.unfinished],
    )
}

fn table(rows: &[Row]) -> Table {
    let key = |row: &Row| (row.function, row.thread.map(|thread| thread.tid()));
    assert!(rows.is_sorted_by(|left, right| key(left) < key(right)));
    rows.iter().map(|row| (key(row), figures(row))).collect()
}

fn is_recursive(call: &TrueCall, all: &[TrueCall]) -> bool {
    let (function, callers) = call.path.split_last().unwrap();
    let is_inside = |inner: &&TrueCall| {
        inner.tid == call.tid
            && (call.start..=call.end).contains(&inner.start)
            && inner.path.len() > call.path.len()
            && inner.path.starts_with(&call.path)
    };
    callers.contains(function)
        || all
            .iter()
            .filter(is_inside)
            .any(|inner| inner.path.last() == Some(function))
}

fn truth(calls: &[TrueCall], options: &Options) -> Table {
    let mut groups = BTreeMap::<_, Vec<&TrueCall>>::new();
    for call in calls
        .iter()
        .filter(|call| !options.recursive_only || is_recursive(call, calls))
    {
        let key = (
            *call.path.last().unwrap(),
            options.per_thread.then_some(call.tid),
        );
        groups.entry(key).or_default().push(call);
    }
    let rows = groups.into_iter().map(|(key, calls)| {
        let (measured, others): (Vec<&TrueCall>, Vec<_>) = calls.into_iter().partition(|call| {
            call.fate == Fate::Complete || options.include_unwound && call.fate == Fate::Unwound
        });
        let time = |call: &&TrueCall| {
            if options.self_time {
                call.self_ticks
            } else {
                call.end - call.start
            }
        };
        let mut times: Vec<u64> = measured.iter().map(time).collect();
        times.sort_unstable();
        let at = |percent: usize| {
            times
                .get(times.len() * percent / 100)
                .or(times.last())
                .copied()
                .unwrap_or(0)
        };
        let (sum, own) = (
            times.iter().sum(),
            measured.iter().map(|call| call.self_ticks).sum(),
        );
        let count = |fate| others.iter().filter(|call| call.fate == fate).count() as u64;
        let statistics = [
            times.len() as u64,
            at(0),
            at(50),
            at(90),
            at(99),
            at(100),
            sum,
            own,
        ];
        (
            key,
            (
                statistics,
                [Fate::Unwound, Fate::EntryLost, Fate::Unfinished].map(count),
            ),
        )
    });
    rows.collect()
}

#[test]
fn every_option_gives_the_truth_on_one_core_and_on_many() {
    for seed in 0..64 {
        let generated = generate(&Recipe {
            calls: 400,
            ..Recipe::mixed(seed)
        });
        let logs = open(generated.bytes).into();
        let mut options = Options::default();
        // Each layout meets every option, on and off.
        let is_on = |bit: u64| (seed / 8 + seed % 8 * 2) >> bit & 1 == 1;
        options.include_unwound = is_on(0);
        options.recursive_only = is_on(1);
        options.per_thread = is_on(2);
        options.self_time = is_on(3);
        let expected = truth(&generated.calls, &options);
        for cores in [1, 7] {
            assert_eq!(
                table(&on_cores(cores, &logs, &options)),
                expected,
                "seed {seed}, {cores} cores"
            );
        }
    }
}

#[test]
fn several_logs_are_measured_as_one() {
    let [first, second] = [3, 4].map(|seed| generate(&Recipe::mixed(seed)));
    let logs = LogSet::new(open(first.bytes), [open(second.bytes)]);
    let mut options = Options::default();
    let all = [first.calls.clone(), second.calls.clone()].concat();
    assert_eq!(table(&on_cores(3, &logs, &options)), truth(&all, &options));

    // The same tid in two logs is two threads.
    options.per_thread = true;
    let rows = on_cores(3, &logs, &options);
    for (log, calls) in logs.logs().iter().zip([first.calls, second.calls]) {
        let is_own = |row: &Row| log.threads().element_offset(row.thread.unwrap()).is_some();
        let own: Vec<_> = rows.iter().copied().filter(is_own).collect();
        assert_eq!(table(&own), truth(&calls, &options));
    }
}

/// One thread's entries (`true`) and exits, a tick apart, in blocks of `block_length` records.
fn one_thread(records: impl IntoIterator<Item = (bool, u32)>, block_length: u64) -> LogSet {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 0));
    for (tick, (is_entry, function)) in (0..).zip(records) {
        if tick % block_length == 0 {
            log.begin_block(1, 1, tick);
        }
        if is_entry {
            log.enter(function, 1)
        } else {
            log.exit(function, 1)
        };
    }
    open(log.finish()).into()
}

#[test]
fn a_call_is_recursive_also_if_another_core_saw_it_recurse() {
    let others = [(true, 2), (false, 2)].repeat(100);
    let recursive = [
        &[(true, 1), (true, 1), (false, 1)][..],
        &others,
        &[(false, 1)],
    ]
    .concat();
    let plain = [&[(true, 1)][..], &others, &[(false, 1)]].concat();
    let logs = one_thread([recursive, plain].concat(), 10);
    let mut options = Options::default();
    options.recursive_only = true;
    let expected = [((1, None), ([2, 1, 203, 203, 203, 203, 204, 103], [0; 3]))];
    for cores in [1, 2, 8] {
        assert_eq!(table(&on_cores(cores, &logs, &options)), expected.into());
    }
}

const MILLION: u32 = 1_000_000;

#[test]
fn a_million_nested_calls() {
    let logs = one_thread((0..2 * MILLION).map(|index| (index < MILLION, 7)), 8000);
    // The durations are the odd numbers.
    let expected = [
        1_000_000,
        1,
        1_000_001,
        1_800_001,
        1_980_001,
        1_999_999,
        1_000_000_000_000,
        1_999_999,
    ];
    assert_eq!(
        table(&on_cores(2, &logs, &Options::default())),
        [((7, None), (expected, [0; 3]))].into()
    );
}

#[test]
fn a_million_functions() {
    let id = |index| index * 200 + 1;
    let logs = one_thread(
        (0..2 * MILLION).map(|index| (index % 2 == 0, id(index / 2))),
        8000,
    );
    let rows = on_cores(2, &logs, &Options::default());
    assert!(rows.iter().map(|row| row.function).eq((0..MILLION).map(id)));
    assert!(rows.iter().all(|row| figures(row) == ([1; 8], [0; 3])));
}

#[test]
fn ten_thousand_threads() {
    let generated = generate(&Recipe {
        threads: 10_000,
        calls: 4,
        buffer_size: 256,
        ..Recipe::plain(1)
    });
    let logs = open(generated.bytes).into();
    let mut options = Options::default();
    for per_thread in [false, true] {
        options.per_thread = per_thread;
        assert!(table(&on_cores(2, &logs, &options)) == truth(&generated.calls, &options));
    }
}
