//! `Diff` on seeded runs of an imaginary service, with heavy tails, drift and preemptions.

use fastrand::Rng;
use fdr_analysis::diff::{Change, Diff, Measure, Options};
use fdr_format::{Header, LogBuilder};
use fdr_indexer::{Log, LogSet};
use fdr_symbols::Symbol;
use pretty_assertions::assert_eq;

const NAMES: [&str; 12] = [
    "worker", "request", "parse", "lookup", "hash", "probe", "evict", "format", "reply", "check",
    "audit", "flush",
];

#[derive(Clone)]
struct Service {
    requests: usize,
    threads: u32,
    /// Multiplies the self time of a function, under one caller or any.
    factor: Option<(&'static str, Option<&'static str>, f64)>,
    /// Multiplies all times, in each thread.
    machine: &'static [f64],
    /// The chance that 4 ms are lost inside a call.
    preemption: f64,
    probes: usize,
    audits: bool,
    first_id: u32,
    ticks_per_second: u64,
}

const USUAL: Service = Service {
    requests: 150,
    threads: 4,
    factor: None,
    machine: &[1.0],
    preemption: 0.0005,
    probes: 3,
    audits: false,
    first_id: 1,
    ticks_per_second: 1_000_000_000,
};

struct Run<'s> {
    service: &'s Service,
    random: Rng,
    log: LogBuilder,
    pace: f64,
    machine: f64,
}

impl Run<'_> {
    fn call(&mut self, name: &str, caller: &str) {
        let service = self.service;
        let index = NAMES.iter().position(|known| *known == name).unwrap();
        let id = service.first_id + index as u32;
        self.log.enter(id, 0);
        let callees = match name {
            "worker" => vec!["request"; service.requests],
            "request" if service.audits => vec!["parse", "lookup", "audit", "reply"],
            "request" => vec!["parse", "lookup", "reply"],
            "parse" => vec!["hash", "check"],
            "lookup" => [vec!["hash"], vec!["probe"; service.probes]].concat(),
            "probe" if self.random.f64() < 0.1 => vec!["evict"],
            "reply" if self.random.f64() < 0.002 => vec!["format", "flush"],
            "reply" => vec!["format"],
            "audit" => vec!["hash"],
            _ => Vec::new(),
        };
        callees.iter().for_each(|callee| self.call(callee, name));

        self.pace = (self.pace + (self.random.f64() - 0.5) / 500.0).clamp(0.98, 1.02);
        let tail = (1.0 - self.random.f64()).powf(-0.3);
        let planted = service.factor.filter(|(function, under, _)| {
            *function == name && under.is_none_or(|under| under == caller)
        });
        let mut nanoseconds =
            1000.0 * tail * self.pace * planted.map_or(1.0, |(.., factor)| factor);
        if self.random.f64() < service.preemption {
            nanoseconds += 4e6;
        }
        self.log.exit(
            id,
            (nanoseconds * self.machine * service.ticks_per_second as f64 / 1e9) as u32,
        );
    }
}

impl Service {
    fn run(&self, seed: u64) -> Log {
        let log = LogBuilder::new(Header::fdr(5, self.ticks_per_second, 1 << 24));
        let mut run = Run {
            service: self,
            random: Rng::with_seed(seed),
            log,
            pace: 1.0,
            machine: 1.0,
        };
        for (tid, &machine) in (1..=self.threads).zip(self.machine.iter().cycle()) {
            run.machine = machine;
            run.log.begin_block(1, tid, 1000);
            run.call("worker", "");
            run.log.end_block();
        }
        let mut log = Log::from_bytes("run", run.log.finish()).unwrap();
        log.symbols_mut()
            .extend((self.first_id..).zip(NAMES.map(Symbol::new)));
        log
    }
}

struct Compared(LogSet, Diff);

fn compare_with(options: Options, before: &Service, after: &Service, seed: u64) -> Compared {
    let logs = LogSet::new(before.run(2 * seed), [after.run(2 * seed + 1)]);
    let diff = Diff::of(&logs, options).unwrap();
    Compared(logs, diff)
}

fn compare(after: &Service, seed: u64) -> Compared {
    compare_with(Options::default(), &USUAL, after, seed)
}

