//! The call tree against the generator's truth, on one core and on many.

use std::collections::BTreeMap;

use fdr_analysis::call_tree::{CallTree, Mark, Options};
use fdr_format::{Header, LogBuilder};
use fdr_generator::{Fate, Recipe, TrueCall, generate};
use fdr_indexer::{Log, LogSet};
use pretty_assertions::assert_eq;

#[derive(Debug, Default, PartialEq)]
struct Sums {
    calls: u64,
    self_ticks: u64,
    total_ticks: u64,
    leaves: (u64, u64),
    callers: (u64, u64),
    /// Unwound, entry lost, unfinished.
    incomplete: [u64; 3],
}

/// A tid and a path.
type Place = (Option<u32>, Vec<u32>);
type ByPath = BTreeMap<Place, Sums>;

fn open(bytes: Vec<u8>) -> LogSet {
    Log::from_bytes("log", bytes).unwrap().into()
}

fn tree_on(cores: usize, logs: &LogSet, options: Options) -> CallTree<'_> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(cores)
        .build()
        .unwrap();
    pool.install(|| CallTree::of(logs, options)).unwrap()
}

/// In the order of the walk.
fn found(tree: &CallTree<'_>) -> Vec<(Place, Sums)> {
    let (mut all, mut path) = (Vec::new(), Vec::new());
    for root in tree.roots() {
        for (depth, node) in root.walk(|_, _| {}) {
            path.truncate(depth);
            assert_eq!(
                node.parent().map(|parent| parent.function()),
                path.last().copied()
            );
            path.push(node.function());
            let sums = Sums {
                calls: node.calls(),
                self_ticks: node.self_ticks(),
                total_ticks: node.total_ticks(),
                leaves: (node.leaves().calls, node.leaves().ticks),
                callers: (node.callers().calls, node.callers().ticks),
                incomplete: [Mark::Unwound, Mark::EntryLost, Mark::Unfinished]
                    .map(|mark| node.marked(mark)),
            };
            all.push((
                (root.thread().map(|thread| thread.tid()), path.clone()),
                sums,
            ));
        }
    }
    all
}

fn truth(calls: &[TrueCall], options: Options) -> ByPath {
    let mut all = ByPath::new();
    for call in calls {
        let sums = all
            .entry((options.per_thread.then_some(call.tid), call.path.clone()))
            .or_default();
        let ticks = call.end - call.start;
        sums.calls += 1;
        sums.self_ticks += call.self_ticks;
        sums.total_ticks += ticks;
        let fates = [Fate::Unwound, Fate::EntryLost, Fate::Unfinished];
        if let Some(index) = fates.iter().position(|&fate| fate == call.fate) {
            sums.incomplete[index] += 1;
        }
        if call.fate == Fate::Complete || call.fate == Fate::Unwound && options.time_unwound {
            // Every callee of the generator's takes time.
            let timed = if ticks == call.self_ticks {
                &mut sums.leaves
            } else {
                &mut sums.callers
            };
            *timed = (timed.0 + 1, timed.1 + ticks);
        }
    }
    all
}

#[test]
fn generated_logs_give_their_true_trees_on_any_number_of_cores() {
    for seed in 0..24 {
        let generated = generate(&Recipe::mixed(seed));
        let logs = open(generated.bytes);
        let mut options = Options::default();
        (options.per_thread, options.time_unwound) = (seed % 3 != 0, seed % 5 < 2);
        let on_one = found(&tree_on(1, &logs, options));
        assert_eq!(found(&tree_on(7, &logs, options)), on_one, "seed {seed}");
        assert_eq!(
            ByPath::from_iter(on_one),
            truth(&generated.calls, options),
            "seed {seed}"
        );
    }
}

#[test]
fn a_callee_that_takes_no_time_is_seen_across_any_split() {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 4096));
    let records = [
        (true, 1),
        (true, 2),
        (false, 2),
        (false, 1),
        (true, 1),
        (false, 1),
    ];
    for (block, (is_entry, id)) in (0..).zip(records.repeat(3)) {
        log.begin_block(1, 1, 100 + block - u64::from(block % 6 == 2));
        if is_entry {
            log.enter(id, 0)
        } else {
            log.exit(id, 0)
        }
        .end_block();
    }
    let logs = open(log.finish());
    for cores in 1..20 {
        let tree = tree_on(cores, &logs, Options::default());
        let outer = tree.roots().next().unwrap().children().next().unwrap();
        assert_eq!(
            (outer.leaves().calls, outer.callers().calls),
            (3, 3),
            "{cores} cores"
        );
    }
}

#[test]
fn a_deep_stack_needs_no_recursion() {
    const DEPTH: u64 = 200_000;
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 23));
    log.begin_block(1, 1, 0);
    (0..DEPTH).for_each(|_| _ = log.enter(1 << 20, 1));
    (0..DEPTH).for_each(|_| _ = log.exit(1 << 20, 1));
    let logs = open(log.finish());
    let tree = tree_on(2, &logs, Options::default());
    let root = tree.roots().next().unwrap();
    assert_eq!(root.total_ticks(), 2 * DEPTH - 1);
    let (depth, leaf) = root.walk(|_, _| {}).last().unwrap();
    assert_eq!((depth as u64, leaf.leaves().calls), (DEPTH - 1, 1));
}
