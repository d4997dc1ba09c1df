//! `fdr tree`, and the library's walker under it.

use std::collections::{BTreeMap, BTreeSet};

use fdr_analysis::tree::{Direction, Options, Profile, Subject, Walker};
use fdr_format::Extension;
use fdr_format::extension::{Frame, SampleKind, SideKind};
use fdr_indexer::Log;
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::logs::{HOSTILE_TEXT, SQLITE, hostile};
use crate::run::{fdr, fdr_on, items};
use crate::stack_log::{StackLog, allocations};

/// Each node, before those under it: its path, count, inclusive and exclusive total.
pub fn rows(tree: &Value) -> Vec<String> {
    fn add(prefix: &str, nodes: &Value, rows: &mut Vec<String>) {
        for node in items(nodes) {
            let path = format!("{prefix}{} ", node["name"].as_str().unwrap());
            rows.push(format!(
                "{path}{} {} {}",
                node["count"], node["inclusive"], node["exclusive"]
            ));
            add(&path, &node["children"], rows);
        }
    }
    let mut rows = Vec::new();
    add("", &tree["roots"], &mut rows);
    rows
}

fn weighed(stacks: &[(&str, u64)]) -> Vec<u8> {
    let mut log = StackLog::new();
    for &(path, weight) in stacks {
        log.add(path, |sample| sample.weight = weight);
    }
    log.finish()
}

#[test]
fn recursion_counts_once_in_either_direction() {
    let log = weighed(&[
        ("main f g f", 3),
        ("main f", 2),
        ("main g", 1),
        ("main f g f", 1),
    ]);
    let down = fdr_on(&log, "tree --of samples --strict -f json").json();
    assert_eq!(
        (&down["total"], &down["total_cpu_ns"]),
        (&json!(7), &json!(7_000_000))
    );
    assert_eq!(
        rows(&down),
        [
            "main 7 7 0",
            "main f 6 6 6",
            "main f g 4 5 1",
            "main f g f 4 6 6",
            "main g 1 5 1"
        ]
    );
    let up = fdr_on(&log, "tree --bottom-up -f json").json();
    let wanted = [
        "f 6 6 6",
        "f g 4 5 1",
        "f g f 4 6 6",
        "f g f main 4 7 0",
        "f main 2 7 0",
        "g 1 5 1",
        "g main 1 7 0",
    ];
    assert_eq!(rows(&up), wanted);
    let rooted = fdr_on(&log, "tree --root g -f json").json();
    assert_eq!(rows(&rooted), ["g 5 5 1", "g f 4 4 4"]);
    fdr_on(&log, "tree --function g").exits(1).says("--root");
    fdr_on(&log, "tree --lines")
        .exits(0)
        .says("no address has a line");
    fdr_on(&log, "tree --debug-dir nowhere").exits(2);
    fdr_on(&log, "tree --root mian").exits(1).says("`main`");
}

type Nodes = BTreeMap<Vec<String>, [u64; 3]>;

/// Goes down twice everywhere, so that the walker has to read its stacks again.
fn walk(walker: &mut Walker<'_>, path: &mut Vec<String>, nodes: &mut Nodes) {
    for _ in 0..2 {
        if !walker.down() {
            return;
        }
        let mut counts = Vec::new();
        loop {
            path.push(walker.name().into());
            let amounts = [walker.amount(), walker.inclusive(), walker.exclusive()];
            nodes.insert(path.clone(), amounts.map(|amount| amount.count));
            counts.push(walker.amount().count);
            walk(walker, path, nodes);
            path.pop();
            if !walker.next_sibling() {
                break;
            }
        }
        assert!(counts.is_sorted_by(|a, b| a >= b));
        assert_eq!(walker.sibling_count(), counts.len());
        assert!(walker.up());
    }
}

#[test]
fn the_walker_agrees_with_counting_every_prefix() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let stacks: Vec<(Vec<String>, u64)> = (0..60)
            .map(|_| {
                (
                    (0..random.usize(1..6))
                        .map(|_| random.char('a'..='d').into())
                        .collect(),
                    random.u64(1..9),
                )
            })
            .collect();
        let mut log = StackLog::new();
        for (path, weight) in &stacks {
            log.add(&path.join(" "), |sample| sample.weight = *weight);
        }
        let logs = Log::from_bytes("log", log.finish()).unwrap().into();
        let profile = Profile::of(&logs, Subject::Samples, &Options::default()).unwrap();
        let sum = |counts: &dyn Fn(&[String]) -> bool| -> u64 {
            stacks
                .iter()
                .filter(|(path, _)| counts(path))
                .map(|(_, weight)| weight)
                .sum()
        };
        for direction in [Direction::TopDown, Direction::BottomUp] {
            let mut wanted = Nodes::new();
            for (mut path, weight) in stacks.clone() {
                if direction == Direction::BottomUp {
                    path.reverse();
                }
                for (depth, name) in path.iter().enumerate() {
                    let totals = [
                        0,
                        sum(&|path| path.contains(name)),
                        sum(&|path| path.last() == Some(name)),
                    ];
                    wanted.entry(path[..=depth].to_vec()).or_insert(totals)[0] += weight;
                }
            }
            let mut found = Nodes::new();
            walk(&mut profile.walk(direction), &mut Vec::new(), &mut found);
            assert_eq!(found, wanted, "seed {seed}");
        }
    }
}

