//! Allocation samples of real programs.

use std::fs;

use fdr_analysis::tree::{Direction, Options, Profile, Subject};
use fdr_indexer::{Log, LogSet, Sample, SampleKind};
use pretty_assertions::assert_eq;

use crate::support::*;

const CC: &str = "gcc -O2 -g -pthread -fomit-frame-pointer";
const JEMALLOC: &str = "libjemalloc.so.2";

fn allocations(log: &Log) -> impl Iterator<Item = Sample<'_>> {
    log.samples()
        .filter(|sample| sample.kind == SampleKind::Allocation)
}

/// The name of the function that a sample's stack begins in.
fn innermost(log: &Log, sample: &Sample) -> String {
    let name = log.code_name(sample.frames.iter().next().unwrap());
    name.map_or("?".into(), |name| name.name.to_string())
}

/// Describes, in order, the samples of the sizes that the programs set aside for that.
fn marked(log: &Log, describe: impl Fn(&Sample) -> String) -> Vec<(u64, String)> {
    // Also a size that has failed.
    let is_marked = |size| (1001..=1014).contains(&size) || size == 1999 || size > 1 << 40;
    let samples = allocations(log).filter(|sample| is_marked(sample.value));
    let samples = samples.inspect(|sample| assert_eq!(sample.weight, 1));
    let mut found: Vec<_> = samples
        .map(|sample| (sample.value, describe(&sample)))
        .collect();
    found.sort();
    found
}

fn callers(scratch: &Scratch) -> Vec<(u64, String)> {
    let log = scratch.log("run.fdr");
    // The C library has several names for it.
    marked(&log, |sample| {
        innermost(&log, sample).replace("__strdup", "strdup")
    })
}

fn sizes(scratch: &Scratch) -> Vec<u64> {
    callers(scratch).into_iter().map(|(size, _)| size).collect()
}

fn class_of(sample: &Sample) -> String {
    String::from_utf8_lossy(sample.class).into()
}

fn pairs(pairs: &[(u64, &str)]) -> Vec<(u64, String)> {
    pairs
        .iter()
        .map(|&(size, text)| (size, text.into()))
        .collect()
}

/// Checks the logs of `chain.c`, or of its twin, whose functions' names begin with `scope`.
#[track_caller]
fn check_chain(scratch: &Scratch, scope: &str) {
    assert_eq!(scratch.log("off.fdr").samples().count(), 0);
    let log = scratch.log("on.fdr");
    assert_eq!(log.samples().count(), 50_000);
    assert!(allocations(&log).all(|it| (it.weight, it.value, it.class) == (1, 24, b"objects")));

    let logs = LogSet::from(log);
    let code = ["main_a", "boo"];
    let functions = ["main_a", "boo", "foo", "choo"];
    for (no_inline, chain) in [(true, &code[..]), (false, &functions)] {
        let mut options = Options::default();
        (options.no_inline, options.root) = (no_inline, Some("main_a".into()));
        options.classes = vec!["objects".into()];
        let profile = Profile::of(&logs, Subject::Allocations, &options).unwrap();
        assert_eq!(
            (profile.total().count, profile.total().value),
            (50_000, 1_200_000)
        );
        let node = |name: &&str| {
            let exclusive = if Some(name) == chain.last() {
                50_000
            } else {
                0
            };
            (format!("{scope}{name}"), 1, 50_000, 50_000, exclusive)
        };
        for (direction, expected) in [
            (
                Direction::TopDown,
                chain.iter().map(node).collect::<Vec<_>>(),
            ),
            (Direction::BottomUp, chain.iter().rev().map(node).collect()),
        ] {
            let (mut walker, mut found) = (profile.walk(direction), Vec::new());
            while walker.down() {
                found.push((
                    walker.name().into_owned(),
                    walker.sibling_count(),
                    walker.amount().count,
                    walker.inclusive().count,
                    walker.exclusive().count,
                ));
                assert!(!walker.next_sibling());
            }
            assert_eq!(found, expected, "{direction:?}");
        }
    }
}

/// Runs a program that takes its own snapshots: alone, and under `fdr record`.
fn check_chain_both_ways(scratch: &Scratch, program: &str, scope: &str) {
    for recorder in ["", "fdr record --size 1M"] {
        let ran = scratch.ok(&format!("{recorder} {program}"));
        assert!(!ran.stderr.contains("warning"), "{ran:?}");
        check_chain(scratch, scope);
    }
}

#[test]
fn a_class_of_a_c_program_gives_no_samples_when_off_and_the_four_trees_when_on() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{CC} @allocations/chain.c {} -o program",
        shared_flags()
    ));
    check_chain_both_ways(&scratch, "./program", "");
}

