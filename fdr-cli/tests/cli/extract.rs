//! `fdr extract`. Real binaries are in the differential test.

use std::fs;

use pretty_assertions::assert_eq;
use tempfile::NamedTempFile;

use crate::logs;
use crate::run::{fdr, fdr_command, run};

#[test]
fn a_map_from_llvm_xray_comes_out_as_it_went_in() {
    for map in [
        "quoted-names/map.yaml",
        "call-args/map.yaml",
        "typed-event/map.yaml",
        "sqlite-tail/map.yaml",
    ] {
        assert!(
            fdr(&format!("extract -s {map}")).bytes() == logs::read(map),
            "{map}"
        );
    }
}

#[test]
fn the_later_of_the_demangling_flags_wins() {
    let map = NamedTempFile::new().unwrap();
    fs::write(
        &map,
        "- id: 7 # by hand\n  function-name: _ZN3app5parseEi\n",
    )
    .unwrap();
    for (flags, name) in [
        ("", "''"),
        ("-s", "'app::parse(int)'"),
        ("-symbolize -no-demangle -demangle", "'app::parse(int)'"),
        ("-s -demangle -no-demangle", "_ZN3app5parseEi"),
        ("-s --demangle=false", "_ZN3app5parseEi"),
    ] {
        let sled =
            "id: 7, address: 0x0, function: 0x0, kind: function-enter, always-instrument: false";
        let written = run(fdr_command(&format!("extract {flags}")).arg(map.path())).text();
        assert_eq!(
            written,
            format!("---\n- {{ {sled}, function-name: {name} }}\n...\n"),
            "{flags}"
        );
    }
}

#[test]
fn what_has_no_sleds_is_an_error() {
    fdr("extract flame-inclusive/log.xray")
        .exits(1)
        .says("a log");
    run(fdr_command("extract").arg(env!("CARGO_BIN_EXE_fdr")))
        .exits(1)
        .says("-fxray-instrument");
}

#[test]
#[ignore = "needs clang-22"]
fn an_object_file_gives_the_sleds_of_every_function_but_names_no_log() {
    let folder = tempfile::tempdir().unwrap();
    let source = "int first(int n) { return n + 1; }\nint second(int n) { return n * 3; }\n";
    fs::write(folder.path().join("two.c"), source).unwrap();
    let object = folder.path().join("two.o");
    for flag in ["-O1", "-ffunction-sections", "--target=aarch64-linux-gnu"] {
        let mut clang = std::process::Command::new("clang-22");
        clang.args([
            "-c",
            "two.c",
            "-fxray-instrument",
            "-fxray-instruction-threshold=1",
            flag,
        ]);
        assert!(clang.current_dir(&folder).status().unwrap().success());
        let map = run(fdr_command("extract -s").arg(&object)).text();
        let sleds = Vec::from_iter(map.lines().filter(|line| line.starts_with("- ")));
        let wanted = [
            (1, "enter", "first"),
            (1, "exit", "first"),
            (2, "enter", "second"),
            (2, "exit", "second"),
        ];
        assert_eq!(sleds.len(), wanted.len(), "{map}");
        for (sled, (id, kind, name)) in sleds.iter().zip(wanted) {
            let fields = [
                format!("id: {id},"),
                format!("function-{kind},"),
                format!("name: {name},"),
            ];
            assert!(fields.iter().all(|field| sled.contains(field)), "{map}");
        }
        assert!(sleds[0].contains("address: 0x0, function: 0x0,"), "{map}");
        assert_eq!(
            sleds[2].contains("function: 0x0,"),
            flag == "-ffunction-sections"
        );
    }
    run(fdr_command("account flame-inclusive/log.xray -m").arg(&object)).exits(1);
}
