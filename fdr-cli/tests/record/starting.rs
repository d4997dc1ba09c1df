//! Every way to start a program, also one that cannot load the preloaded library.

#![cfg(target_arch = "x86_64")]

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use fdr_indexer::CallStatus::Complete;
use pretty_assertions::assert_eq;

use crate::loaders::old_glibc;
use crate::support::{GCC, Ran, Scratch, counts, named};

/// `system` and `popen` come last, since they may change the environment for good.
const WAYS: &str =
    "execl execlp execle execv execvp execve execvpe fexecve posix_spawn posix_spawnp popen system";

fn built(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} -O1 @loaders/starter.c -o starter"));
    scratch.ok(&format!("{GCC} @loaders/shows.c -o shows"));
    scratch
}

fn write_executable(scratch: &Scratch, name: &str, text: &str) {
    // A descriptor for writing in this process could be inherited by another test's child, and keep the file busy.
    fs::write(scratch.path("text"), text).unwrap();
    scratch.ok(&format!("install -m 755 text {name}"));
}

/// Expects `command` to print the same under `fdr record` as alone, and the loader to print nothing.
#[track_caller]
fn runs_as_alone(scratch: &Scratch, variables: &str, command: &str) -> Ran {
    // Every user can reach this, so the library is never one that other tests use.
    let cache = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(cache.path(), Permissions::from_mode(0o755)).unwrap();
    let env = format!("env XDG_CACHE_HOME={} {variables}", cache.path().display());
    let alone = scratch.ok(&format!("{env} {command}"));
    let recorded = scratch.ok(&format!("{env} fdr record {command}"));
    assert_eq!(recorded.stdout, alone.stdout);
    assert!(!recorded.stderr.contains("ld.so"), "{}", recorded.stderr);
    recorded
}

fn every_way_works(compiler: &str, ways: &str) {
    let scratch = built(compiler);
    let ran = runs_as_alone(&scratch, "", &format!("./starter there shows {ways}"));
    let count = ways.split(' ').count();
    assert_eq!(ran.stdout.matches("1 2 3 4 5 6 7 8 9 0 0\n").count(), count);
    assert_eq!(
        counts(&scratch.log("run.fdr"), Complete),
        named([("main", count as u64)])
    );
    runs_as_alone(&scratch, "", &format!("./starter there absent {ways}"));
    runs_as_alone(&scratch, "", &format!("./starter gone shows {ways}")).says("does not exist");
}

#[test]
fn every_way_to_start_a_program_works_with_the_library_and_without() {
    every_way_works("gcc", &format!("execveat {WAYS}"));
}

#[test]
#[ignore = "needs musl-tools, and glibc 2.28 from conda-forge"]
fn every_way_works_with_other_c_libraries() {
    every_way_works("musl-gcc", WAYS);
    every_way_works(&format!("gcc {}", old_glibc()), WAYS);
}

#[test]
fn only_the_missing_library_leaves_an_environment_of_any_size() {
    let scratch = built("gcc");
    for count in [0, 300, 1000, 3000] {
        let pads: String = (0..count).map(|index| format!("PAD{index}=1 ")).collect();
        let variables = format!("LD_PRELOAD=libm.so.6 {pads}");
        let ran = runs_as_alone(
            &scratch,
            &variables,
            "./starter gone shows execv posix_spawn system",
        );
        assert_eq!(ran.stdout.matches(&format!("9 {count} 1\n")).count(), 3);
    }
}

#[test]
fn each_version_of_posix_spawn_keeps_its_way_with_a_bare_script() {
    let scratch = Scratch::new();
    write_executable(&scratch, "script", "echo ran\n");
    for (flags, expected) in [
        ("", format!("{}\n", libc::ENOEXEC)),
        ("-DOLD", "ran\n0\n".into()),
    ] {
        scratch.ok(&format!("gcc {flags} @loaders/old_spawn.c -o program"));
        assert_eq!(runs_as_alone(&scratch, "", "./program").stdout, expected);
    }
}

#[test]
fn a_static_child_is_named_only_if_it_has_something_to_record() {
    let scratch = built("gcc");
    for (flags, is_named) in [
        ("", false),
        ("-finstrument-functions", true),
        ("-DBY_HAND=2", true),
    ] {
        scratch.ok(&format!("gcc -O1 -static {flags} @loaders/work.c -o alone"));
        let ran = runs_as_alone(&scratch, "", "./starter there alone execvp");
        assert_eq!(
            ran.stderr.contains("without -static"),
            is_named,
            "{flags}: {}",
            ran.stderr
        );
    }
}

#[test]
#[ignore = "needs libc6-i386"]
fn a_32_bit_program_starts_in_silence() {
    let scratch = built("gcc");
    let source = r#"int puts(const char *); void exit(int);
        __attribute__((force_align_arg_pointer)) void _start(void) { puts("narrow"); exit(0); }"#;
    fs::write(scratch.path("narrow.c"), source).unwrap();
    scratch.ok("gcc -m32 -nostdlib narrow.c /lib32/libc.so.6 -o narrow");
    write_executable(&scratch, "script", "#! ./narrow argument\n");
    for name in ["narrow", "script"] {
        for command in [
            format!("./{name}"),
            format!("./starter there {name} {WAYS}"),
        ] {
            let ran = runs_as_alone(&scratch, "", &command).says("32-bit");
            assert!(ran.stdout.starts_with("narrow\n"));
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_setuid_child_is_named() {
    let scratch = built("gcc");
    scratch.ok("install -o 65534 -m 4755 shows privileged");
    runs_as_alone(&scratch, "", "./starter there privileged execv").says("setuid");
    // Here the bit has no effect.
    let ran = runs_as_alone(&scratch, "", "setpriv --no-new-privs ./privileged");
    assert!(!ran.stderr.contains("setuid"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs root"]
fn another_user_loads_the_library_or_else_does_not_try() {
    let scratch = Scratch::new();
    let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    let is_loaded = format!("{as_nobody} grep -q libfdr_runtime /proc/self/maps");
    let home = tempfile::tempdir_in("/tmp").unwrap();
    for mode in [0o700, 0o755] {
        fs::set_permissions(home.path(), Permissions::from_mode(mode)).unwrap();
        let variables = format!("-u XDG_CACHE_HOME HOME={}", home.path().display());
        scratch.ok(&format!("env {variables} fdr record {is_loaded}"));
        assert_eq!(home.path().join(".cache/fdr").exists(), mode == 0o755);
    }
    let closes = format!("sh -c 'chmod -f 700 $XDG_CACHE_HOME/fdr; {as_nobody} env echo ran'");
    runs_as_alone(&scratch, "", &closes).says("may not be read");
}

#[test]
fn only_a_tool_that_can_lead_to_nothing_goes_without_the_library() {
    let scratch = Scratch::new();
    scratch.ok("cp /bin/cat cat");
    let is_loaded = |flags: &str, tool: &str| {
        let ran = scratch.ok(&format!(
            "fdr record {flags} sh -c '{tool} /proc/self/maps'"
        ));
        assert!(ran.stdout.contains("libc"));
        ran.stdout.contains("libfdr_runtime")
    };
    assert!(!is_loaded("", "cat") && !is_loaded("", "env cat"));
    assert!(is_loaded("--alloc", "cat"));
    // It is not the system's, it can start programs, and it is under another recorder.
    let nested = format!("{} record -o inner.fdr cat", env!("CARGO_BIN_EXE_fdr"));
    for tool in ["./cat", "sort", &nested] {
        assert!(is_loaded("", tool), "{tool}");
    }
}
