//! Binaries from real compilers, compared with what LLVM's tools say of them.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{load, names};
use fdr_symbols::{InstrumentationMap, SledKind};
use pretty_assertions::assert_eq;

const C: &str = r#"
__attribute__((noinline)) static int f(int x) { __xray_customevent("a", 1); return x + 1; }
__attribute__((noinline, xray_always_instrument, xray_log_args(1))) int logged(int x) {
  return x;
}
int tail(int x) { __attribute__((musttail)) return f(x); }
int main(int count, char **arguments) { return logged(count) + tail(count); }
"#;

const CPP: &str = r#"
template <class T, unsigned N> struct Box { Box() {} virtual ~Box() {} T put(T x) const { return x; } };
namespace { bool operator<(Box<int, 1> const &, int) { return true; } }
namespace app { inline int parse(int x) { return [](int y) { return y; }(x); } }
int main() { Box<Box<int, 1>, 2> box; return (box.put({}) < 1) + app::parse(1); }
"#;

const CLANG: &str = "clang-22 -fxray-instrument -fxray-instruction-threshold=1 -o program";

fn run(folder: &Path, command: &str) -> String {
    let mut words = command.split_whitespace();
    let output = Command::new(words.next().unwrap())
        .args(words)
        .current_dir(folder)
        .env("RUSTC_BOOTSTRAP", "1")
        .output()
        .unwrap_or_else(|error| panic!("{command}: {error}"));
    assert!(
        output.status.success(),
        "{command}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Runs the commands, and checks the sleds of the `program` that they make against `llvm-xray`'s.
fn build(
    file: &str,
    source: &str,
    commands: &[&str],
) -> (tempfile::TempDir, [InstrumentationMap; 2]) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(file), source).unwrap();
    for command in commands {
        run(folder.path(), command);
    }
    let ours = InstrumentationMap::load(folder.path().join("program")).unwrap();
    let theirs = load(run(
        folder.path(),
        "llvm-xray-22 extract --symbolize program",
    ))
    .unwrap();
    assert_eq!(ours.sleds(), theirs.sleds(), "{commands:?}");
    (folder, [ours, theirs])
}

/// Also checks the names, and the locations against the `debug` column of `llvm-xray account`.
fn check(file: &str, source: &str, commands: &[&str]) -> InstrumentationMap {
    let (folder, [ours, theirs]) = build(file, source, commands);
    let symbols = ours.symbols_with_locations();
    assert_eq!(names(&symbols), names(&theirs.symbols()), "{commands:?}");

    let mut log = String::from(
        "---\nheader: {version: 1, type: 0, constant-tsc: true, nonstop-tsc: true, cycle-frequency: 1}\nrecords:\n",
    );
    for (id, _) in symbols.iter() {
        for kind in ["enter", "exit"] {
            log +=
                &format!("- {{type: 0, func-id: {id}, cpu: 0, kind: function-{kind}, tsc: 1}}\n");
        }
    }
    fs::write(folder.path().join("log.yaml"), log).unwrap();
    let account = run(
        folder.path(),
        "llvm-xray-22 account log.yaml -m program -f csv",
    );
    let rows = account.lines().skip(1);
    let expected: Vec<_> = rows
        .map(|row| row.split(',').nth(8).unwrap().trim_matches('"'))
        .collect();
    let locations: Vec<_> = symbols
        .iter()
        .map(|(_, symbol)| {
            symbol
                .location()
                .map_or("<invalid>:0:0".into(), ToString::to_string)
        })
        .collect();
    assert_eq!(locations, expected, "{commands:?}");
    ours
}

#[test]
#[ignore = "needs LLVM 22"]
fn c_programs_agree_with_llvm_xray() {
    for flags in [
        "-g -pie",
        "-O2 -gdwarf-4 -no-pie",
        "-g -gz",
        "-g -fPIC -shared -fxray-shared",
        "",
    ] {
        let map = check("a.c", C, &[&format!("{CLANG} a.c {flags}")]);
        let kinds: std::collections::HashSet<_> =
            map.sleds().iter().map(|sled| sled.kind).collect();
        assert_eq!(kinds.len(), 5);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn cpp_programs_agree_with_llvm_xray() {
    let map = check(
        "a.cpp",
        CPP,
        &[&format!("{CLANG} --driver-mode=g++ -g a.cpp")],
    );
    let symbols = map.symbols();
    assert_eq!(
        symbols.name(symbols.find("parse").unwrap()),
        "app::parse(int)"
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn stripped_programs_agree_with_llvm_xray() {
    let compile = format!("{CLANG} -g a.c");
    let stripped = check("a.c", C, &[&compile, "llvm-objcopy-22 --strip-all program"]);
    assert!(stripped.symbols().name(1).starts_with("@("));

    let keep = "llvm-objcopy-22 --only-keep-debug program program.debug";
    let link = "llvm-objcopy-22 --strip-all --add-gnu-debuglink=program.debug program";
    assert!(
        check("a.c", C, &[&compile, keep, link])
            .symbols()
            .find("logged")
            .is_ok()
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn rust_programs_have_the_sleds_that_llvm_xray_finds_and_names_without_hashes() {
    let source = "mod json { pub fn parse() {} }\nfn main() { json::parse() }";
    for flags in ["", "-Csymbol-mangling-version=v0"] {
        let compile = format!("rustc -Zinstrument-xray=always -g app.rs -o program {flags}");
        let (_folder, [ours, _]) = build("app.rs", source, &[&compile]);
        let symbols = ours.symbols_with_locations();
        let parse = symbols.get(symbols.find("parse").unwrap()).unwrap();
        assert_eq!(parse.name(), "app::json::parse");
        let location = parse.location().unwrap();
        assert!(location.file.ends_with("/app.rs") && location.line == 1);
    }
}

/// `llvm-xray` itself refuses such a binary.
#[test]
#[ignore = "needs LLVM 22"]
fn a_typed_events_sled_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let source = r#"int main(void) { __xray_typedevent(1, "b", 1); }"#;
    fs::write(folder.path().join("a.c"), source).unwrap();
    run(folder.path(), &format!("{CLANG} a.c"));
    let map = InstrumentationMap::load(folder.path().join("program")).unwrap();
    let kinds: Vec<_> = map.sleds().iter().map(|sled| sled.kind).collect();
    assert_eq!(
        kinds,
        [SledKind::Enter, SledKind::TypedEvent, SledKind::Exit]
    );
}