#[test]
fn allocations_have_bytes_and_classes_and_end_outside_the_allocator() {
    let mut log = StackLog::new();
    log.add("main small _Znwm malloc", |sample| {
        allocations(1000, 8)(sample);
        sample.class = b"nodes";
    });
    log.add("main large malloc", allocations(2, 1_000_000));
    log.add("main spin", |_| {});
    let log = log.finish();
    let table = "\
2.01 MB in 1,002 allocations

 share      bytes    allocations  inclusive  exclusive  function
100.0%    2.01 MB          1,002    2.01 MB        0 B  main
 99.6%    2.00 MB              2    2.00 MB    2.00 MB    large
  0.4%    8.00 kB          1,000    8.00 kB    8.00 kB    small
";
    assert_eq!(fdr_on(&log, "tree --of allocs").text(), table);
    let nodes = fdr_on(&log, "tree --class nodes --bottom-up -f json").json();
    assert_eq!(
        rows(&nodes),
        ["small 1000 1000 1000", "small main 1000 1000 0"]
    );
    assert_eq!(
        (&nodes["total_bytes"], &nodes["roots"][0]["exclusive_bytes"]),
        (&json!(8000), &json!(8000))
    );
    let whole = fdr_on(
        &log,
        "tree --of allocs --keep-allocator --bottom-up -f json",
    )
    .json();
    assert_eq!(rows(&whole)[0], "malloc 1002 1002 1002");
    fdr_on(&log, "tree --of allocs --class node")
        .exits(0)
        .says(r#"the classes are "", "nodes""#);
    fdr_on(&log, "tree --of calls --class nodes").exits(2);
}

#[test]
fn cut_stacks_lost_samples_and_mixed_kinds_are_told() {
    let mut log = StackLog::new();
    log.add("f g", |sample| (sample.cut, sample.weight) = (true, 2));
    log.add("main f", |sample| sample.kind = SampleKind::Backtrace);
    log.add("", |_| {});
    log.table(Extension::Lost {
        kind: SideKind::Sample,
        overwritten: 70,
        dropped: 5,
    });
    let log = log.finish();
    let ran = fdr_on(&log, "tree -f json")
        .says("3 of 4 samples lack")
        .says("replaced 70")
        .says("--of cpu");
    let tree = ran.says("could not keep a sample (5 times)").json();
    assert_eq!(
        rows(&tree),
        [
            "[cut] 3 3 1",
            "[cut] f 2 3 1",
            "[cut] f g 2 2 2",
            "main 1 1 0",
            "main f 1 3 1"
        ]
    );
    let told = json!([
        tree["cut"],
        tree["overwritten_samples"],
        tree["dropped_samples"],
        tree["total_cpu_ns"]
    ]);
    assert_eq!(told, json!([3, 70, 5, 3_000_000]));
    assert_eq!(
        fdr_on(&log, "tree --of backtraces -f json").json()["total"],
        1
    );
    fdr_on(&log, "tree --root main").says("cut before --root could be seen: 3 samples");
}

#[test]
fn the_usual_filters_choose_samples() {
    let mut log = StackLog::new();
    for (name, tid, tick) in [("early", 2, 0), ("late", 2, 5000), ("other", 3, 5000)] {
        log.add(name, |sample| (sample.tid, sample.tick) = (tid, tick));
    }
    let log = log.finish();
    assert_eq!(
        rows(&fdr_on(&log, "tree --thread 2 --from 1us -f json").json()),
        ["late 1 1 1"]
    );
    assert_eq!(fdr_on(&log, "tree --to 1us").stderr, "");
}

#[test]
fn each_address_is_resolved_once_whatever_the_samples_logs_and_module_ids() {
    let logs = [1, 2].map(|first| {
        let mut log = StackLog::new();
        for id in [first, 7] {
            log.table(Extension::Module {
                id,
                build_id: b"id",
                path: b"/nowhere/app",
            });
            for sample in 0..1000 {
                log.add_frames(
                    &[Frame::new(id, sample % 50), Frame::new(id, sample % 7)],
                    |_| {},
                );
            }
        }
        Log::from_bytes("log", log.finish()).unwrap()
    });
    let [first, second] = logs;
    let logs = fdr_indexer::LogSet::new(first, [second]);
    let profile = Profile::of(&logs, Subject::Samples, &Options::default()).unwrap();
    let frames = profile.frames().unwrap();
    assert_eq!(
        (
            profile.total().count,
            frames.resolved().len(),
            frames.missing().len()
        ),
        (4000, 50, 1)
    );
    let symbol = frames.get(1, Frame::new(2, 0x21)).unwrap().symbol;
    assert_eq!(frames.functions().name(symbol), "app+0x21");
}

#[test]
fn the_sections_of_a_split_function_are_one_function() {
    let log = weighed(&[
        ("f.cold", 1),
        ("f.__part.3", 2),
        ("f.eh", 4),
        ("f.__uniq.15.cold", 8),
    ]);
    assert_eq!(rows(&fdr_on(&log, "tree -f json").json()), ["f 15 15 15"]);
}

#[test]
fn a_compilers_clones_are_one_function_but_not_the_same_code() {
    let log = weighed(&[("_Z1fv", 1), ("_Z1fv.part.0.cold", 2)]);
    assert_eq!(rows(&fdr_on(&log, "tree -f json").json()), ["f() 3 3 3"]);
    let code = rows(&fdr_on(&log, "tree --no-inline -f json").json());
    assert_eq!(code, ["f() (.part.0.cold) 2 2 2", "f() 1 1 1"]);
}

#[test]
fn a_very_deep_stack_is_written_whole_or_cut_with_a_warning() {
    let log = weighed(&[(&"f g ".repeat(50_000), 1)]);
    for direction in ["", "--bottom-up"] {
        let text = fdr_on(
            &log,
            &format!("tree -f json --strict --max-depth 100000 {direction}"),
        )
        .text();
        assert_eq!(text.matches("\"inclusive\":1,").count(), 100_000);
        assert_eq!(text.matches("]}").count(), 100_001);
    }
    let table = fdr_on(&log, "tree")
        .says("warning")
        .says("more than 4096 frames")
        .text();
    assert!(table.ends_with(" 4095: g\n"));
}

#[test]
fn trees_of_calls_agree_with_stack() {
    let run = |command: &str| {
        fdr(&format!(
            "{command} {SQLITE} -m sqlite-tail/map.yaml --tick-rate 1000000000 -f json"
        ))
        .json()
    };
    let stack = run("stack");
    let (mut path, mut down, mut up) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    let mut totals = BTreeMap::<&str, [u64; 2]>::new();
    for node in items(&stack["threads"][0]["stacks"]) {
        let (name, own) = (
            node["function"].as_str().unwrap(),
            node["self_ns"].as_u64().unwrap(),
        );
        path.truncate(node["depth"].as_u64().unwrap() as usize);
        path.push(name);
        down.insert(path.clone(), node["total_ns"].as_u64().unwrap());
        for from in 0..path.len() {
            *up.entry(path[from..].iter().rev().copied().collect::<Vec<_>>())
                .or_default() += own;
        }
        for name in BTreeSet::from_iter(path.clone()) {
            totals.entry(name).or_default()[0] += own;
        }
        totals.entry(name).or_default()[1] += own;
    }
    for (command, counts) in [("tree --of calls", down), ("tree --bottom-up", up)] {
        let tree = run(command);
        assert_eq!(tree["total"], stack["threads"][0]["total_ns"]);
        let wanted = counts.iter().map(|(path, count)| {
            let [inclusive, exclusive] = totals[path[path.len() - 1]];
            format!("{} {count} {inclusive} {exclusive}", path.join(" "))
        });
        assert_eq!(BTreeSet::from_iter(rows(&tree)), wanted.collect());
    }
}

#[test]
fn incomplete_calls_are_marked_and_names_stay_text() {
    for direction in ["", "--bottom-up"] {
        assert!(
            fdr(&format!("tree exceptions/log.xray --all {direction}"))
                .text()
                .contains(" unwound")
        );
    }
    assert_eq!(
        fdr_on(&hostile(), "tree -f json").json()["roots"][0]["name"],
        HOSTILE_TEXT
    );
    assert!(!fdr_on(&hostile(), "tree").text().contains('\u{1b}'));
    let empty = fdr_on(&hostile(), "tree --of allocs -f json")
        .says("--alloc")
        .json();
    assert_eq!((&empty["total"], &empty["roots"]), (&json!(0), &json!([])));
}