impl Compared {
    fn path(&self, change: &Change) -> String {
        let ids = change.callers.iter().chain([&change.function]);
        ids.map(|&id| self.0.symbols().name(id))
            .collect::<Vec<_>>()
            .join(">")
    }

    /// Where the time went.
    fn causes(&self, changes: &[Change]) -> Vec<String> {
        let causes = changes
            .iter()
            .filter(|change| change.measure != Measure::TotalTime);
        causes
            .map(|change| format!("{:?} {}", change.kind, self.path(change)))
            .collect()
    }

    fn by_function(&self) -> Vec<String> {
        self.causes(&self.1.functions)
    }

    fn by_path(&self) -> Vec<String> {
        self.causes(&self.1.paths)
    }
}

#[test]
fn runs_of_any_length_and_load_differ_in_nothing() {
    for seed in 0..100 {
        let lengths = [(1, 12), (2, 20), (4, 150), (20, 10), (9, 100)];
        let [before, after] = [seed % 5, seed / 5 % 5].map(|index| {
            let (threads, requests) = lengths[index as usize];
            Service {
                threads,
                requests,
                ..USUAL
            }
        });
        let after = Service {
            preemption: [0.0, 0.001, 0.005][seed as usize % 3],
            ..after
        };
        let Compared(_, diff) = compare_with(Options::default(), &before, &after, seed);
        // A rare function that only one run reaches is a fact, and is told if it takes much time.
        let is_rare = |change: &&Change| {
            change.measure == Measure::Calls && change.calls[0] + change.calls[1] < 8
        };
        let found: Vec<_> = diff
            .functions
            .iter()
            .chain(&diff.paths)
            .filter(|change| !is_rare(change))
            .collect();
        assert!(found.is_empty(), "seed {seed}: {found:?}");
        assert!(diff.compared >= 5, "seed {seed}");
    }
}

#[test]
fn a_slower_or_faster_function_is_the_only_cause_whatever_the_ids_and_clock() {
    for seed in 0..10 {
        let (factor, kind) = [(1.5, "Slower"), (0.6, "Faster")][seed as usize % 2];

        let after = Service {
            factor: Some(("probe", None, factor)),
            requests: 400,
            first_id: [5, 1 << 20][seed as usize / 5],
            ticks_per_second: 2_600_000_000,
            ..USUAL
        };
        let compared = compare(&after, seed);
        assert_eq!(
            compared.by_function(),
            [format!("{kind} probe")],
            "seed {seed}"
        );
        assert_eq!(
            compared.by_path(),
            [format!("{kind} worker>request>lookup>probe")],
            "seed {seed}"
        );

        let own = compared
            .1
            .functions
            .iter()
            .find(|change| change.measure == Measure::SelfTime)
            .unwrap();

        assert!(own.ratio[0] < factor && factor < own.ratio[1], "{own:?}");
        // The tail's mean is 1 / 0.7.
        let cost = (factor - 1.0) * 1000.0 / 0.7 * 4800.0;
        assert!((own.extra_ticks / cost - 1.0).abs() < 0.2, "{own:?}");
    }
}

#[test]
fn a_change_under_one_caller_is_found_by_its_path() {
    let compared = compare(
        &Service {
            factor: Some(("hash", Some("parse"), 2.0)),
            ..USUAL
        },
        0,
    );
    assert_eq!(compared.by_path(), ["Slower worker>request>parse>hash"]);
}

#[test]
fn calls_are_counted_for_each_call_of_the_caller() {
    for (probes, kind) in [(4, "MoreCalls"), (1, "FewerCalls")] {
        let compared = compare(
            &Service {
                probes,
                requests: 70,
                ..USUAL
            },
            1,
        );
        assert_eq!(compared.by_function(), [format!("{kind} lookup>probe")]);
        assert_eq!(
            compared.by_path(),
            [format!("{kind} worker>request>lookup>probe")]
        );
        let rate = compared
            .1
            .functions
            .iter()
            .find(|change| change.measure == Measure::CallsPerCaller);
        assert_eq!(rate.unwrap().values, [3.0, probes as f64]);
    }
}

