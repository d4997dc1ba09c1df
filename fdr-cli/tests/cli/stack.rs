//! `fdr stack`.

use std::fs;

use fdr_generator::{Recipe, generate};
use pretty_assertions::assert_eq;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::logs;
use crate::run::{command, fdr, fdr_on, run};

const BAKERY: &str = "stack flame-inclusive/log.xray -m flame-inclusive/map.yaml";
const EXCEPTIONS: &str = "stack exceptions/log.xray -m exceptions/map.yaml";

#[test]
fn flame_lines_hold_self_time() {
    let wanted =
        "day(); 500\nday();bake(); 2000\nday();bake();oven(); 10000\nday();bake();knead(); 6000\n";
    for flags in ["-all-stacks -stack-format=flame", "--stack-format flame"] {
        assert_eq!(
            fdr(&format!("{BAKERY} {flags} --aggregate-threads")).text(),
            wanted
        );
    }
    let counts = fdr(&format!(
        "{BAKERY} -all -stack-format=flame -aggregation-type=count"
    ))
    .text();
    assert_eq!(counts.lines().nth(1), Some("thread_27588;day();bake(); 2"));
}

#[test]
fn a_name_stays_one_frame_on_one_line() {
    let log = logs::one_call("<[u8; 4]>::a\nb");
    assert_eq!(
        fdr_on(&log, "stack --stack-format flame").text(),
        "thread_2;<[u8: 4]>::a\\nb; 500\n"
    );
    let long = fdr_on(&logs::one_call(&"é".repeat(40)), "stack").text();
    assert!(
        long.contains(&format!("#0    {}...  ", "é".repeat(28))),
        "{long}"
    );
}

#[test]
fn the_human_layout_ranks_by_the_chosen_measure() {
    let wanted = "
Unique Stacks: 2
All Stacks by leaf sum:

Sum: 10000
lvl   function                                                            count              sum
#0    day()                                                                   1            18500
#1    bake()                                                                  2            18000
#2    oven()                                                                  2            10000

Sum: 6000
lvl   function                                                            count              sum
#0    day()                                                                   1            18500
#1    bake()                                                                  2            18000
#2    knead()                                                                 2             6000


";
    assert_eq!(
        fdr(&format!("{BAKERY} --all --aggregation-type time")).text(),
        wanted
    );
}

#[test]
fn the_table_is_a_tree_with_the_largest_branch_first() {
    let wanted = " share     total      self          calls  function
100.0%   18.5 us    500 ns              1  day()
 97.3%   18.0 us   2.00 us              2    bake()
 54.1%   10.0 us   10.0 us              2      oven()
 32.4%   6.00 us   6.00 us              2      knead()
";
    assert_eq!(fdr(&format!("{BAKERY} -f table")).text(), wanted);
}

#[test]
fn incomplete_calls_are_marked_in_trees_and_counted_beside_text() {
    let table = fdr(&format!("{EXCEPTIONS} -f table")).text();
    assert!(
        table.contains("[3 unwound, 3 whose callees may belong further out]"),
        "{table}"
    );
    assert!(
        table.ends_with("and 2 paths under 1% each, which --all-stacks shows\n"),
        "{table}"
    );
    assert!(
        fdr(&format!("{EXCEPTIONS} -f table --all"))
            .text()
            .contains("bail")
    );

    let report = fdr(&format!("{EXCEPTIONS} -f json")).json();
    let load = &report["threads"][0]["stacks"][1];
    assert_eq!(
        (&load["calls"], &load["marks"]),
        (&json!(6), &json!({"unwound": 3, "uncertain_parent": 3}))
    );

    let text = fdr(&format!("{EXCEPTIONS} --strict"))
        .says("7 unwound")
        .text();
    assert!(text.contains("Unique Stacks: 2\n"), "{text}");
    assert!(
        fdr(&format!("{EXCEPTIONS} -d"))
            .text()
            .contains("Unique Stacks: 3\n")
    );
}

#[test]
fn json_sums_several_logs_and_links_each_path_to_its_caller() {
    let report = fdr(&format!(
        "{BAKERY} flame-inclusive/log.xray -f json --per-thread-stacks"
    ))
    .json();
    let thread = &report["threads"][0];
    assert_eq!(
        (&thread["tid"], &thread["total_ns"]),
        (&json!(27588), &json!(37000))
    );
    let wanted = json!({"parent": 1, "depth": 2, "function_id": 2, "function": "oven()", "calls": 4,
                        "total_ns": 20000, "self_ns": 20000, "marks": {}});
    assert_eq!(thread["stacks"][3], wanted);
}

#[test]
fn a_cut_stack_keeps_its_time_and_warns() {
    let flame = fdr(&format!(
        "{BAKERY} --max-depth 2 --stack-format flame --aggregate-threads"
    ));
    assert_eq!(
        flame.says("more than 2 frames").text(),
        "day(); 500\nday();bake(); 18000\n"
    );
    let human = fdr(&format!("{BAKERY} --max-depth 2"))
        .says("--max-depth")
        .text();
    assert!(
        human.contains("#2    oven()") && !human.contains("bake"),
        "{human}"
    );
    assert!(
        fdr(&format!("{BAKERY} --max-depth 3"))
            .warnings()
            .is_empty()
    );
}

#[test]
fn keep_going_leaves_out_a_log_that_cannot_be_read() {
    let line = format!("{BAKERY} missing.xray");
    fdr(&line).exits(1);
    assert_eq!(
        fdr(&format!("{line} -k"))
            .says("warning: missing.xray: left out")
            .text(),
        fdr(BAKERY).text()
    );
    fdr("stack -k missing.xray").exits(1);
}

#[test]
fn flags_that_contradict_each_other_are_wrong_usage() {
    fdr(&format!("{BAKERY} --per-thread-stacks --aggregate-threads")).exits(2);
    fdr(&format!("{BAKERY} -f json --stack-format flame")).exits(2);
}

#[test]
fn a_log_without_calls_is_no_error() {
    let text = fdr("stack nothing-recorded/log.xray")
        .says("no calls")
        .text();
    assert!(text.contains("Unique Stacks: 0\n"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn text_is_what_llvm_xray_prints() {
    const COUNTS: &str = "-all -stack-format=flame -aggregation-type=count";
    for seed in 0..24 {
        let recipe = Recipe {
            threads: if seed < 16 { 1 } else { 3 },
            exceptions: seed % 2 == 1,
            tail_calls: true,
            arguments: true,
            ..Recipe::plain(seed)
        };
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, generate(&recipe).bytes).unwrap();
        let path = file.path().display();
        for flags in [
            "",
            "-per-thread-stacks",
            "-aggregate-threads",
            COUNTS,
            &format!("{COUNTS} -aggregate-threads"),
        ] {
            let line = format!("stack {path} {path} {flags}");
            let (ours, theirs) = (
                fdr(&format!("{line} -d")).text(),
                run(&mut command("llvm-xray-22", &line)).text(),
            );
            // A hash table decides its order of threads, and so which of equal counts it shows. After
            // merging threads, some of its callers' rows lack the other threads' calls.
            let comparable = |text: &str| {
                let is_exact = flags.contains("flame") || flags.contains("per-thread");
                let lines = text.lines().filter(|line| is_exact || line.contains(':'));
                let mut lines: Vec<_> = lines.map(str::to_owned).collect();
                lines.sort();
                lines
            };
            match recipe.threads {
                1 => assert_eq!(ours, theirs, "seed {seed}, {flags}"),
                _ => assert_eq!(
                    comparable(&ours),
                    comparable(&theirs),
                    "seed {seed}, {flags}"
                ),
            }
        }
    }
}
