//! Both ways of measuring, against sorting.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fdr_generator::{Recipe, generate};
use fdr_indexer::{Call, Entry, Log, Thread};
use pretty_assertions::assert_eq;

use super::*;

/// Makes a value of each call's id, so that any distribution can be tried.
struct Shaped {
    shape: fn(&mut fastrand::Rng) -> u64,
    threads_begun: AtomicUsize,
}

impl Shaped {
    fn new(shape: fn(&mut fastrand::Rng) -> u64) -> Self {
        Self {
            shape,
            threads_begun: AtomicUsize::new(0),
        }
    }
}

impl Sampler for Shaped {
    type Key = u32;
    type Frame = ();

    fn root(&self, _: usize, _: &Thread) {
        self.threads_begun.fetch_add(1, Relaxed);
    }

    fn enter(&self, _: &Entry, (): &()) {}

    fn sample(&self, call: &Call, (): &(), (): &()) -> Option<(u32, u64)> {
        Some((
            call.function,
            (self.shape)(&mut fastrand::Rng::with_seed(call.id)),
        ))
    }
}

const SHAPES: [fn(&mut fastrand::Rng) -> u64; 7] = [
    |_| 7,
    |random| random.u64(..),
    |random| random.u64(20..200),
    |random| random.u64(..) >> random.u32(..64),
    |random| u64::MAX - random.u64(..300),
    |random| [0, 1 << 40, u64::MAX][random.usize(..3)],
    |random| {
        if random.u32(..20) == 0 {
            random.u64(..1 << 30)
        } else {
            random.u64(..500)
        }
    },
];
const FRACTIONS: [f64; 7] = [0.99, 0.0, 0.5, 0.5, 0.501, 0.9, 1.0];

fn logs(functions: u32, calls: usize) -> LogSet {
    let recipe = Recipe {
        threads: 3,
        functions,
        calls,
        buffer_size: 4096,
        ..Recipe::plain(1)
    };
    Log::from_bytes("generated", generate(&recipe).bytes)
        .unwrap()
        .into()
}

fn sorted(logs: &LogSet, sampler: &Shaped) -> BTreeMap<u32, Vec<u64>> {
    let mut all = BTreeMap::<u32, Vec<u64>>::new();
    for call in logs.logs()[0].threads().iter().flat_map(Thread::calls) {
        let (key, value) = sampler.sample(&call, &(), &()).unwrap();
        all.entry(key).or_default().push(value);
    }
    all.values_mut().for_each(|values| values.sort_unstable());
    all
}

fn within(logs: &LogSet, sampler: &Shaped, limits: Limits) -> Result<Vec<Quantiles<u32>>, Error> {
    let probe = |log| Sampling { sampler, log };
    let summaries = summarize(logs, (&probe, &probe), &FRACTIONS, limits)?;
    Ok(summaries
        .drain(|key, totals, values| (key, totals.count, values.to_vec()))
        .collect())
}

#[test]
fn any_budget_gives_the_percentiles_that_sorting_gives() {
    for logs in [logs(1, 1), logs(3, 3000), logs(300, 500)] {
        for sampler in SHAPES.map(Shaped::new) {
            let expected = sorted(&logs, &sampler).into_iter().map(|(key, values)| {
                let at = |fraction| {
                    values[((values.len() as f64 * fraction) as usize).min(values.len() - 1)]
                };
                (key, values.len() as u64, FRACTIONS.map(at).to_vec())
            });
            let expected: Vec<_> = expected.collect();
            assert_eq!(quantiles(&logs, &sampler, &FRACTIONS).unwrap(), expected);
            for budget in [300, 20_000] {
                assert_eq!(
                    within(&logs, &sampler, Limits { budget, ..LIMITS }).unwrap(),
                    expected
                );
            }
        }
    }
}

#[test]
fn totals_are_exact_also_beyond_64_bits() {
    let logs = logs(3, 3000);
    for sampler in SHAPES.map(Shaped::new) {
        let expected = sorted(&logs, &sampler).into_iter().map(|(key, values)| {
            let n = values.len();
            let statistics = Statistics {
                count: n as u64,
                min: values[0],
                median: values[n / 2],
                p90: values[n * 9 / 10],
                p99: values[n * 99 / 100],
                max: values[n - 1],
                sum: values.iter().copied().map(u128::from).sum(),
            };
            (key, statistics)
        });
        assert_eq!(
            measure(&logs, &sampler).unwrap(),
            expected.collect::<Vec<_>>()
        );

        let probe = |log| Sampling {
            sampler: &sampler,
            log,
        };
        let with = |budget| summarize(&logs, (&probe, &probe), &[], Limits { budget, ..LIMITS });
        assert_eq!(with(0).unwrap(), with(LIMITS.budget).unwrap());
    }
}

#[test]
fn values_that_repeat_need_one_pass_in_less_room_than_they_take() {
    let logs = logs(2, 20_000);
    let one_core = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .unwrap();
    let passes = |shape| {
        let sampler = Shaped::new(shape);
        one_core
            .install(|| {
                within(
                    &logs,
                    &sampler,
                    Limits {
                        budget: 100_000,
                        ..LIMITS
                    },
                )
            })
            .unwrap();
        sampler.threads_begun.into_inner() / 3
    };
    assert_eq!(passes(SHAPES[6]), 1);
    assert_eq!(passes(SHAPES[1]), 4);
}

#[test]
fn keys_that_share_a_slot_keep_their_own_values() {
    let (logs, sampler) = (logs(5000, 20_000), Shaped::new(SHAPES[6]));
    let expected = sorted(&logs, &sampler).into_iter().map(|(key, values)| {
        let count = values.len();
        (key, count as u64, vec![values[count / 2]])
    });
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    let found = one_core
        .unwrap()
        .install(|| quantiles(&logs, &sampler, &[0.5]));
    assert!(expected.len() > 2048);
    assert_eq!(found.unwrap(), expected.collect::<Vec<_>>());
}

#[test]
fn too_many_keys_are_refused() {
    let (logs, sampler) = (logs(10, 500), Shaped::new(SHAPES[0]));
    assert_eq!(
        within(
            &logs,
            &sampler,
            Limits {
                budget: 0,
                keys: 10
            }
        )
        .unwrap()
        .len(),
        10
    );
    let refused = within(&logs, &sampler, Limits { budget: 0, keys: 9 });
    assert!(matches!(refused, Err(Error::TooMany { limit: 9, .. })));
}
