//! YAML logs, as tools and people write them.

use pretty_assertions::assert_eq;

use super::{error_text, events, open, warning_kinds};
use crate::WarningKind::Truncated;
use crate::input::{Source, SourceFormat};

const CONVERTED: &str = r#"---
header:
  version:         5
  type:            1
  constant-tsc:    true
  nonstop-tsc:     false
  cycle-frequency: 2500
records:
  - { type: 0, func-id: 1, function: 'é(int, char)', args: [ 7, 8 ], cpu: 1, thread: 2, process: 3, kind: function-enter-arg, tsc: 100, data: '' }
  - { type: 9, func-id: 4, function: stale, cpu: 1, thread: 2, process: 3, kind: typed-event, tsc: 110, data: "a\tb" }
  - { type: 9, func-id: 4, function: stale, cpu: 2, thread: 2, process: 3, kind: custom-event, tsc: 120, data: !!binary /wA= }
  - { type: 9, func-id: -2, function: '#-2', cpu: 2, thread: 2, process: 3, kind: function-tail-exit, tsc: 130, data: '' }
  - { type: 9, func-id: 5, function: '5', cpu: 2, thread: 6, process: 0, kind: function-exit, tsc: 140, data: '' }
...
"#;

const BY_HAND: &str = r#"# The same log.
records:
- kind: function-enter   # with arguments
  args:
    - 7
    - 0x8
  function: é(int, char)
  func-id: 1
  process: 3
  thread: 2
  cpu: 1
  tsc: 100

- {tsc: 110, kind: typed-event, type: 9, data: "a\tb",
   thread: 2, process: 3, cpu: 1}
- data: !!binary |
    /w
    A=
  kind: "custom-event"
  thread: 2
  process: 3
  cpu: 2
  tsc: 120
- {func-id: 4294967294, cpu: 2, thread: 2, process: 3, kind: function-tail-exit, tsc: 130}
- {func-id: 5, cpu: 2, thread: 6, kind: function-exit, tsc: 140, args: []}
header: {cycle-frequency: 2500, version: 5, type: 1, constant-tsc: true, nonstop-tsc: false}"#;

const EVENTS: [&str; 5] = [
    "3/2@1 100 EnterWithArguments 1 7 8",
    r"3/2@1 110 typed 9 a\tb",
    r"3/2@2 120 custom \xff\x00",
    "3/2@2 130 TailExit 4294967294",
    "0/6@2 140 Exit 5",
];

#[test]
fn every_way_to_save_a_log_reads_the_same() {
    for text in [CONVERTED, BY_HAND] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1_comment = [b"# \xe9\n", text.as_bytes()].concat();
        for content in [text.into(), windows.into_bytes(), utf16, latin1_comment] {
            let source = open(content);
            assert_eq!(events(&source), EVENTS);
            assert_eq!(
                (source.format, &source.warnings[..]),
                (SourceFormat::Yaml, &[][..])
            );
            let header = source.header;
            assert_eq!((header.version, header.ticks_per_second), (5, 2500));
            assert!(header.constant_tsc && !header.nonstop_tsc);
            let symbols = source.transcoded.unwrap().symbols;
            assert_eq!((symbols.len(), &*symbols.name(1)), (1, "é(int, char)"));
        }
    }
}