#[test]
fn only_the_top_of_a_new_or_gone_branch_is_listed() {
    let (with, without) = (
        Service {
            audits: true,
            preemption: 0.0,
            ..USUAL
        },
        Service {
            preemption: 0.0,
            ..USUAL
        },
    );
    for (before, after, kind) in [(&without, &with, "New"), (&with, &without, "Gone")] {
        let compared = compare_with(Options::default(), before, after, 2);
        assert_eq!(compared.by_function(), [format!("{kind} audit")]);
        assert_eq!(compared.by_path(), [format!("{kind} worker>request>audit")]);
    }
}

#[test]
fn rare_and_lifelong_functions_have_too_few_calls() {
    let service = Service {
        threads: 10,
        preemption: 0.0,
        ..USUAL
    };
    let after = Service {
        factor: Some(("flush", None, 3.0)),
        requests: 300,
        ..service.clone()
    };
    let Compared(logs, diff) = compare_with(Options::default(), &service, &after, 3);
    let names: Vec<_> = diff
        .too_few_calls
        .iter()
        .map(|&id| logs.symbols().name(id))
        .collect();
    assert_eq!(
        (names, diff.functions),
        (vec!["worker".into(), "flush".into()], vec![])
    );
}

#[test]
fn a_regression_is_in_total_time_and_surely_beyond_the_limit() {
    let compared = compare(
        &Service {
            factor: Some(("check", None, 2.0)),
            ..USUAL
        },
        4,
    );
    let beyond = |limit| {
        let functions = compared
            .1
            .regressions(limit)
            .filter(|change| change.callers.is_empty());
        let mut names: Vec<_> = functions.map(|change| compared.path(change)).collect();
        names.sort();
        names
    };
    assert_eq!(beyond(0.1), ["check", "parse"]);
    assert_eq!(beyond(0.5), ["check"]);
    assert_eq!(beyond(1.1), [""; 0]);
}

#[test]
fn the_machine_is_discounted_between_runs_and_within_them() {
    let (absolute, mut relative) = (Options::default(), Options::default());
    relative.absolute = false;
    let compare = |after: &Service, seed| compare_with(relative, &USUAL, after, seed);
    let slow = Service {
        machine: &[1.5],
        ..USUAL
    };
    let Compared(_, diff) = compare(&slow, 5);
    assert!((diff.common_ratio.unwrap() - 1.5).abs() < 0.1);
    assert_eq!(diff.functions, []);
    assert!(compare_with(absolute, &USUAL, &slow, 5).by_function().len() >= 8);
    // No machine explains this much.
    assert!(
        compare(
            &Service {
                machine: &[2.5],
                ..USUAL
            },
            5
        )
        .by_function()
        .len()
            >= 8
    );

    let unsteady = Service {
        machine: &[0.6, 1.7],
        factor: Some(("probe", None, 1.5)),
        ..USUAL
    };
    assert_eq!(compare(&unsteady, 6).by_function(), ["Slower probe"]);
    let compared = compare_with(absolute, &USUAL, &unsteady, 6);
    assert_eq!(compared.by_function(), [""; 0]);
    assert!(!compared.1.noisy.is_empty());
}

#[test]
fn logs_with_every_kind_of_incomplete_call_equal_themselves() {
    for seed in 0..24 {
        let log = Log::from_bytes(
            "log",
            fdr_generator::generate(&fdr_generator::Recipe::mixed(seed)).bytes,
        )
        .unwrap();
        let diff = Diff::of(&LogSet::new(log.clone(), [log]), Options::default()).unwrap();
        assert_eq!(
            (diff.functions, diff.paths, diff.noisy),
            (vec![], vec![], vec![]),
            "seed {seed}"
        );
        assert_eq!(diff.runs[0], diff.runs[1]);
    }
}

#[test]
fn a_service_that_mostly_waits_shows_a_slower_request() {
    const WAIT: u32 = 1;
    const REQUEST: u32 = 2;
    let run = |request_ns| {
        let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
        log.begin_block(1, 1, 0);
        for _ in 0..1000 {
            log.enter(WAIT, 0).exit(WAIT, 1_000_000);
            log.enter(REQUEST, 0).exit(REQUEST, request_ns);
        }
        log.end_block();
        Log::from_bytes("run", log.finish()).unwrap()
    };
    let logs = LogSet::new(run(500), [run(800)]);
    let diff = Diff::of(&logs, Options::default()).unwrap();
    let slower = Vec::from_iter(diff.regressions(0.1).map(|change| change.function));
    assert_eq!(slower.first(), Some(&REQUEST));
}
