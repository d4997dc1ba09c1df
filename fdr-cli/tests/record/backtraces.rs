//! `fdr_backtrace` in an optimised program with no frame pointers and no instrumentation.

#![cfg(target_arch = "x86_64")]

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;

use fdr_format::extension::Sample;
use fdr_indexer::Log;
use pretty_assertions::assert_eq;

use crate::support::stacks::{chain, chains, is_at};
use crate::support::{CLANG, Scratch, checkout, shared_flags};

const PLAIN: &str = "gcc -O2 -fomit-frame-pointer -pthread -pie -fPIE";
const RECORD: &str = "fdr record --strict --size 256K";

fn built_with(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    let library = shared_flags();
    scratch.ok(&format!(
        "{PLAIN} {flags} @backtraces.c {library} -o program"
    ));
    scratch
}

fn built() -> Scratch {
    built_with("")
}

fn check_shapes(log: &Log) {
    let expected = [
        "both twice main _start".into(),
        "both twice main _start".into(),
        "both compare main _start".into(),
        format!("both {}ping main _start", "ping pong ".repeat(4)),
        format!("both {}main _start", "deep ".repeat(201)),
    ];
    assert_eq!(chains(log), expected);
}

#[test]
fn stacks_are_those_that_glibc_finds() {
    for flags in ["", "-O0 -fno-omit-frame-pointer", "-Wl,--build-id=none"] {
        let scratch = built_with(flags);
        let ran = scratch
            .ok(&format!("{RECORD} ./program shapes"))
            .says("; 5 samples\n");
        let log = scratch.log("run.fdr");
        check_shapes(&log);
        let callers = |sample: Sample| -> String {
            let frames = sample.frames.iter().skip(1);
            frames.map(|it| format!("{:x} ", it.address())).collect()
        };
        let ours: Vec<_> = log.samples().map(callers).collect();
        assert_eq!(ours, ran.stdout.lines().collect::<Vec<_>>());
        assert_ne!(ours[0], ours[1], "two call sites");
    }
}

#[test]
fn a_stack_goes_on_through_a_realigned_frame() {
    let scratch = built();
    let tables = scratch.ok("readelf --debug-dump=frames program").stdout;
    assert!(tables.contains("DW_OP_deref"));
    scratch.ok(&format!("{RECORD} ./program realigned"));
    assert_eq!(
        chains(&scratch.log("run.fdr")),
        ["both realigned main _start"]
    );
}

#[test]
fn the_log_has_the_programs_path_and_build_id() {
    let scratch = built_with("-Wl,--build-id=0x0123456789abcdef");
    scratch.ok(&format!("{RECORD} ./program"));
    let (log, path) = (scratch.log("run.fdr"), scratch.path("program"));
    let path = path.canonicalize().unwrap();
    let module = log.modules().find(|it| is_at(it, path.to_str().unwrap()));
    assert_eq!(
        module.unwrap().build_id[..],
        0x0123456789abcdef_u64.to_be_bytes()
    );
}

#[test]
fn only_a_stack_beyond_the_depth_is_cut() {
    let scratch = built();
    scratch.ok(&format!("{RECORD} ./program"));
    let whole = scratch
        .log("run.fdr")
        .samples()
        .next()
        .unwrap()
        .frames
        .iter()
        .len();
    for (depth, cut) in [(whole, false), (whole - 1, true), (1, true)] {
        scratch.ok(&format!("{RECORD} --stack-depth {depth} ./program"));
        let log = scratch.log("run.fdr");
        let sample = log.samples().next().unwrap();
        assert_eq!((sample.frames.iter().len(), sample.cut), (depth, cut));
    }
    for wrong in [0, 4097] {
        let ran = scratch.run(&format!("{RECORD} --stack-depth {wrong} ./program"));
        assert_eq!(ran.says("1..=4096").status.code(), Some(2));
    }
}

#[test]
fn a_library_that_takes_anothers_place_has_its_own_frames_and_names() {
    replace_library("");
    replace_library("-Wl,--build-id=none");
}

#[test]
#[ignore = "needs glibc 2.28 from conda-forge"]
fn a_library_may_take_anothers_place_without_dl_find_object() {
    replace_library(&format!(
        "{} -Wl,--no-as-needed -ldl",
        crate::loaders::old_glibc()
    ));
}

