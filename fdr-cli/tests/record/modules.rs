//! Finding, naming and patching executables and shared objects.
//!
//! Most programs have sleds that are written by hand, so that these tests need no clang.

#![cfg(target_arch = "x86_64")]

use std::collections::BTreeMap;

use fdr_indexer::CallStatus::Complete;

use crate::support::{Scratch, checkout, counts, named};

pub const BY_HAND: &str = "gcc -O1 -pthread -DBY_HAND=2";
/// Only marked functions get sleds.
const CLANG: &str =
    "clang-22 -O2 -pthread -fxray-instrument -fxray-ignore-loops -fxray-instruction-threshold=9999";
const CLANG_CXX: &str = "clang++-22 -O2 -pthread -fxray-instrument -fxray-ignore-loops -fxray-instruction-threshold=9999";

/// Records a command that must succeed with no warning, and counts its calls.
#[track_caller]
pub fn record(scratch: &Scratch, arguments: &str) -> BTreeMap<String, u64> {
    let ran = scratch.ok(&format!("fdr record --size 8M {arguments}"));
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    counts(&scratch.log("run.fdr"), Complete)
}

fn build_plugin(scratch: &Scratch, compiler: &str, name: &str) {
    scratch.ok(&format!(
        "{compiler} -fPIC -shared -DNAME={name} @modules/plugin.c -o lib{name}.so"
    ));
}

fn holds(scratch: &Scratch, file: &str, text: &str) -> usize {
    let bytes = std::fs::read(scratch.path(file)).unwrap();
    bytes
        .windows(text.len())
        .filter(|window| *window == text.as_bytes())
        .count()
}

#[test]
fn every_version_of_the_map_is_read_wherever_the_program_is_loaded() {
    let scratch = Scratch::new();
    for version in 0..=2 {
        for flags in ["-pie", "-no-pie -Wl,--build-id=none"] {
            scratch.ok(&format!(
                "gcc -O1 -DBY_HAND={version} {flags} @modules/leaves.c -o leaves"
            ));
            assert_eq!(
                record(&scratch, "-- ./leaves"),
                named([("first", 1), ("second", 2)]),
                "{version} {flags}"
            );
        }
    }
}

#[test]
fn the_first_program_with_sleds_keeps_llvms_ids_however_it_is_started() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{BY_HAND} @modules/leaves.c -o leaves"));
    for command in [
        "./leaves",
        "env ./leaves",
        "sh -c './leaves; true'",
        "/lib64/ld-linux-x86-64.so.2 ./leaves",
    ] {
        assert_eq!(
            record(&scratch, &format!("-- {command}")),
            named([("first", 1), ("second", 2)]),
            "{command}"
        );
        assert_eq!(
            scratch.log("run.fdr").symbols().find("second"),
            Ok(2),
            "{command}"
        );
    }
}

#[test]
fn a_function_without_a_symbol_is_named_by_its_module_and_offset() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "{BY_HAND} -Wl,--export-dynamic-symbol=first @modules/leaves.c -o leaves"
    ));
    let symbols = scratch.ok("nm leaves").stdout;
    let address = symbols
        .lines()
        .find_map(|line| line.strip_suffix(" T second"))
        .unwrap();
    scratch.ok("strip leaves");
    let nameless = format!("leaves+0x{}", address.trim_start_matches('0'));
    assert_eq!(
        record(&scratch, "-- ./leaves"),
        named([("first", 1), (&nameless, 2)])
    );
}

#[test]
fn a_skipped_function_stays_unpatched_and_out_of_the_log() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{BY_HAND} @modules/leaves.c -o leaves"));
    assert_eq!(
        scratch.ok("fdr record --skip 'f*' -- ./leaves").stdout,
        "0 1\n"
    );
    let log = scratch.log("run.fdr");
    assert_eq!(counts(&log, Complete), named([("second", 2)]));
    assert_eq!(log.symbols().len(), 1);
}

#[test]
fn start_up_needs_neither_the_programs_malloc_nor_its_path() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{BY_HAND} @modules/wary.c -o wary"));
    assert_eq!(
        record(&scratch, "--only 'wor?' -- ./wary delete"),
        named([("work", 1)])
    );
}

#[test]
fn a_module_that_cannot_be_recorded_runs_and_is_reported_once() {
    let scratch = Scratch::new();
    let cases = [
        ("-DBY_HAND=3", "xray_instr_map is damaged"),
        (
            "-DBY_HAND=2 '-DEXIT_SLED=\"0xc3, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10\"'",
            "2 of its functions are not recorded",
        ),
    ];
    for (flags, why) in cases {
        scratch.ok(&format!("gcc -O1 {flags} @modules/leaves.c -o leaves"));
        let ran = scratch.ok("fdr record -- sh -c './leaves && ./leaves'");
        assert_eq!(ran.stdout, "0 0\n0 0\n");
        assert_eq!(ran.stderr.matches(why).count(), 1, "{}", ran.stderr);
    }
}

