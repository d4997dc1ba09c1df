//! Maps from ELF files that the tests build themselves.

mod common;

use common::elf::{AARCH64, Binary, MAP_ADDRESS, X86_64};
use common::{load, names, refusal};
use fdr_symbols::{InstrumentationMap, SledKind};
use pretty_assertions::assert_eq;

fn places(map: &InstrumentationMap) -> Vec<(u32, u64, u64)> {
    let sleds = map.sleds().iter();
    sleds
        .map(|sled| (sled.id, sled.address, sled.function))
        .collect()
}

fn two_functions(version: u8) -> Binary {
    let mut binary = Binary::new(X86_64);
    binary.sled(0x1000, 0x1000, 0, version);
    binary.sled(0x1010, 0x1000, 1, version);
    binary.sled(0xa000, 0xa000, 0, version);
    binary.symbols = vec![("main", 0xa000, 32), ("_Z1fi", 0x1000, 32)];
    binary
}

#[test]
fn every_entry_version_gives_the_same_sleds() {
    for version in 0..=2 {
        let map = load(two_functions(version).build()).unwrap();
        let expected = [
            (1, 0x1000, 0x1000),
            (1, 0x1010, 0x1000),
            (2, 0xa000, 0xa000),
        ];
        assert_eq!(places(&map), expected);
        assert!(
            map.sleds()
                .iter()
                .all(|sled| sled.version == version && sled.always_instrument)
        );
        assert_eq!(names(&map.symbols()), [(1, "f(int)"), (2, "main")]);
    }
}

#[test]
fn old_entries_of_a_shared_object_are_relocated() {
    for (machine, relative, absolute) in [(X86_64, 8, 1), (AARCH64, 1027, 257)] {
        let mut binary = Binary::new(machine);
        binary.sled(0, 0, 0, 1);
        binary.exported = vec![("plug", 0x2000, 32)];
        binary.relocations = vec![
            [MAP_ADDRESS, relative, 0, 0x2004],
            [MAP_ADDRESS + 8, absolute, 1, 0],
        ];
        let map = load(binary.build()).unwrap();
        assert_eq!(places(&map), [(1, 0x2004, 0x2000)]);
        assert_eq!(names(&map.symbols()), [(1, "plug")]);
    }
}

#[test]
fn all_six_kinds_are_read() {
    use SledKind::*;
    let mut binary = Binary::new(X86_64);
    (0..6).for_each(|kind| binary.sled(0x1000, 0x1000, kind, 2));
    let map = load(binary.build()).unwrap();
    let kinds: Vec<_> = map.sleds().iter().map(|sled| sled.kind).collect();
    assert_eq!(
        kinds,
        [
            Enter,
            Exit,
            TailExit,
            EnterWithArgument,
            CustomEvent,
            TypedEvent
        ]
    );

    binary.sled(0x1000, 0x1000, 6, 2);
    assert!(refusal(binary.build()).contains("unknown kind 6"));
}

#[test]
fn a_stripped_function_does_not_take_its_neighbours_name() {
    let mut binary = two_functions(2);
    binary.symbols.clear();
    binary.exported = vec![("first", 0x1000, 32)];
    let map = load(binary.build()).unwrap();
    assert_eq!(names(&map.symbols()), [(1, "first"), (2, "@(a000)")]);
}

#[test]
fn a_compressed_binary_is_read() {
    let packed = zstd::encode_all(&two_functions(2).build()[..], 1).unwrap();
    let symbols = load(packed).unwrap().symbols_with_locations();
    assert_eq!(names(&symbols), [(1, "f(int)"), (2, "main")]);
}

#[test]
fn a_binary_without_a_map_is_told_how_to_get_one() {
    let error = refusal(Binary::new(X86_64).build());
    assert!(error.contains("-fxray-instrument") && error.contains("-Zinstrument-xray"));
}

#[test]
fn a_damaged_binary_is_refused_or_read_without_a_panic() {
    let whole = two_functions(1).build();
    for len in (0..whole.len()).step_by(7) {
        assert!(load(&whole[..len]).is_err(), "cut at {len}");
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut damaged = whole.clone();
        for _ in 0..4 {
            damaged[random.usize(..whole.len())] = random.u8(..);
        }
        if let Ok(map) = load(damaged) {
            assert_eq!(map.symbols().len() as u32, map.sleds().last().unwrap().id);
        }
    }
}

#[test]
fn a_binary_that_is_written_over_gives_no_wrong_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut binary = two_functions(2);
    std::fs::write(&file, binary.build()).unwrap();
    let code = fdr_symbols::CodeFile::open(&file).unwrap();
    let name = || code.look_up(&[0xa000], &[]).remove(0).symbol;
    assert_eq!(name().as_deref(), Some("main"));
    binary.symbols[0].0 = "a_function_of_the_next_build";
    std::fs::write(&file, binary.build()).unwrap();
    assert_eq!(name(), None);
}

#[test]
fn the_last_address_lies_in_no_function() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, two_functions(2).build()).unwrap();
    let code = fdr_symbols::CodeFile::open(&file).unwrap();
    assert_eq!(code.look_up(&[u64::MAX], &[]), [Default::default()]);
}

#[test]
fn a_plain_alias_wins_except_in_a_map_which_agrees_with_llvm_xray() {
    let mut binary = two_functions(2);
    let aliases = ["first", "malloc", "__libc_malloc"];
    binary.symbols = aliases.map(|name| (name, 0x1000, 32)).into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, binary.build()).unwrap();
    let code = fdr_symbols::CodeFile::open(&file).unwrap();
    assert_eq!(
        code.look_up(&[0x1008], &[])[0].symbol.as_deref(),
        Some("malloc")
    );
    assert_eq!(
        load(binary.build()).unwrap().symbols().name(1),
        "__libc_malloc"
    );
}