fn replace_library(flags: &str) {
    let scratch = built_with(flags);
    for (name, room) in [("one", 200), ("two", 900)] {
        let plugin = format!("-DNAME={name} -DROOM={room} @backtraces_plugin.c -o {name}.so");
        scratch.ok(&format!("gcc -O2 -shared -fPIC {flags} {plugin}"));
    }
    let ran = scratch.ok(&format!(
        "{RECORD} ./program plugins ./one.so ./two.so ./one.so"
    ));
    assert_eq!(ran.stdout.lines().collect::<BTreeSet<_>>().len(), 1);
    assert_eq!(
        chains(&scratch.log("run.fdr")),
        ["one", "two", "one"].map(|name| format!("ours {name} run main _start"))
    );
}

#[test]
fn a_stack_goes_on_through_a_signal_handler_and_the_vdso() {
    let scratch = built();
    for stack in ["", "on-another-stack"] {
        scratch.ok(&format!("{RECORD} ./program signals {stack}"));
        let log = scratch.log("run.fdr");
        let chains = chains(&log);
        assert!(chains.len() >= 300);
        for chain in &chains {
            assert!(
                chain.starts_with("ours handler ") && chain.ends_with(" main _start"),
                "{chain}"
            );
        }
        let vdso = log.modules().find(|it| is_at(it, "[vdso]")).unwrap().id;
        let is_in_vdso = |it: &Sample| it.frames.iter().any(|frame| frame.module() == vdso);
        let from_vdso = log.samples().filter(is_in_vdso).map(|it| chain(&log, &it));
        assert_eq!(
            from_vdso.collect::<BTreeSet<_>>(),
            ["ours handler read_clock main _start".into()].into()
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn no_stack_is_cut_in_a_sled_or_in_the_recorder() {
    let (scratch, library) = (Scratch::new(), shared_flags());
    scratch.ok(&format!("{CLANG} @backtraces.c {library} -o program"));
    scratch.ok("fdr record --size 1M --skip handler --skip ours ./program signals-amid-calls");
    let chains = chains(&scratch.log("run.fdr"));
    assert!(chains.len() >= 1000);
    for chain in &chains {
        assert!(chain.ends_with(" _start"), "{chain}");
    }
}

#[test]
fn nonsense_on_the_stack_cuts_it() {
    let scratch = built();
    scratch.ok(&format!("{RECORD} ./program bad-frames"));
    let mut expected = vec!["ours with_bad_frame (cut)"; 6];
    expected.push("ours with_bad_frame with_bad_frame (cut)");
    expected.push("ours with_odd_frame (cut)");
    assert_eq!(chains(&scratch.log("run.fdr")), expected);
}

#[test]
fn a_fork_and_an_exec_are_new_threads_with_the_same_modules() {
    let scratch = built();
    scratch.ok(&format!("{RECORD} ./program children"));
    let log = scratch.log("run.fdr");
    assert_eq!(chains(&log), ["ours main _start"; 3]);
    let [parent, child, program] = log.samples().collect::<Vec<_>>()[..] else {
        unreachable!()
    };
    assert!(parent.pid != child.pid && child.pid == program.pid);
    assert_eq!((log.side_threads().len(), log.modules().len()), (3, 2));
}

#[test]
fn samples_survive_a_crash_and_a_replaced_file_names_none() {
    for (how, signal, flags) in [("kill", 9, ""), ("segv", 11, "-Wl,--build-id=none")] {
        let scratch = built_with(flags);
        let ran = scratch.run(&format!(
            "{RECORD} --samples-size 256K --ring ring ./program {how}"
        ));
        assert_eq!(ran.status.signal(), Some(signal));
        scratch
            .ok("fdr recover --strict ring -o recovered.fdr")
            .says("; 1 sample");
        let library = shared_flags();
        scratch.ok(&format!(
            "{PLAIN} -O1 {flags} @backtraces.c {library} -o program"
        ));
        scratch.ok("fdr recover ring -o late.fdr");
        let found = ["run.fdr", "recovered.fdr", "late.fdr"].map(|name| chains(&scratch.log(name)));
        assert_eq!(
            found,
            [["ours main _start"], ["ours main _start"], ["? ? ?"]]
        );
    }
}

fn check_threads(log: &Log) {
    let names = log.side_threads().into_iter();
    let names = names.map(|(pid, tid, incarnation)| log.thread_name(pid, tid, incarnation));
    assert_eq!(names.collect::<Vec<_>>(), [Some("left"), Some("right")]);
    let expected = format!("ours {}worker", "deep ".repeat(16));
    let stacks: BTreeSet<Vec<_>> = log.samples().map(|it| it.frames.iter().collect()).collect();
    assert_eq!(
        (stacks.len(), chain(log, &log.samples().next().unwrap())),
        (1, expected)
    );
}

#[test]
fn a_small_ring_counts_what_it_loses_and_a_stream_loses_nothing() {
    let scratch = built();
    scratch
        .ok(&format!("{RECORD} ./program threads"))
        .says("; 40,000 samples\n");
    check_threads(&scratch.log("run.fdr"));

    let ran = scratch.ok("fdr record --samples-size 256K ./program threads");
    let kept = scratch.log("run.fdr").samples().count();
    let lost = 40_000 - kept;
    assert!((1100..1200).contains(&kept), "{kept}");
    ran.says(&format!(
        "and {},{:03} more stacks that did not fit",
        lost / 1000,
        lost % 1000
    ));
    let dump = scratch.ok("fdr dump run.fdr").stdout;
    assert!(dump.contains(&format!("overwritten = {lost},")));

    let ran = scratch.ok(&format!(
        "{RECORD} --samples-size 256K --stream ./program threads"
    ));
    ran.says("; 40,000 samples\n");
    let log = scratch.log("run.fdr");
    assert_eq!(log.samples().count(), 40_000);
    check_threads(&log);
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_accounts_the_calls_of_a_log_with_samples() {
    let scratch =
        built_with("-finstrument-functions -finstrument-functions-exclude-function-list=deep");
    for flags in ["--stream", ""] {
        scratch
            .ok(&format!("fdr record {flags} ./program threads"))
            .says("; 40,000 samples\n");
        scratch.verify_with_llvm("run.fdr");
        let account = scratch.ok("llvm-xray-22 account -f=csv run.fdr").stdout;
        assert!(account.contains(",40000,"), "{account}");
    }
}

#[test]
fn the_stored_ring_and_log_with_samples_still_open() {
    let scratch = Scratch::new();
    let stored = |name: &str| checkout("testdata/formats").join(name);
    let packed = File::open(stored("samples-v1.ring.zst")).unwrap();
    zstd::stream::copy_decode(packed, File::create(scratch.path("ring")).unwrap()).unwrap();
    fs::copy(stored("samples-v1.fdr"), scratch.path("stored.fdr")).unwrap();
    scratch.ok("fdr recover --strict ring -o recovered.fdr");
    let (stored, recovered) = (scratch.log("stored.fdr"), scratch.log("recovered.fdr"));
    check_shapes(&stored);
    assert!(recovered.samples().eq(stored.samples()));
}

#[test]
fn samples_at_new_addresses_fit_on_fibers_and_signal_stacks() {
    let scratch = Scratch::new();
    let library = shared_flags();
    scratch.ok(&format!(
        "{PLAIN} -Wl,-z,now @small_stacks.c {library} -o program"
    ));
    let room = if cfg!(debug_assertions) { 16 } else { 4 } << 10;
    for place in ["fiber", "handler"] {
        let ran = scratch.ok(&format!("{RECORD} --alloc=all ./program {place}"));
        let used: usize = ran.stdout.trim().parse().unwrap();
        assert!(used < room, "{place}: {used}");
        let chains = chains(&scratch.log("run.fdr"));
        assert_eq!(chains.iter().filter(|it| it.starts_with("work")).count(), 2);
    }
}

/// Checks a stack in an executable that `flags` link statically.
pub fn check_static(flags: &str) {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "gcc -O2 -fno-optimize-sibling-calls @static_stacks.c {flags} -o program"
    ));
    scratch.ok(&format!("{RECORD} ./program"));
    let chains = chains(&scratch.log("run.fdr"));
    let is_whole = |it: &str| it.starts_with("inner outer main ") && it.ends_with(" _start");
    assert!(matches!(&chains[..], [it] if is_whole(it)), "{chains:?}");
}