#[test]
fn shared_objects_are_patched_before_their_constructors_and_found_by_the_callers_runpath() {
    let scratch = Scratch::new();
    build_plugin(&scratch, BY_HAND, "linked");
    build_plugin(&scratch, "gcc -O1 -DBY_HAND=1", "opened");
    scratch.ok(&format!(
        "{BY_HAND} @modules/loader.c -L. -Wl,--no-as-needed,-rpath,$ORIGIN -llinked -o loader"
    ));
    let expected = named([("host", 1), ("linked", 2), ("opened", 3)]);
    assert_eq!(
        record(&scratch, "-- ./loader 1 1 close libopened.so"),
        expected
    );
}

#[test]
fn modules_that_take_each_others_place_keep_their_own_ids() {
    let scratch = Scratch::new();
    build_plugin(&scratch, BY_HAND, "left");
    build_plugin(&scratch, &format!("{BY_HAND} -Wl,--build-id=none"), "right");
    scratch.ok(&format!("{BY_HAND} @modules/loader.c -o loader"));
    let calls = record(
        &scratch,
        "-- ./loader 1 500 close ./libleft.so ./libleft.so ./libright.so",
    );
    assert_eq!(calls, named([("host", 1), ("left", 3000), ("right", 1500)]));
    assert_eq!(scratch.log("run.fdr").symbols().iter().count(), 3);
}

#[test]
fn threads_load_many_modules_at_once() {
    let scratch = Scratch::new();
    build_plugin(
        &scratch,
        &format!("{BY_HAND} -Wl,--build-id=none"),
        "copied",
    );
    scratch.ok(&format!("{BY_HAND} @modules/loader.c -o loader"));
    let copies: Vec<_> = (0..40).map(|copy| format!("./{copy}.so")).collect();
    for copy in &copies {
        std::fs::copy(scratch.path("libcopied.so"), scratch.path(copy)).unwrap();
    }
    let calls = record(
        &scratch,
        &format!("-- ./loader 4 3 keep {}", copies.join(" ")),
    );
    assert_eq!(calls, named([("host", 1), ("copied", 40 * (4 * 3 + 2))]));
    assert_eq!(scratch.log("run.fdr").symbols().iter().count(), 41);

    // How often a module is really loaded depends on how the threads overlap.
    let calls = record(
        &scratch,
        &format!("-- ./loader 4 10 close {}", copies.join(" ")),
    );
    let in_hooks = calls["copied"] - 40 * 4 * 10;
    assert!(
        in_hooks >= 2 * 40 && in_hooks.is_multiple_of(2),
        "{calls:?}"
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn clangs_shared_objects_work_with_and_without_its_own_support() {
    let scratch = Scratch::new();
    build_plugin(&scratch, CLANG, "plain");
    build_plugin(&scratch, &format!("{CLANG} -fxray-shared"), "registered");
    scratch.ok(&format!("{CLANG} -rdynamic @modules/loader.c -o loader"));
    let calls = record(
        &scratch,
        "-- ./loader 1 20 close ./libplain.so ./libregistered.so",
    );
    assert_eq!(
        calls,
        named([("host", 1), ("plain", 60), ("registered", 60)])
    );
    scratch.verify_with_llvm("run.fdr");
}

#[test]
#[ignore = "needs LLVM 22"]
fn each_kind_of_sled_is_patched_under_llvms_id() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CLANG_CXX} @modules/names.cpp -o names"));
    let calls = record(&scratch, "-- ./names");
    assert_eq!((calls.len(), calls.values().sum()), (7, 7), "{calls:?}");
    assert_eq!(holds(&scratch, "run.fdr", "a note of ours"), 0);
    let log = scratch.log("run.fdr");
    let map = scratch.ok("llvm-xray-22 extract --symbolize names").stdout;
    for (id, symbol) in log.symbols().iter() {
        let is_its =
            |line: &str| line.contains(&format!("id: {id},")) && line.contains(symbol.name());
        assert!(map.lines().any(is_its), "{id} {symbol:?} in {map}");
    }
    assert_eq!(record(&scratch, "--events -- ./names"), calls);
    assert_eq!(holds(&scratch, "run.fdr", "a note of ours"), 1);
    let yaml = scratch.ok("llvm-xray-22 convert -f yaml run.fdr").stdout;
    assert_eq!(yaml.matches("args: [ 42 ]").count(), 1, "{yaml}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn patterns_match_raw_and_demangled_names() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{CLANG_CXX} @modules/names.cpp -o names"));
    let cases: [(_, &[_]); 6] = [
        ("parse", &["app::parse(char const*)", "app::parse(int)"]),
        ("app::parse(int)", &["app::parse(int)"]),
        ("_ZN3app5parseEi", &["app::parse(int)"]),
        ("twice", &["long app::twice<long>(long)"]),
        (
            "operator==",
            &["app::Key::operator==(app::Key const&) const"],
        ),
        ("*(char const?)", &["app::parse(char const*)"]),
    ];
    for (pattern, expected) in cases {
        let calls = record(&scratch, &format!("--only '{pattern}' -- ./names"));
        assert_eq!(calls.keys().collect::<Vec<_>>(), expected, "{pattern}");
    }
}

