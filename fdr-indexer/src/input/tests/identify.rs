//! Telling logs from other files.

use fdr_format::Header;
use pretty_assertions::assert_eq;

use super::{error_text, fdr_log, open, warning_kinds};
use crate::input::{Source, SourceFormat};
use crate::{InputError, WarningKind};

#[test]
fn a_file_that_is_no_log_gets_one_line_that_says_what_it_is() {
    let tar = [&[b'a'; 257][..], b"ustar\0", &fdr_log(5, 1)].concat();
    let profile = include_bytes!("../../../../testdata/cases/profiling-mode/log.xray");
    let map = include_bytes!("../../../../testdata/cases/tail-calls/map.yaml");
    for (content, said) in [
        (&b""[..], "empty"),
        (&fdr_log(5, 1)[..31], "ends at byte 31"),
        (profile, "xray-profiling"),
        (
            b"\x7fELF\x02\x01\x01",
            "an ELF binary, not an XRay log; pass it with -m",
        ),
        (map, "map, not an XRay log; pass it with -m"),
        (b"{\n \"traceEvents\": []}", "JSON"),
        (b"[{\"ph\": \"B\"}]", "JSON"),
        ("héllo\n".as_bytes(), "text"),
        (b"FDR\xffRING", "ring file"),
        (b"PK\x03\x04", "zip"),
        (&tar, "tar"),
        (&Header::fdr(6, 1, 1).to_bytes(), "version 6"),
        (&Header::basic(4, 1).to_bytes(), "versions 1 to 3"),
        (&[0; 100], "zeros"),
        (&[0x90, 2].repeat(100), "unknown kind"),
    ] {
        let error = error_text(content);
        assert!(
            error.contains(said) && !error.contains('\n'),
            "{said}: {error}"
        );
    }
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(
        Source::open(folder.path(), &mut Default::default()),
        Err(InputError::Folder)
    ));
}

#[test]
fn blocks_behind_a_destroyed_header_are_read() {
    for (version, taken_for, capacity) in [(1, 1, 144), (2, 2, 0), (3, 5, 0), (5, 5, 0)] {
        for byte in [0, 0xab, b'x'] {
            let mut log = fdr_log(version, 1);
            log[..Header::SIZE].fill(byte);
            let source = open(log);
            assert_eq!(source.format, SourceFormat::Fdr);
            assert_eq!(source.header, Header::fdr(taken_for, 0, capacity));
            assert_eq!(warning_kinds(&source), [WarningKind::SkippedBytes]);
        }
    }
}

#[test]
fn a_zeroed_first_page_does_not_hide_later_blocks() {
    let mut log = fdr_log(5, 1000);
    log[..4096].fill(0);
    assert_eq!(open(log).header, Header::fdr(5, 0, 0));
}
