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
