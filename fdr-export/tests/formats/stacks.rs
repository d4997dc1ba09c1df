//! Folded stacks and flame graphs. `consumers/` has the tests in pprof and a browser.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use fdr_analysis::tree::{Direction, Profile, Subject};
use fdr_export::{Format, Options, StackFormat};
use fdr_fixtures::logs::{HOSTILE_TEXT, SQLITE, one_call, two_threads};
use fdr_fixtures::stack_log::{StackLog, allocations};
use fdr_format::{Header, LogBuilder};
use pretty_assertions::assert_eq;

use crate::support::{open, open_with_map, write, write_with};

const FOLDED: Format = Format::Stacks(StackFormat::Folded);
const FLAMEGRAPH: Format = Format::Stacks(StackFormat::Flamegraph);

fn per_thread(options: &mut Options) {
    options.stacks.per_thread = true;
}

/// The text of a log's samples, with the default options after `change`.
fn of_samples(log: &[u8], format: Format, change: impl FnOnce(&mut Options)) -> String {
    write_with(&open(log), format, |options| {
        options.of = Subject::Samples;
        change(options);
    })
    .text()
}

/// The tooltips of an SVG's frames, sorted.
fn titles(svg: &str) -> Vec<&str> {
    let groups = svg.split("<g><title>").skip(1);
    let mut titles = Vec::from_iter(groups.map(|group| group.split_once("</title>").unwrap().0));
    titles.sort_unstable();
    titles
}

fn drawn_by_inferno(folded: &str) -> String {
    let mut svg = Vec::new();
    inferno::flamegraph::from_lines(&mut Default::default(), folded.lines(), &mut svg).unwrap();
    String::from_utf8(svg).unwrap()
}

fn recursion(depth: usize) -> Vec<u8> {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 24));
    log.begin_block(1, 1, 1000);
    (0..depth).for_each(|_| _ = log.enter(1, 1));
    (0..depth).for_each(|_| _ = log.exit(1, 1));
    log.finish()
}

#[test]
fn folded_stacks_add_up_to_every_node_of_the_tree() {
    let log = open_with_map(SQLITE);
    let mut sums = BTreeMap::<String, u64>::new();
    for line in write(&log, FOLDED).text().lines() {
        let (stack, own) = line.rsplit_once(' ').unwrap();
        let ends = stack.match_indices(';').map(|(at, _)| at);
        for end in ends.chain([stack.len()]) {
            *sums.entry(stack[..end].into()).or_default() += own.parse::<u64>().unwrap();
        }
    }
    let logs = log.into();
    let profile = Profile::of(&logs, Subject::Calls, &Default::default()).unwrap();
    let (mut walker, mut path) = (profile.walk(Direction::TopDown), Vec::new());
    let mut wanted = BTreeMap::<String, u64>::new();
    while walker.down() || walker.skip_branch() {
        path.truncate(walker.depth() - 1);
        path.push(walker.name());
        *wanted.entry(path.join(";")).or_default() += walker.amount().count;
    }
    wanted.retain(|_, time| *time > 0);
    assert!(wanted.len() > 100);
    assert_eq!(sums, wanted);
}

#[test]
fn threads_get_a_frame_only_if_asked() {
    let calls = open(&two_threads());
    assert_eq!(write(&calls, FOLDED).text(), "#1 6000000\n");
    assert_eq!(
        write_with(&calls, FOLDED, per_thread).text(),
        "thread_10;#1 3000000\nthread_20;#1 3000000\n"
    );
    let svg = write_with(&calls, FLAMEGRAPH, per_thread).text();
    assert!(svg.contains("thread_20 (3,000,000 ns, 50.00%)"));

    let mut log = StackLog::new();
    for tid in [9, 4, 9] {
        log.add("main work", |sample| sample.tid = tid);
    }
    let log = log.finish();
    assert_eq!(of_samples(&log, FOLDED, |_| {}), "main;work 3\n");
    assert_eq!(
        of_samples(&log, FOLDED, per_thread),
        "thread_4;main;work 1\nthread_9;main;work 2\n"
    );
}