fn with_rust_program() -> Scratch {
    let scratch = Scratch::new();
    let manifest = format!(
        "[package]\nname = 'wrapped'\nedition = '2024'\n[workspace]\n\
         [[bin]]\nname = 'wrapped'\npath = {:?}\n\
         [dependencies]\nfdr-writer.path = {:?}\n\
         [profile.release.package.wrapped]\ndebug = true\n{QUICK_BUILD}",
        checkout("testdata/programs/allocations/wrapped.rs"),
        checkout("fdr-writer"),
    );
    fs::write(scratch.path("Cargo.toml"), manifest).unwrap();
    fs::copy(checkout("Cargo.lock"), scratch.path("Cargo.lock")).unwrap();
    let target = format!("{}/wrapped", env!("CARGO_TARGET_TMPDIR"));
    scratch.ok(&format!(
        "cargo build --offline --release --target-dir '{target}'"
    ));
    scratch.ok(&format!("cp '{target}/release/wrapped' program"));
    scratch
}

#[test]
#[ignore = "builds a crate"]
fn a_rust_program_gives_the_four_trees_and_each_of_its_own_allocations_once() {
    let scratch = with_rust_program();
    check_chain_both_ways(&scratch, "./program chain", "wrapped::");

    let found = |log: &Log| {
        let since_start = allocations(log).skip_while(|sample| sample.value != 101);
        since_start
            .map(|it| (it.value, class_of(&it)))
            .collect::<Vec<_>>()
    };
    let mut expected = pairs(&[
        (101, "outer"),
        (102, "inner"),
        (103, "outer"),
        (104, "outer"),
    ]);
    scratch.ok("./program all");
    assert!(scratch.path("slow.1.fdr").exists());
    let log = scratch.log("all.fdr");
    let count = allocations(&log).count();
    assert_eq!((found(&log), count), (expected.clone(), 4));

    // There `malloc` is watched as well, under the wrapper and beside it.
    expected.push((105, "outer".into()));
    scratch.ok("fdr record --size 1M --alloc=all ./program all");
    assert_eq!(found(&scratch.log("all.fdr")), expected);
}

fn with_family(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CC} @allocations/family.c {flags} -o program"));
    scratch.ok(&format!(
        "{CC} -shared -fPIC @allocations/plugin.c -o plugin.so"
    ));
    scratch
}

/// What the word `each` gives, and then so many loadings of the plugin.
fn whole_family(plugins: usize) -> Vec<(u64, String)> {
    let mut all: Vec<_> = (1001..=1010).map(|size| (size, "each")).collect();
    all.extend([(1011, "strdup"), (1012, "in_thread"), (1013, "in_child")]);
    all.extend(vec![(1014, "in_plugin"); plugins]);
    pairs(&all)
}

#[test]
fn each_function_of_the_family_counts_once_however_the_program_is_linked() {
    for flags in ["", "-Wl,-z,now -fno-plt", "-no-pie -fno-pic"] {
        let scratch = with_family(flags);
        let ran =
            scratch.ok("fdr record --strict --size 1M --alloc=all ./program each lazy now deep");
        ran.says("next: fdr tree --of allocs run.fdr");
        assert_eq!(callers(&scratch), whole_family(3), "{flags}");
    }
}

#[test]
fn without_the_flag_there_are_no_samples() {
    let scratch = with_family("");
    scratch.ok("fdr record --size 1M ./program each many");
    assert_eq!(scratch.log("run.fdr").samples().count(), 0);
}

#[test]
fn samples_survive_a_crash_and_an_exec() {
    let scratch = with_family("");
    let ran = scratch
        .run("fdr record --size 1M --ring ring --alloc=all sh -c 'exec ./program each kill'");
    ran.says("was killed by SIGKILL");
    assert_eq!(callers(&scratch), whole_family(0));
    scratch.ok("rm run.fdr");
    scratch.ok("fdr recover ring -o run.fdr");
    assert_eq!(callers(&scratch), whole_family(0));
}

#[test]
fn sampled_totals_are_near_the_true_ones() {
    let scratch = with_family("");
    scratch.ok("fdr record --strict --size 1M --alloc=16K ./program many");
    let log = scratch.log("run.fdr");
    // Seven standard deviations, since the seeds differ from run to run.
    for (function, count, allowed) in [("small", 2_000_000, 224_000), ("large", 2000, 170)] {
        let own = allocations(&log).filter(|sample| innermost(&log, sample) == function);
        let estimate: u64 = own.map(|sample| sample.weight).sum();
        assert!(estimate.abs_diff(count) < allowed, "{function}: {estimate}");
    }
    assert!(log.samples().count().abs_diff(5630) < 500);
}

