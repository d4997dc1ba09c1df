//! Programs built with `-finstrument-functions`.

use std::collections::BTreeMap;

use fdr_indexer::CallStatus::Complete;
use pretty_assertions::assert_eq;

use crate::support::*;

fn built(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} @hooked.c -o hooked"));
    scratch
}

fn record(scratch: &Scratch, rest: &str) -> BTreeMap<String, u64> {
    scratch.ok(&format!("fdr record --size 8M {rest}"));
    calls_by_parent(&scratch.log("run.fdr"))
}

fn plain_calls() -> BTreeMap<String, u64> {
    named([
        ("main", 1),
        ("main > exported", 1),
        ("worker", 1),
        ("worker > exported", 1),
        ("exported > hidden", 6),
        ("hidden > inlined", 12),
    ])
}

#[test]
fn static_and_inlined_functions_have_their_names_and_parents() {
    for flags in [
        "",
        "-fno-pie -no-pie",
        "-fno-plt -Os",
        "-fcf-protection -Wl,-z,now",
    ] {
        let scratch = built(&format!("{GCC} {flags}"));
        assert_eq!(record(&scratch, "./hooked plain"), plain_calls(), "{flags}");
    }
}

#[test]
fn a_function_that_goes_by_the_address_of_its_stub_has_its_name() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{GCC} -shared -fPIC -DNAME=one @hooked_plugin.c -o one.so"
    ));
    for flags in ["", "-fcf-protection -Wl,-z,ibtplt"] {
        scratch.ok(&format!(
            "{GCC} {flags} -fno-pie -no-pie -DLINKED @hooked.c ./one.so -o hooked"
        ));
        let mut expected = plain_calls();
        expected.extend(named(
            ["construct", "construct > one", "main > run", "run > one"].map(|call| (call, 1)),
        ));
        assert_eq!(record(&scratch, "./hooked plain"), expected);
        // The name stands for one id only.
        scratch.ok("fdr slowest run.fdr run");
    }
}

#[test]
fn stripped_functions_are_told_apart_by_their_offsets() {
    let scratch = built(GCC);
    let symbols = scratch.ok("nm hooked").stdout;
    let offset = |name: &str| {
        let line = symbols
            .lines()
            .find(|line| line.ends_with(&format!(" {name}")))
            .unwrap();
        format!("hooked+0x{}", line[..16].trim_start_matches('0'))
    };
    scratch.ok("strip hooked");
    let calls = record(&scratch, "./hooked plain");
    assert_eq!(
        calls[&format!("{} > {}", offset("hidden"), offset("inlined"))],
        12
    );
    assert_eq!(calls.len(), plain_calls().len());

    let scratch = built(&format!("{GCC} -s -fno-asynchronous-unwind-tables"));
    record(&scratch, "./hooked plain");
    assert_eq!(
        counts(&scratch.log("run.fdr"), Complete),
        named([("(unknown function)", 22)])
    );
}

#[test]
fn patterns_choose_the_functions() {
    let scratch = built(GCC);
    assert_eq!(
        record(
            &scratch,
            "--only exported --only '*d*' --skip hidden ./hooked plain"
        ),
        named([("exported", 2), ("exported > inlined", 12)])
    );
}

#[test]
fn a_function_keeps_its_id_through_fork_and_exec() {
    let scratch = built(GCC);
    record(&scratch, "./hooked fork");
    let ids = ids_of(&scratch.log("run.fdr"), "after_fork");
    assert_eq!(ids, [ids[0]; 3]);
}

#[test]
fn a_plugin_at_the_address_of_an_unloaded_one_has_its_own_names() {
    let scratch = built(GCC);
    for name in ["one", "two"] {
        scratch.ok(&format!(
            "{GCC} -shared -fPIC -DNAME={name} @hooked_plugin.c -o {name}.so"
        ));
    }
    let ran = scratch.ok("fdr record ./hooked plugins ./one.so ./two.so ./one.so ./one.so");
    let places: Vec<_> = ran.stdout.lines().collect();
    assert_eq!(places[1..], [places[1]; 3], "the address was not reused");
    let log = scratch.log("run.fdr");
    let expected = named([
        ("main", 1),
        ("main > construct", 4),
        ("construct > one", 3),
        ("construct > two", 1),
        ("main > run", 4),
        ("run > one", 3),
        ("run > two", 1),
        ("one > hidden", 3),
        ("two > hidden", 1),
        ("hidden > inlined", 8),
    ]);
    assert_eq!(calls_by_parent(&log), expected);
    let ids = ids_of(&log, "one");
    assert_eq!(ids, [ids[0]; 6]);
}

#[test]
fn signal_handlers_are_counted_exactly() {
    let scratch = built(GCC);
    let printed = scratch.ok("fdr record ./hooked signals").stdout;
    let numbers: Vec<u64> = printed
        .split_whitespace()
        .map(|number| number.parse().unwrap())
        .collect();
    let (calls, ticks) = (numbers[0], numbers[1]);
    assert_eq!(
        counts(&scratch.log("run.fdr"), Complete),
        named([
            ("main", 1),
            ("hidden", calls),
            ("inlined", 2 * calls),
            ("on_tick", ticks),
            ("in_handler", ticks)
        ])
    );
}

#[test]
fn the_programs_own_malloc_is_counted_exactly() {
    let scratch = built(&format!("{GCC} -DOWN_MALLOC"));
    scratch.ok(&format!(
        "{GCC} -shared -fPIC -DNAME=one @hooked_plugin.c -o one.so"
    ));
    let ran = scratch.ok("fdr record ./hooked plugins ./one.so");
    let mallocs = counts(&scratch.log("run.fdr"), Complete)["malloc"];
    assert_eq!(
        ran.stderr.lines().next().unwrap(),
        format!("{mallocs} mallocs")
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn clangs_hooks_are_served_and_llvm_reads_the_log() {
    let scratch = built("clang-22 -O2 -pthread -finstrument-functions");
    assert_eq!(record(&scratch, "./hooked plain"), plain_calls());
    scratch.verify_with_llvm("run.fdr");
}

#[test]
#[ignore = "needs LLVM 22"]
fn hooks_and_sleds_share_one_stack() {
    let scratch = built(CLANG);
    scratch.ok(&format!(
        "{GCC} -shared -fPIC -DNAME=one @hooked_plugin.c -o one.so"
    ));
    let calls = record(&scratch, "--skip run_plugin ./hooked plugins ./one.so");
    let expected = [
        "main",
        "main > construct",
        "construct > one",
        "main > run",
        "run > one",
        "one > hidden",
    ];
    assert_eq!(calls, named(expected.map(|call| (call, 1))));
    scratch.verify_with_llvm("run.fdr");
}

#[test]
fn a_program_with_gccs_address_sanitizer_runs_and_is_recorded() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} -fsanitize=address @deep.c -o deep"));
    scratch.ok("fdr record --size 1M ./deep 0");
    assert_eq!(
        counts(&scratch.log("run.fdr"), Complete),
        named([("descend", 1), ("main", 1)])
    );
}
