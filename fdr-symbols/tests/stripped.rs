//! Names for the functions that were stripped when they were recorded.

mod common;

use std::fs;
use std::path::PathBuf;

use common::elf::{Binary, X86_64};
use common::names;
use fdr_symbols::{StrippedNames, Symbol, Symbols};
use pretty_assertions::assert_eq;
use tempfile::{TempDir, tempdir};

const BUILD: &[u8] = b"\xab\xcd\xef\x01";
const OTHER_BUILD: &[u8] = b"\x12\x34\x56\x78";
const NAMELESS: [(u32, &str); 2] = [(1, "app+0x1000"), (2, "app+0x2000")];
const NAMED: [(u32, &str); 2] = [(1, "parse"), (2, "main")];

fn recorded(build_id: &[u8]) -> Symbols {
    let symbol = |(id, name)| (id, Symbol::new(name).with_build_id(build_id));
    NAMELESS.map(symbol).into_iter().collect()
}

fn binary(build_id: &'static [u8]) -> Binary {
    let mut binary = Binary::new(X86_64);
    binary.build_id = build_id;
    binary.symbols = vec![("parse", 0x1000, 32), ("main", 0x2000, 32)];
    binary
}

fn save(folder: &TempDir, name: &str, binary: &Binary) -> PathBuf {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, binary.build()).unwrap();
    path
}

/// Applies `binary` to each of `logs`, and returns why it is refused, if it is.
fn apply(name: &str, binary: &Binary, logs: &mut [Symbols]) -> Option<String> {
    let folder = tempdir().unwrap();
    let resolver = StrippedNames::new(Some(&save(&folder, name, binary)), &[]);
    logs.iter_mut().for_each(|log| _ = resolver.apply(log, &[]));
    resolver.check().err().map(|error| error.to_string())
}

#[test]
fn the_build_id_matches_a_file_of_any_name() {
    let logs = &mut [recorded(BUILD)];
    assert_eq!(apply("full", &binary(BUILD), logs), None);
    assert_eq!(names(&logs[0]), NAMED);
}

#[test]
fn another_build_is_refused_though_its_name_and_addresses_fit() {
    for name in ["app", "full"] {
        let logs = &mut [recorded(BUILD)];
        let refusal = apply(name, &binary(OTHER_BUILD), logs).unwrap();
        let reason =
            "another build: it has build id 12345678, but the recorded app had build id abcdef01";
        assert!(refusal.contains(reason), "{refusal}");
        assert_eq!(names(&logs[0]), NAMELESS);
    }
}

#[test]
fn among_logs_of_several_builds_a_file_names_its_own() {
    let logs = &mut [
        recorded(OTHER_BUILD),
        recorded(BUILD),
        recorded(OTHER_BUILD),
    ];
    assert_eq!(apply("full", &binary(BUILD), logs), None);
    assert_eq!(logs.each_ref().map(names), [NAMELESS, NAMED, NAMELESS]);
}

#[test]
fn a_file_of_another_module_is_not_refused() {
    let mut with_names = recorded(BUILD);
    with_names.insert(3, Symbol::new("main"));
    assert_eq!(apply("host", &binary(OTHER_BUILD), &mut [with_names]), None);

    let folder = tempdir().unwrap();
    let sampled = StrippedNames::new(Some(&save(&folder, "libc.so", &binary(OTHER_BUILD))), &[]);
    sampled.apply(&mut recorded(BUILD), &[OTHER_BUILD.into()]);
    sampled.check().unwrap();
}

#[test]
fn the_stripped_file_itself_is_refused_as_such() {
    let mut bare = binary(BUILD);
    bare.symbols.clear();
    let refusal = apply("app", &bare, &mut [recorded(BUILD)]).unwrap();
    assert!(refusal.contains("it is stripped"), "{refusal}");
}

#[test]
fn without_a_build_id_the_stem_and_every_address_must_fit() {
    let logs = &mut [recorded(b"")];
    let refusal = apply("full", &binary(b""), logs).unwrap();
    assert!(refusal.contains("name must be `app`"), "{refusal}");

    let mut moved = binary(b"");
    moved.symbols[1].1 -= 8;
    let refusal = apply("app.debug", &moved, logs).unwrap();
    assert!(refusal.contains("another build"), "{refusal}");
    assert_eq!(names(&logs[0]), NAMELESS);

    // A log of an earlier release has no build id, even if the module had one.
    for build_id in [b"", BUILD] {
        let logs = &mut [recorded(b"")];
        assert_eq!(apply("app.debug", &binary(build_id), logs), None);
        assert_eq!(names(&logs[0]), NAMED);
    }
}

#[test]
fn a_build_id_folder_serves_only_with_a_file_of_that_build() {
    for (build_id, expected) in [(BUILD, NAMED), (OTHER_BUILD, NAMELESS)] {
        let (folder, mut symbols) = (tempdir().unwrap(), recorded(BUILD));
        save(&folder, ".build-id/ab/cdef01.debug", &binary(build_id));
        StrippedNames::new(None, &[folder.path().into()]).apply(&mut symbols, &[]);
        assert_eq!(names(&symbols), expected);
    }
}
