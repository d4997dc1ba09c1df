//! The preloaded library under other C libraries, and beside other libraries.

#![cfg(target_arch = "x86_64")]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use fdr_indexer::CallStatus::Complete;
use object::NativeEndian as NE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::support::{GCC, Scratch, counts, named};

const MUSL: &str = "/usr/lib/x86_64-linux-musl";
const HOOKS_AND_SLEDS: [&str; 2] = ["-finstrument-functions", "-DBY_HAND=2"];

/// conda-forge's `sysroot_linux-64=2.28`, where `.ci/steps/tools` puts it.
fn sysroot() -> PathBuf {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../ci/old-glibc");
    let found = environment
        .join("x86_64-conda-linux-gnu/sysroot")
        .canonicalize();
    found.expect("run .ci/steps/tools")
}

/// gcc's flags for a program that brings its own glibc 2.28.
pub fn old_glibc() -> String {
    let root = sysroot();
    let root = root.display();
    format!(
        "'--sysroot={root}' '-B{root}/usr/lib64' '-L{root}/usr/lib64' -static-libgcc \
         '-Wl,--disable-new-dtags,-rpath,{root}/lib64,-dynamic-linker,{root}/lib64/ld-linux-x86-64.so.2'"
    )
}

/// Runs `./program` as a child, and expects `calls` of `work`.
#[track_caller]
fn is_recorded(scratch: &Scratch, calls: u64) {
    let ran = scratch.ok("fdr record sh -c './program 2>&1'");
    assert_eq!(ran.stdout, "done\n");
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    assert_eq!(
        counts(&scratch.log("run.fdr"), Complete),
        named([("work", calls)])
    );
}

/// Buffers would run out unless each thread's end is noticed.
#[track_caller]
fn drops_nothing(scratch: &Scratch) {
    let ran = scratch.ok("fdr record --stream --size 256K ./program");
    let calls = counts(&scratch.log("run.fdr"), Complete);
    assert_eq!(calls, named([("work", 30_200)]), "{}", ran.stderr);
}

#[test]
#[ignore = "needs glibc 2.28 from conda-forge"]
fn a_child_with_glibc_2_28_is_recorded() {
    let scratch = Scratch::new();
    for how in HOOKS_AND_SLEDS {
        let build = |flags| {
            scratch.ok(&format!(
                "gcc -O1 {} {how} @loaders/work.c {flags}",
                old_glibc()
            ))
        };
        build("-o program");
        is_recorded(&scratch, 200);
        build("-DTHREADS -pthread -o program");
        is_recorded(&scratch, 30_200);
        // libpthread comes only with the plugin.
        build("-DHOST -ldl -o program");
        build("-DPLUGIN -pthread -shared -fPIC -o plugin.so");
        is_recorded(&scratch, 30_200);
        drops_nothing(&scratch);
    }
}

#[test]
#[ignore = "needs musl-tools"]
fn a_child_with_musl_is_recorded() {
    let scratch = Scratch::new();
    for how in HOOKS_AND_SLEDS {
        // musl has no hooks of its own.
        let lenient = "-Wl,--unresolved-symbols=ignore-all,--export-dynamic";
        scratch.ok(&format!(
            "musl-gcc -O1 {how} {lenient} -DTHREADS @loaders/work.c -o program"
        ));
        is_recorded(&scratch, 30_200);
        drops_nothing(&scratch);
    }
}

/// A copy of the library as `fdr record` places it.
fn copy_library(scratch: &Scratch) -> Vec<u8> {
    scratch.ok("fdr record sh -c 'cat \"$LD_PRELOAD\" >library'");
    fs::read(scratch.path("library")).unwrap()
}

/// An import that a C library lacks is null, and calling it would crash the program. Define it in `compat`.
#[test]
#[ignore = "needs musl-tools, and glibc 2.28 from conda-forge"]
fn the_library_imports_only_what_every_c_library_has() {
    let scratch = Scratch::new();
    copy_library(&scratch);
    let symbols = |arguments: &str| -> BTreeSet<String> {
        let listed = scratch.ok(&format!("nm -D -j --without-symbol-versions {arguments}"));
        listed.stdout.lines().map(str::to_owned).collect()
    };
    let checked_before_use = [
        "_ITM_deregisterTMCloneTable",
        "_ITM_registerTMCloneTable",
        "__cxa_thread_atexit_impl",
        "_dl_debug_addr",
        "_r_debug",
        "statx",
    ];
    let mut imports = symbols("--undefined-only library");
    imports.retain(|name| !checked_before_use.contains(&name.as_str()));
    let old = sysroot().join("lib64");
    for files in [
        format!("'{0}/libc.so.6' '{0}/ld-linux-x86-64.so.2'", old.display()),
        format!("{MUSL}/libc.so"),
    ] {
        let defined = symbols(&format!("--defined-only {files}"));
        let missing: Vec<_> = imports.difference(&defined).collect();
        assert!(missing.is_empty(), "{files} lacks {missing:?}");
    }
}

