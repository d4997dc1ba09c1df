//! `fdr dump`.

use fdr_format::{EventTime, Header, LogBuilder, Record};
use pretty_assertions::assert_eq;

use crate::logs::{self, CASES, SQLITE};
use crate::run::{fdr, fdr_on};

fn count(dump: &str, start: &str) -> usize {
    dump.lines().filter(|line| line.contains(start)).count()
}

#[test]
fn both_layouts_are_llvm_xrays() {
    let plain = "\
<Buffer: size = 149 bytes>
<Thread ID: 27074>
<Wall Time: seconds = 1668.820616>
<PID: 27074>
<CPU: id = 0, tsc = 1798219485356413229>
<Function Enter: #1 delta = +0>
<Function Exit: #1 delta = +20669260>
<Function Enter With Arg: #2 delta = +2093>
<Call Argument: data = 4242 (hex = 0x1092)>
<Function Exit: #2 delta = +400>
<Function Enter: #3 delta = +191>
<Custom Event: delta = +100, size = 5, data = 'hello'>
<Function Exit: #3 delta = +250>
";
    assert_eq!(fdr("dump clock-and-padding/log.xray").text(), plain);
    let verified = "
[New Block]
Preamble:\x20
<Thread ID: 27074>
<Wall Time: seconds = 1668.820616>
<PID: 27074>

Body:
 <CPU: id = 0, tsc = 1798219485356413229>

-  <Function Enter: #1 delta = +0>
-  <Function Exit: #1 delta = +20669260>
-  <Function Enter With Arg: #2 delta = +2093>
 : <Call Argument: data = 4242 (hex = 0x1092)>
-  <Function Exit: #2 delta = +400>
-  <Function Enter: #3 delta = +191>
*  <Custom Event: delta = +100, size = 5, data = 'hello'>
-  <Function Exit: #3 delta = +250>
";
    assert_eq!(
        fdr("dump --verify clock-and-padding/log.xray").text(),
        verified
    );
}

#[test]
fn every_case_shows_every_record() {
    for case in CASES {
        for flags in ["", "--verify"] {
            let dump = fdr(&format!("dump {flags} {}", case.path)).text();
            assert_eq!(
                count(&dump, "<Function "),
                case.records_in_file(),
                "{}",
                case.path
            );
        }
    }
}

#[test]
fn sqlite_has_the_records_of_its_note() {
    let dump = fdr(&format!("dump --verify --strict {SQLITE}")).text();
    let kinds = [
        "[New Block]",
        "Enter: ",
        "With Arg: ",
        "Function Exit: ",
        "Tail Exit: ",
    ];
    assert_eq!(
        kinds.map(|kind| dump.matches(kind).count()),
        [144, 581_464, 2950, 542_657, 41_775]
    );
}

#[test]
fn blocks_stay_in_file_order_and_damage_is_marked_in_place() {
    let mut log = logs::two_threads();
    log[128..224].fill(0);
    for line in ["dump", "dump --verify"] {
        let dump = fdr_on(&log, line).text();
        let marks = dump
            .lines()
            .filter(|line| line.starts_with("<Thread") || line.starts_with("<Damaged"));
        let wanted = [
            "<Thread ID: 20>",
            "<Damaged: offset = 128, size = 96 bytes>",
            "<Thread ID: 20>",
            "<Thread ID: 10>",
        ];
        assert_eq!(marks.take(4).collect::<Vec<_>>(), wanted);
    }
}

#[test]
fn verify_warns_of_a_misplaced_record_and_goes_on() {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 4096));
    for tick in [0, 10] {
        log.begin_block(1, 2, tick)
            .exit(1, 0)
            .add(Record::CallArgument { value: 7 })
            .enter(3, 1);
    }
    let log = log.finish();
    let outcome = fdr_on(&log, "dump --verify").says("byte 120 follows no entry (2 times)");
    assert_eq!(count(&outcome.text(), "<Function Enter: #3"), 2);
    fdr_on(&log, "dump --verify --strict").exits(1);
}

#[test]
fn basic_mode_records_are_shown() {
    let dump = fdr("dump call-args/basic.xray").text();
    let wanted = [
        "<Function Enter With Arg: #1 tsc = 1000000000000, cpu = 0, pid = 26915, tid = 26915>",
        "<Call Argument: #1 data = 11 (hex = 0xb), pid = 26915, tid = 26915>",
    ];
    assert_eq!(dump.lines().take(2).collect::<Vec<_>>(), wanted);
}

#[test]
fn extensions_are_decoded_and_payloads_escaped() {
    let text = r#"a"b'c,d\e\r\n\t: {#}\x1b[2J"#.to_owned() + "\u{2028}é";
    let dump = fdr_on(&logs::hostile(), "dump --strict").text();
    for wanted in [
        "<Block Start: tables, delta = +0>",
        &format!("<Function Name: #7 name = '{text}', file = 'a.rs', line = 3, delta = +0>"),
        &format!("<Thread Name: pid = 1, tid = 2, incarnation = 0, name = '{text}', delta = +0>"),
        "<Block Start: incarnation = 0, sequence = 0, last tsc = 1500, overwritten events = 0, delta = +0>",
        r#"<Custom Event: delta = +1, size = 6, data = '\x00\xff\xc3'"\n'>"#,
        "<User Event: size = 0, data = '', delta = +1>",
    ] {
        assert!(
            dump.lines().any(|line| line == wanted),
            "no {wanted} in\n{dump}"
        );
    }
}

#[test]
fn a_programs_event_is_no_extension_in_llvms_blocks() {
    let payload = b"FDR\xff\x01\0\x03\0\x02\0\0\0";
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 4096));
    log.begin_block(1, 2, 0).add(Record::CustomEvent {
        time: EventTime::Delta(0),
        payload,
    });
    assert_eq!(
        count(
            &fdr_on(&log.finish(), "dump").text(),
            r"size = 12, data = 'FDR\xff"
        ),
        1
    );
}
