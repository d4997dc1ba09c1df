//! Where `fdr tree` finds lines and inlined frames, and which binaries it refuses.

use std::fs;

use fdr_format::Extension;
use fdr_format::extension::Frame;
use pretty_assertions::assert_eq;

use crate::logs::checkout;
use crate::run::{Outcome, command, run};
use crate::stack_log::StackLog;
use crate::tree::rows;

const FUNCTIONS: &str = "main_a boo foo choo 5 5 5";
const CODE: &str = "main_a boo 5 5 5";

/// A folder with the binary `app`, and `log` with 5 samples of the stack that it prints.
struct Recorded {
    folder: tempfile::TempDir,
    addresses: Vec<u64>,
}

impl Recorded {
    fn new(compiler: &str, build_id: &[u8]) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut this = Self {
            folder,
            addresses: Vec::new(),
        };
        fs::copy(
            checkout().join("testdata/programs/inlined.c"),
            this.path("inlined.c"),
        )
        .unwrap();
        let id = if build_id.is_empty() {
            "none"
        } else {
            "0xabcdef01"
        };
        this.run(&format!(
            "{compiler} -O2 -g -no-pie inlined.c -Wl,--build-id={id} -o app"
        ))
        .exits(0);
        let printed = this.run("./app").text();
        this.addresses = printed
            .split_whitespace()
            .map(|word| word.parse::<u64>().unwrap() - 1)
            .collect();

        let (mut log, path) = (StackLog::new(), this.path("app"));
        log.table(Extension::Module {
            id: 0,
            build_id: &[7],
            path: b"/lib/libc.so.6",
        });
        log.table(Extension::Module {
            id: 1,
            build_id,
            path: path.as_os_str().as_encoded_bytes(),
        });
        let frames: Vec<_> = this
            .addresses
            .iter()
            .map(|&address| Frame::new(1, address))
            .collect();
        for (&start, name) in frames.iter().zip(["boo", "main_a"]) {
            log.table(Extension::CodeName {
                start,
                size: 1,
                name: name.as_bytes(),
            });
        }
        log.add_frames(&frames, |sample| sample.weight = 5);
        fs::write(this.path("log"), log.finish()).unwrap();
        this
    }

    fn with_id(compiler: &str) -> Self {
        Self::new(compiler, &[0xab, 0xcd, 0xef, 0x01])
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    fn run(&self, line: &str) -> Outcome {
        let (program, rest) = line.split_once(' ').unwrap_or((line, ""));
        run(command(program, rest).current_dir(self.folder.path()))
    }

    fn tree(&self, flags: &str) -> Outcome {
        run(command(
            env!("CARGO_BIN_EXE_fdr"),
            &format!("tree log -f json {flags}"),
        )
        .current_dir(self.folder.path()))
    }
}

/// The deepest row of a tree that is one chain.
fn chain(ran: Outcome) -> String {
    rows(&ran.json()).pop().unwrap()
}

#[test]
#[ignore = "needs gcc, clang 22 and LLVM 22"]
fn inlined_frames_and_their_lines_are_those_of_llvm_symbolizer() {
    for compiler in ["gcc", "gcc -gdwarf-4 -gz", "clang-22"] {
        let app = Recorded::with_id(compiler);
        assert_eq!(chain(app.tree("--strict")), FUNCTIONS);
        assert_eq!(chain(app.tree("--no-inline")), CODE);
        assert_eq!(chain(app.tree("--bottom-up")), "choo foo boo main_a 5 5 0");
        assert_eq!(
            chain(app.tree("--bottom-up --no-inline")),
            "boo main_a 5 5 0"
        );
        assert_eq!(chain(app.tree("--root foo")), "foo choo 5 5 5");

        let tree = app.tree("--bottom-up --lines").json();
        let mut node = &tree["roots"][0];
        for address in &app.addresses {
            let theirs = app
                .run(&format!(
                    "llvm-symbolizer-22 --output-style=JSON --obj=app {address:#x}"
                ))
                .json();
            let theirs = theirs[0]["Symbol"].as_array().unwrap();
            for (index, frame) in theirs.iter().enumerate() {
                let wanted = [&frame["FunctionName"], &frame["FileName"], &frame["Line"]];
                assert_eq!([&node["name"], &node["file"], &node["line"]], wanted);
                assert_eq!(node["inlined"] == true, index + 1 < theirs.len());
                node = &node["children"][0];
            }
        }
        assert!(node.is_null());
    }
}

#[test]
fn a_moved_binary_leaves_the_logs_names_and_another_build_is_refused() {
    let app = Recorded::with_id("gcc");
    fs::rename(app.path("app"), app.path("moved")).unwrap();
    assert_eq!(chain(app.tree("--strict").says("app is not there")), CODE);
    assert_eq!(chain(app.tree("--strict -m moved")), FUNCTIONS);

    app.run("gcc -O2 -g -no-pie inlined.c -Wl,--build-id=0x1234 -o app")
        .exits(0);
    let ids = "build id 1234, but the recorded app had build id abcdef01";
    assert_eq!(chain(app.tree("").says("warning").says(ids)), CODE);
    app.tree("-m app").exits(1).says(ids);
    fs::rename(app.path("app"), app.path("renamed")).unwrap();
    app.tree("-m renamed").exits(1).says(ids);
    app.tree("-m inlined.c").exits(1).says("inlined.c");
}

#[test]
fn without_a_build_id_the_names_tell_another_build() {
    let app = Recorded::new("gcc", &[]);
    assert_eq!(chain(app.tree("--strict")), FUNCTIONS);
    app.run("gcc -O2 -g -no-pie -Dboo=other inlined.c -Wl,--build-id=none -o app")
        .exits(0);
    assert_eq!(
        chain(app.tree("").says("it has other where the log has boo")),
        CODE
    );
    app.tree("-m app").exits(1);
}

#[test]
fn a_separate_debug_file_is_found_by_link_by_build_id_or_by_flag() {
    let app = Recorded::with_id("gcc");
    app.run("objcopy --only-keep-debug app app.debug").exits(0);
    app.run("objcopy --strip-all --add-gnu-debuglink=app.debug app")
        .exits(0);
    assert_eq!(chain(app.tree("--strict")), FUNCTIONS);

    let kept = "store/.build-id/ab/cdef01.debug";
    fs::create_dir_all(app.path(kept).parent().unwrap()).unwrap();
    fs::rename(app.path("app.debug"), app.path(kept)).unwrap();
    assert_eq!(chain(app.tree("")), CODE);
    assert_eq!(chain(app.tree(&format!("-m {kept}"))), FUNCTIONS);
    assert_eq!(chain(app.tree("--debug-dir store")), FUNCTIONS);
    fs::remove_file(app.path("app")).unwrap();
    assert_eq!(chain(app.tree("--debug-dir store")), FUNCTIONS);
}

#[test]
fn a_recorder_that_was_loaded_from_memory_is_no_missing_binary() {
    for (path, is_missing) in [("/memfd:fdr-runtime", false), ("/nowhere/app", true)] {
        let (folder, mut log) = (tempfile::tempdir().unwrap(), StackLog::new());
        log.table(Extension::Module {
            id: 0,
            build_id: &[7],
            path: path.as_bytes(),
        });
        log.add("work", |_| {});
        fs::write(folder.path().join("log"), log.finish()).unwrap();
        let mut tree = command(env!("CARGO_BIN_EXE_fdr"), "tree log --of samples");
        let ran = run(tree.current_dir(folder.path()));
        assert_eq!(ran.stderr.contains(path), is_missing, "{}", ran.stderr);
    }
}