#[test]
fn classes_belong_to_a_thread_and_are_switched_by_the_flags_and_the_program() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{CC} @allocations/classes.c {} -o program",
        shared_flags()
    ));
    let classes = |flags: &str| {
        scratch.ok(&format!(
            "fdr record --strict --size 1M --alloc=all {flags} ./program"
        ));
        marked(&scratch.log("run.fdr"), class_of)
    };
    let all = [
        (1001, ""),
        (1002, "a"),
        (1003, ""),
        (1004, "b"),
        (1006, "b"),
        (1008, ""),
    ];
    assert_eq!(classes(""), pairs(&all));
    assert!(callers(&scratch).contains(&(1004, "from_arena".into())));
    assert_eq!(
        classes("--alloc-class a"),
        pairs(&[(1002, "a"), (1006, "b"), (1008, "")])
    );
}

#[test]
#[ignore = "needs jemalloc"]
fn it_works_over_jemalloc_whether_that_is_linked_or_preloaded() {
    let fdr = env!("CARGO_BIN_EXE_fdr");
    let linked = format!("-Wl,--no-as-needed -l:{JEMALLOC}");
    for (flags, preload) in [(linked.as_str(), ""), ("", JEMALLOC)] {
        let scratch = with_family(flags);
        let record = |words: &str| {
            let environment = format!(
                "env LD_PRELOAD={preload} MALLOC_CONF=stats_print:true,stats_print_opts:gmdablxe"
            );
            let ran = scratch.ok(&format!(
                "{environment} '{fdr}' record --size 1M --alloc=all {words}"
            ));
            ran.says("jemalloc statistics")
        };
        assert!(!record("./program each now").stderr.contains("warning"));
        assert_eq!(callers(&scratch), whole_family(1));
        // Its `free` is the C library's, which would choke on a block of jemalloc's.
        record("./program deep").says("plugin.so: some of its allocations are not sampled");

        scratch.ok(&format!(
            "g++ -O1 -std=c++17 @allocations/new.cpp {flags} -o new"
        ));
        record("./new");
        assert_eq!(
            callers(&scratch),
            pairs(&[1001, 1002, 1003, 1008].map(|size| (size, "main")))
        );
    }
}

#[test]
fn the_usual_operator_new_is_seen_through_malloc() {
    let scratch = Scratch::new();
    scratch.ok("g++ -O1 -std=c++17 @allocations/new.cpp -o new");
    scratch.ok("fdr record --strict --size 1M --alloc=all ./new");
    assert_eq!(sizes(&scratch), [1001, 1002, 1003, 1008]);
}

#[test]
fn it_says_what_it_cannot_see() {
    let scratch = with_family("@allocations/built_in.c");
    let ran = scratch.ok("fdr record --size 1M --alloc=all ./program each");
    ran.says("program: its own allocations are not sampled: it calls an allocator that is built into it (`malloc`)");
    assert!(sizes(&scratch).contains(&1011) && !sizes(&scratch).contains(&1001));

    scratch
        .ok("fdr record --size 1M --alloc=1000G ./program")
        .says("no allocation was sampled");
    scratch.ok(&format!("{CC} -static -w @allocations/family.c -o static"));
    scratch
        .ok("fdr record --size 1M --alloc ./static")
        .says("it is linked statically");
}

#[test]
fn the_summary_counts_allocations_as_the_tree_does() {
    let scratch = Scratch::new();
    let source =
        "#include <stdlib.h>\nint main() { for (int i = 0; i < 900; i++) free(malloc(99)); }";
    fs::write(scratch.path("many.c"), source).unwrap();
    scratch.ok("gcc -O0 -fno-builtin many.c -o many");
    let ran = scratch.ok("fdr record --size 1M --alloc=1K ./many");
    let tree = scratch.ok("fdr tree run.fdr --of allocs").stdout;
    let (_, total) = tree.lines().next().unwrap().split_once(" in ").unwrap();
    let stacks = allocations(&scratch.log("run.fdr")).count();
    ran.says(&format!("; {total} in {stacks} stacks\n"));
}

#[test]
fn wrong_flags_are_refused() {
    let scratch = Scratch::new();
    for (flags, words) in [
        ("--alloc=0", "the mean bytes between samples"),
        ("--alloc=often", "the mean bytes between samples"),
        ("--alloc-class a", "--alloc"),
        ("--alloc --alloc-class ''", "the name of a class"),
    ] {
        let ran = scratch.run(&format!("fdr record {flags} true")).says(words);
        assert_eq!(ran.status.code(), Some(2), "{flags}");
    }
}

#[test]
fn children_of_one_parent_choose_their_samples_apart() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CC} @allocations/forks.c -o program"));
    scratch.ok("fdr record --size 1M --alloc=64K ./program");
    let log = scratch.log("run.fdr");
    let chosen = allocations(&log).filter(|it| it.value == 65536).count();
    // Each of 200 has the chance 1 - 1/e. This allows six standard deviations.
    assert!(chosen.abs_diff(126) <= 41, "{chosen}");
}