#[test]
fn samples_count_by_weight_and_allocations_by_bytes() {
    let mut log = StackLog::new();
    log.add("main _Z4worki", |sample| sample.weight = 5);
    log.add("main", |sample| sample.class = b"idle");
    log.add("main grow malloc", allocations(3, 100));
    let log = log.finish();
    let folded = |change: fn(&mut Options)| of_samples(&log, FOLDED, change);
    assert_eq!(folded(|_| {}), "main;work(int) 5\nmain 1\n");
    assert_eq!(
        folded(|it| it.stacks.mangled = true),
        "main;_Z4worki 5\nmain 1\n"
    );
    assert_eq!(
        folded(|it| it.stacks.classes.push("idle".into())),
        "main 1\n"
    );
    assert_eq!(folded(|it| it.of = Subject::Allocations), "main;grow 300\n");
}

#[test]
fn a_deep_stack_is_cut_and_keeps_its_time() {
    let two_frames = |depth| {
        write_with(&open(&recursion(depth)), FOLDED, |options| {
            options.max_depth = NonZeroUsize::new(2)
        })
    };
    assert_eq!(two_frames(5).warns("--max-depth").text(), "#1;#1 7\n#1 2\n");
    two_frames(2).strict();

    let written = write(&open(&recursion(4000)), FLAMEGRAPH);
    let svg = written.warns("too large for a browser").text();
    assert!(svg.contains("all (7,999 ns, 100%)"));
}

#[test]
fn inferno_reads_any_name_as_one_frame() {
    for (name, shown) in [
        ("drop<[u8; 4]>", "drop&lt;[u8: 4]&gt;"),
        ("two\nlines\r\u{2028}", "two\\nlines\\r\\u{2028}"),
        ("step 2", "step\u{a0}2"),
        ("step 2.5 ", "step\u{a0}2.5"),
        ("# remark", "#\u{a0}remark"),
        ("#", "#?"),
        (" ", "?"),
    ] {
        let svg = drawn_by_inferno(&write(&open(&one_call(name)), FOLDED).text());
        let names = titles(&svg).into_iter();
        let names = names.map(|title| title.rsplit_once(" (").unwrap().0);
        assert_eq!(Vec::from_iter(names.filter(|&name| name != "all")), [shown]);
    }
    let folded = write_with(&open(&one_call(HOSTILE_TEXT)), FOLDED, per_thread).text();
    assert_eq!(titles(&drawn_by_inferno(&folded)).len(), 3);
}

#[test]
fn a_frame_is_not_split_by_a_sibling_whose_name_begins_alike() {
    let mut log = StackLog::new();
    for path in ["read", "read16", "read wait_[k]", "read [u8;4]"] {
        log.add(path, |_| {});
    }
    let wanted = [
        "[u8;4] (1 samples, 25.00%)",
        "all (4 samples, 100%)",
        "read (3 samples, 75.00%)",
        "read16 (1 samples, 25.00%)",
        "wait_[k] (1 samples, 25.00%)",
    ];
    let svg = of_samples(&log.finish(), FLAMEGRAPH, |_| {});
    assert_eq!(titles(&svg), wanted);
}

#[test]
fn frames_too_narrow_to_draw_still_count() {
    let mut log = StackLog::new();
    log.add("main", |sample| sample.weight = 99_998);
    log.add("main rare", |_| {});
    log.add("rare", |_| {});
    let wanted = [
        "[other] (1 samples, 0.00%)",
        "all (100,000 samples, 100%)",
        "main (99,999 samples, 100.00%)",
    ];
    let svg = of_samples(&log.finish(), FLAMEGRAPH, |_| {});
    assert_eq!(titles(&svg), wanted);
}