#[test]
fn rust_is_recorded_under_either_mangling() {
    let scratch = Scratch::new();
    for flags in ["", "-Csymbol-mangling-version=v0"] {
        scratch.ok(&format!(
            "env RUSTC_BOOTSTRAP=1 rustc -O {flags} -Zinstrument-xray=always @modules/sleds.rs"
        ));
        let calls = record(&scratch, "--only 'sleds::*' --skip other -- ./sleds");
        assert_eq!(
            calls,
            named([("sleds::leaf", 3), ("sleds::main", 1)]),
            "{flags}"
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvms_runtime_sees_what_it_would_see_alone_and_we_see_everything() {
    let scratch = Scratch::new();
    for flags in ["", "-Wl,-z,now", "-no-pie"] {
        scratch.ok(&format!("{CLANG_CXX} {flags} @modules/both.cpp -o both"));
        for (options, seen) in [("", "10 2\n"), ("patch_premain=true", "14 3\n")] {
            let command = format!("env XRAY_OPTIONS={options} ./both");
            assert_eq!(scratch.ok(&command).stdout, seen);
            for (flag, notes) in [("", 0), ("--events", 5)] {
                let ran = scratch.ok(&format!("fdr record {flag} -- {command}"));
                assert_eq!(ran.stdout, seen);
                assert_eq!(
                    ran.stderr.matches("both record").count(),
                    1,
                    "{}",
                    ran.stderr
                );
                assert_eq!(
                    counts(&scratch.log("run.fdr"), Complete),
                    named([("notes(char const*, unsigned long)", 5), ("work()", 5)])
                );
                assert_eq!(holds(&scratch, "run.fdr", "a note of ours"), notes);
            }
        }
    }
    scratch.ok("fdr record --size 1M -- ./both stress");
    scratch.verify_with_llvm("run.fdr");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_plug_in_that_is_loaded_17_times_is_one_function_and_llvm_still_writes_its_log() {
    let scratch = Scratch::new();
    let case = checkout("testdata/cases/dso-ids");
    let case = case.display();
    scratch.ok(&format!(
        "{CLANG} -fxray-shared -fPIC -shared '{case}/plug.c' -o libplug.so"
    ));
    scratch.ok(&format!(
        "{CLANG_CXX} -rdynamic '-I{case}/..' '{case}/prog.cpp' -o prog"
    ));
    let ran = scratch.run("env XRAY_OPTIONS=xray_logfile_base=own. fdr record -- ./prog");
    assert_eq!(
        (ran.status.code(), &*ran.stdout),
        (Some(0), "objects: 18\n"),
        "{}",
        ran.stderr
    );
    assert_eq!(
        counts(&scratch.log("run.fdr"), Complete),
        named([("host_work()", 1), ("plug_work", 17)])
    );
    scratch.verify_with_llvm("run.fdr");

    let files = std::fs::read_dir(scratch.path(""))
        .unwrap()
        .map(|file| file.unwrap().file_name());
    let own = files
        .filter_map(|name| name.into_string().ok())
        .find(|name| name.starts_with("own."))
        .unwrap();
    assert_eq!(
        counts(&scratch.log(&own), Complete).values().sum::<u64>(),
        18
    );
}

#[test]
fn loading_a_plugin_again_and_again_takes_no_memory() {
    let scratch = Scratch::new();
    scratch.ok("gcc -O1 @modules/reloads.c -o program");
    for compiler in [BY_HAND, "gcc -finstrument-functions"] {
        scratch.ok(&format!(
            "{compiler} -shared -fPIC @modules/leaves.c -o plugin.so"
        ));
        let pages: i64 = scratch
            .ok("fdr record ./program")
            .stdout
            .trim()
            .parse()
            .unwrap();
        assert!(pages < 32, "{pages}");
    }
}