#[test]
fn a_log_may_be_one_flow_mapping() {
    let source = open(r#"{"records": [{"func-id": 1, "kind": "function-exit", "tsc": 2}]}"#);
    assert_eq!(events(&source), ["0/0@0 2 Exit 1"]);
}

#[test]
fn one_flow_mapping_is_streamed_so_a_cut_one_keeps_its_records() {
    let source =
        open("# Cut.\n---\n{records: [\n{func-id: 1, kind: function-exit, tsc: 2},\n{func");
    assert_eq!(events(&source), ["0/0@0 2 Exit 1"]);
    assert!(source.warnings[0].message.contains("before line"));
    assert!(error_text("# A mistake.\n{records: [\n{kind: no}\n]}\n").starts_with("line 3: "));
}

#[test]
fn origins_are_the_records_lines() {
    let origins = open(CONVERTED).transcoded.unwrap().origins;
    let text = |index: usize| {
        let origin = origins[index];
        &CONVERTED[origin.offset as usize..][..origin.bytes as usize]
    };
    let lines: Vec<_> = CONVERTED.split_inclusive('\n').collect();
    assert_eq!([text(0), text(1)], [&lines[8..12].concat(), lines[12]]);
    assert_eq!([origins[0].records, origins[1].records], [4, 1]);
}

#[test]
fn a_log_cut_at_any_byte_gives_the_records_before_and_a_warning() {
    let whole = CONVERTED.as_bytes();
    for len in CONVERTED.find("  type:").unwrap()..whole.len() - 1 {
        let cut = &whole[..len];
        let records = cut.iter().filter(|&&byte| byte == b'}').count();
        for content in [cut.to_vec(), [cut, &[0; 9]].concat()] {
            let source =
                Source::from_bytes(content).unwrap_or_else(|error| panic!("{len}: {error}"));
            assert_eq!(events(&source), EVENTS[..records], "cut at {len}");
            assert_eq!(warning_kinds(&source), [Truncated], "cut at {len}");
        }
    }
}

#[test]
fn a_cut_log_in_block_style_loses_only_its_last_record() {
    let first = "records:\n- kind: function-exit\n  func-id: 1\n  tsc: 2\n";
    let second = "- func-id: 1\n  kind: function-exit\n  tsc: ";
    for len in 1..=second.len() {
        let source = open([first, &second[..len]].concat());
        assert_eq!(events(&source), ["0/0@0 2 Exit 1"], "cut at {len}");
        assert_eq!(warning_kinds(&source), [Truncated]);
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (record, cause) in [
        ("{kind: enter, func-id: 1, tsc: 1}", "one of function-enter"),
        ("{kind: function-exit, tsc: 1}", "`func-id` is missing"),
        ("{kind: custom-event}", "`tsc` is missing"),
        ("{kind: custom-event, tsc: 1, tsc: 2}", "twice"),
        ("{kind: custom-event, tsc: 1, tid: 2}", "found \"tid\""),
        ("{kind: custom-event, tsc: 1.5}", "whole number"),
        ("{kind: custom-event, tsc: 1, cpu: 65536}", "0 to 65535"),
        ("{kind: custom-event, tsc: 1, data: !!binary '?'}", "base64"),
        ("{kind: custom-event, tsc: [1]}", "single value"),
        ("{kind: custom-event, tsc: 1]}", "invalid YAML"),
    ] {
        for end in ["", "\n", "\n...\n", "\n- {kind: custom-event, tsc: 1}\n"] {
            let error = error_text(format!("records:\n- {record}{end}"));
            assert!(
                error.starts_with("line 2: ") && error.contains(cause),
                "{error}"
            );
        }
    }
    assert!(error_text([CONVERTED, CONVERTED].concat()).contains("line 15: a second document"));
}

#[test]
fn a_randomly_edited_log_is_read_or_refused_with_a_cause() {
    const PIECES: [&str; 16] = [
        "", "", "9", "-", "\n", "\r", " ", "{", "]", "'", "\"", ": ", "é", "\0", "*a", "---\n",
    ];
    let mut random = fastrand::Rng::with_seed(8);
    let mut opened = 0;
    for _ in 0..600 {
        let mut text = [CONVERTED, BY_HAND][random.usize(..2)].as_bytes().to_vec();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..text.len());
            let end = text.len().min(at + random.usize(..3));
            text.splice(at..end, PIECES[random.usize(..PIECES.len())].bytes());
        }
        match crate::Log::from_bytes("edited", text) {
            Ok(log) => {
                assert!(log.events().count() <= EVENTS.len());
                opened += 1;
            }
            Err(error) => assert!(error.to_string().starts_with("edited"), "{error}"),
        }
    }
    assert!(opened > 30, "{opened}");
}
