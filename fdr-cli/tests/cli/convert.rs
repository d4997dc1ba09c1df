//! The flags of `fdr convert`. `fdr-export` has the tests of the formats.

use pretty_assertions::assert_eq;
use serde_json::Value;

use crate::logs;
use crate::run::{fdr, fdr_on, function_lines};

fn json_lines(log: &[u8], flags: &str) -> Vec<Value> {
    let text = fdr_on(log, &format!("convert -f jsonl {flags}")).text();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn raw_is_the_default_and_warns_of_what_it_leaves_out() {
    let default = fdr("convert clock-and-padding/log.xray")
        .says("warning: ")
        .says("raw");
    assert_eq!(
        default.bytes(),
        fdr("convert -f raw clock-and-padding/log.xray").bytes()
    );
}

#[test]
fn yaml_names_functions_only_when_asked() {
    let first = |flags| {
        let yaml = fdr(&format!("convert -f yaml call-args/log.xray {flags}")).text();
        function_lines(&yaml)[0].to_owned()
    };
    let line = "  - { type: 0, func-id: 1, function: '1', args: [ 11 ], cpu: 0, thread: 26907, process: 26907, \
                kind: function-enter-arg, tsc: 1000000000000, data: '' }";
    assert_eq!(first("-m call-args/map.yaml"), line);
    assert_eq!(first("-y"), line.replace("'1'", "'#1'"));
    assert_eq!(
        first("-y -m call-args/map.yaml"),
        line.replace("'1'", "'pair(long, long)'")
    );
}

#[test]
fn the_later_demangle_flag_wins() {
    let (mangled, plain) = ("_ZN3app5parseEi", "app::parse(int)");
    for (flags, wanted) in [
        ("", plain),
        ("--no-demangle", mangled),
        ("-demangle=false", mangled),
        ("--no-demangle --demangle", plain),
        ("--demangle --no-demangle", mangled),
        ("-demangle=0 -demangle", plain),
        ("--no-demangle -no-demangle=false", plain),
    ] {
        assert_eq!(
            json_lines(&logs::one_call(mangled), flags)[0]["function"],
            wanted,
            "{flags}"
        );
    }
}

#[test]
fn without_sorting_one_thread_follows_the_other() {
    let column = |flags, field: &str| -> Vec<u64> {
        json_lines(&logs::two_threads(), flags)
            .iter()
            .map(|line| line[field].as_u64().unwrap())
            .collect()
    };
    assert!(column("", "tick").is_sorted());
    assert_eq!(column("-sort=false", "tid"), [[10; 6], [20; 6]].concat());
}

#[test]
fn a_map_of_another_program_gets_a_warning() {
    fdr("convert -f csv exceptions/log.xray -m call-args/map.yaml")
        .exits(0)
        .says("does not fit");
}
