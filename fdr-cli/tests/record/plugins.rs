//! A plugin is recorded however it and its host were linked, or a warning gives the reason.

#![cfg(target_arch = "x86_64")]

use fdr_indexer::CallStatus::Complete;

use crate::modules::record;
use crate::support::{CLANG, Scratch, counts};

const HOOKS_AND_SLEDS: [&str; 2] = ["-finstrument-functions", "-DBY_HAND=2"];
const PLUGIN: &str = "-O1 -shared -fPIC @modules/bare_plugin.c -o plugin.so";
const HOST: &str = "@modules/opens.c '-Wl,--enable-new-dtags,-rpath,$ORIGIN' -o host";

/// The one warning of a run.
#[track_caller]
fn warning(scratch: &Scratch, command: &str) -> String {
    let ran = scratch.ok(&format!("fdr record --size 1M {command}"));
    let about_plugin = ran.stderr.lines().filter(|it| it.contains("plugin.so"));
    let [line] = about_plugin.collect::<Vec<_>>()[..] else {
        panic!("{command}: {}", ran.stderr)
    };
    line.to_owned()
}

#[test]
fn a_plugin_without_start_files_is_recorded() {
    let scratch = Scratch::new();
    for host in ["", "-finstrument-functions"] {
        scratch.ok(&format!("gcc {host} {HOST}"));
        for how in HOOKS_AND_SLEDS {
            scratch.ok(&format!("gcc {how} -nostartfiles {PLUGIN}"));
            for way in [
                "./plugin.so",
                "./plugin.so deep",
                "plugin.so",
                "'$ORIGIN/plugin.so'",
            ] {
                let calls = record(&scratch, &format!("./host {way}"));
                assert_eq!(calls.get("leaf"), Some(&2), "{host} {how} {way}");
                assert!(!calls.contains_key("(unknown function)"), "{calls:?}");
            }
        }
    }
}

#[test]
fn constructors_that_run_unseen_get_a_warning() {
    let scratch = Scratch::new();
    scratch.ok(&format!("gcc {HOST}"));
    for how in HOOKS_AND_SLEDS {
        scratch.ok(&format!("gcc {how} -DCONSTRUCTOR -nostartfiles {PLUGIN}"));
        assert!(warning(&scratch, "./host ./plugin.so").contains("-nostartfiles"));
        assert_eq!(counts(&scratch.log("run.fdr"), Complete)["leaf"], 2);
    }
}

#[test]
fn a_host_for_gprof_has_its_plugin_recorded_and_still_writes_its_profile() {
    let scratch = Scratch::new();
    for host in [
        "",
        "-finstrument-functions",
        "-fno-pie -no-pie -Wl,-z,noseparate-code",
    ] {
        scratch.ok(&format!("gcc -pg -rdynamic {host} {HOST}"));
        for how in HOOKS_AND_SLEDS {
            scratch.ok(&format!("gcc {how} -DCONSTRUCTOR {PLUGIN}"));
            assert_eq!(
                record(&scratch, "./host plugin.so")["leaf"],
                3,
                "{host} {how}"
            );
            std::fs::remove_file(scratch.path("gmon.out")).unwrap();
        }
    }
}

#[test]
fn a_plugin_in_another_namespace_gets_a_warning_if_it_is_instrumented() {
    let scratch = Scratch::new();
    scratch.ok(&format!("gcc {HOST}"));
    for how in HOOKS_AND_SLEDS {
        scratch.ok(&format!("gcc {how} {PLUGIN}"));
        for path in ["./plugin.so", "plugin.so"] {
            assert!(warning(&scratch, &format!("./host {path} namespace")).contains("dlmopen"));
        }
    }
    scratch.ok(&format!("gcc -finstrument-functions {HOST}"));
    scratch.ok(&format!("gcc {PLUGIN} -Wl,--no-as-needed -lc"));
    record(&scratch, "./host ./plugin.so namespace");
}

#[test]
#[ignore = "needs musl-tools"]
fn a_plugin_is_recorded_under_musl() {
    let scratch = Scratch::new();
    scratch.ok(&format!("musl-gcc {HOST}"));
    for how in HOOKS_AND_SLEDS {
        scratch.ok(&format!("musl-gcc {how} {PLUGIN}"));
        for path in ["./plugin.so", "plugin.so"] {
            assert_eq!(
                record(&scratch, &format!("./host {path}"))["leaf"],
                2,
                "{how}"
            );
        }
    }
}

#[test]
#[ignore = "needs musl-tools"]
fn threads_with_musls_small_stacks_open_plugins_at_once() {
    let scratch = Scratch::new();
    scratch.ok("musl-gcc @modules/opens_in_threads.c -o host");
    for how in HOOKS_AND_SLEDS {
        scratch.ok(&format!("musl-gcc {how} {PLUGIN}"));
        scratch.ok("sh -c 'for n in 0 1 2 3; do cp plugin.so $n.so; done'");
        for _ in 0..5 {
            let ran = scratch.ok("fdr record --size 4M ./host");
            let log = scratch.log("run.fdr");
            assert_eq!(counts(&log, Complete)["leaf"], 8, "{how}: {}", ran.stderr);
        }
    }
}

#[test]
#[ignore = "needs clang-22 and gold"]
fn sleds_whose_map_gold_has_dropped_get_a_warning() {
    let scratch = Scratch::new();
    scratch.ok(&format!("gcc -fuse-ld=gold {HOST}"));
    scratch.ok(&format!("{CLANG} -fuse-ld=gold {PLUGIN}"));
    assert_eq!(record(&scratch, "./host ./plugin.so")["leaf"], 2);
    scratch.ok(&format!("{CLANG} -fuse-ld=gold -Wl,--gc-sections {PLUGIN}"));
    assert!(warning(&scratch, "./host ./plugin.so").contains("--gc-sections"));
}