#[test]
fn the_library_keeps_shadow_stacks_on() {
    let library = copy_library(&Scratch::new());
    let header = FileHeader64::<NE>::parse(&*library).unwrap();
    let mut features = Vec::new();
    for segment in header.program_headers(NE, &*library).unwrap() {
        let notes = segment.notes(NE, &*library).unwrap().into_iter().flatten();
        let properties = notes.filter_map(|note| note.unwrap().gnu_properties(NE));
        for property in properties.flatten().map(Result::unwrap) {
            if property.pr_type() == elf::GNU_PROPERTY_X86_FEATURE_1_AND {
                features.push(property.data_u32(NE).unwrap());
            }
        }
    }
    // SHSTK, and not IBT.
    assert_eq!(features, [2]);
}

#[test]
fn the_library_brings_no_other_along() {
    let scratch = Scratch::new();
    let libraries = |before| {
        let maps = scratch.ok(&format!("{before} cat /proc/self/maps")).stdout;
        let paths = maps
            .lines()
            .filter_map(|line| line.split_whitespace().nth(5));
        let others = paths.filter(|path| path.contains(".so") && !path.contains("fdr_runtime"));
        others.map(str::to_owned).collect::<BTreeSet<_>>()
    };
    assert_eq!(libraries("fdr record"), libraries(""));
}

#[test]
fn a_plugin_gets_the_libgcc_that_it_comes_with() {
    let scratch = Scratch::new();
    for (name, text) in [
        ("gcc.c", "int of_later_gcc(void) { return 42; }"),
        (
            "plugin.c",
            "int of_later_gcc(void); int ask(void) { return of_later_gcc(); }",
        ),
        (
            "main.c",
            "#include <dlfcn.h>\n\
             int main(void) { return ((int (*)(void))dlsym(dlopen(\"./plugin.so\", RTLD_NOW), \"ask\"))(); }",
        ),
    ] {
        fs::write(scratch.path(name), text).unwrap();
    }
    scratch.ok("gcc -shared -fPIC gcc.c -Wl,-soname,libgcc_s.so.1 -o libgcc_s.so.1");
    scratch.ok("gcc -shared -fPIC plugin.c libgcc_s.so.1 -Wl,-rpath,$ORIGIN -o plugin.so");
    scratch.ok(&format!("{GCC} main.c -o program"));
    assert_eq!(scratch.run("fdr record ./program").status.code(), Some(42));
}

#[test]
#[ignore = "needs g++"]
fn exceptions_and_cancellation_pass_through_the_interposers() {
    let scratch = Scratch::new();
    scratch.ok("g++ -O1 -pthread @loaders/unwinds.cpp -o program");
    for flags in ["", "--sample 1000"] {
        let ran = scratch.ok(&format!("fdr record {flags} ./program"));
        assert_eq!(ran.stdout, "caught 7\nunwound\ncancelled\n");
    }
}

#[test]
fn a_pending_dlerror_stays() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @loaders/dlerror.c -o program"));
    for flags in ["", "--sample 1000", "--alloc"] {
        scratch.ok(&format!("fdr record {flags} ./program"));
        assert_eq!(
            counts(&scratch.log("run.fdr"), Complete),
            named([("work", 2)])
        );
    }
}

#[test]
fn the_address_sanitizer_has_the_options_that_it_has_alone() {
    let scratch = Scratch::new();
    let options = "__attribute__((no_instrument_function, no_sanitize_address))\n\
                   const char *__asan_default_options(void) { return \"exitcode=41:symbolize=0\"; }";
    let main = "void *malloc(unsigned long);\n\
                int main(int count) { return ((volatile char *)malloc(1))[count]; }";
    fs::write(scratch.path("options.c"), options).unwrap();
    fs::write(scratch.path("main.c"), main).unwrap();
    scratch.ok("gcc -shared -fPIC options.c -o options.so");
    for (more, variables, status) in [
        ("", "ASAN_OPTIONS=symbolize=0", 1),
        ("options.c", "", 41),
        (
            "options.c",
            "ASAN_OPTIONS=exitcode=43:verify_asan_link_order=1",
            43,
        ),
        // The sanitizer's own default comes before a library's.
        (
            "-Wl,--no-as-needed ./options.so",
            "ASAN_OPTIONS=symbolize=0",
            1,
        ),
    ] {
        scratch.ok(&format!(
            "{GCC} -fsanitize=address main.c {more} -o program"
        ));
        for before in ["", "fdr record"] {
            let ran = scratch.run(&format!("env {variables} {before} ./program"));
            assert_eq!(
                ran.says("heap-buffer-overflow").status.code(),
                Some(status),
                "{more} {before}"
            );
        }
    }
}

#[test]
#[ignore = "needs Go"]
fn go_programs_start_and_their_children_are_recorded() {
    let scratch = Scratch::new();
    scratch.ok("gcc -O1 -finstrument-functions @loaders/work.c -o child");
    let source = r#"package main
import ("net"; "os"; "os/exec")
func main() {
    net.ParseIP("")
    child := exec.Command("./child")
    child.Stdout, child.Stderr = os.Stdout, os.Stderr
    if child.Run() != nil { os.Exit(1) }
}"#;
    fs::write(scratch.path("main.go"), source).unwrap();
    // Static, and with the C library.
    for cgo in [0, 1] {
        let cache = format!("'GOCACHE={}/go'", env!("CARGO_TARGET_TMPDIR"));
        scratch.ok(&format!(
            "env {cache} CGO_ENABLED={cgo} go build -o program main.go"
        ));
        is_recorded(&scratch, 200);
    }
}
