//! Logs that are cut or overwritten, and files that are no logs.

use pretty_assertions::assert_eq;
use rayon::prelude::*;

use crate::logs;
use crate::run::{fdr, fdr_on, function_lines};

const COMMANDS: [&str; 9] = [
    "index --blocks",
    "dump",
    "dump --verify",
    "convert -f yaml",
    "convert -f raw",
    "convert -f trace_event",
    "convert -f jsonl",
    "convert -f csv",
    "convert -f fdr",
];

#[test]
fn a_cut_at_any_byte_keeps_every_whole_record() {
    // Each block has a preamble of 80 bytes, and two records of 8.
    let log = &logs::two_threads()[..32 + 2 * 96];
    (0..log.len()).into_par_iter().for_each(|size| {
        for line in ["index", "dump", "convert -f yaml"] {
            let outcome = fdr_on(&log[..size], line);
            let Some(body) = size.checked_sub(32) else {
                assert_eq!(outcome.exits(1).stderr.lines().count(), 1);
                continue;
            };
            assert_eq!(
                outcome.warnings().len(),
                usize::from(body % 96 != 0),
                "{line} at {size}"
            );
            let whole = body / 96 * 2 + (body % 96).saturating_sub(80) / 8;
            let text = outcome.text();
            match line {
                "index" => {}
                "dump" => assert_eq!(text.matches("<Function").count(), whole, "at {size}"),
                _ => assert_eq!(function_lines(&text).len(), whole, "at {size}"),
            }
        }
    });
}

#[test]
fn an_overwritten_buffer_costs_only_itself() {
    // Seventeen blocks of 512 bytes, with 54 function records each.
    let log = logs::read("seventeen-buffers/log.xray");
    let whole = fdr_on(&log, "convert -f yaml").text();
    let mut random = fastrand::Rng::with_seed(1);
    for block in [0, 8, 16] {
        for garbage in [false, true] {
            let mut log = log.clone();
            log[32 + block * 512..][..512].fill_with(|| if garbage { random.u8(..) } else { 0 });
            for line in COMMANDS {
                fdr_on(&log, line).exits(0).says("warning: ");
            }
            let mut wanted = function_lines(&whole);
            wanted.drain(block * 54..(block + 1) * 54);
            assert_eq!(
                function_lines(&fdr_on(&log, "convert -f yaml").text()),
                wanted
            );
            assert_eq!(
                fdr_on(&log, "dump").text().matches("<Function").count(),
                16 * 54
            );
        }
    }
}

#[test]
fn changed_bytes_never_cause_a_crash() {
    let originals = [
        logs::hostile(),
        logs::every_record(1),
        logs::every_record(5),
        logs::read("call-args/basic.xray"),
        logs::read("typed-event/over-read.xray"),
        fdr_on(&logs::hostile(), "convert -f yaml").bytes(),
    ];
    (0..90).into_par_iter().for_each(|seed| {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut log = originals[seed % originals.len()].clone();
        for _ in 0..4 {
            let at = random.usize(8..log.len() - 8);
            let value = [0, 0xff, random.u8(..)][random.usize(..3)];
            log[at..at + random.usize(1..=8)].fill(value);
        }
        for line in COMMANDS {
            let outcome = fdr_on(&log, line);
            assert!(
                matches!(outcome.status, Some(0 | 1)),
                "{line}, seed {seed}: {}",
                outcome.stderr
            );
        }
    });
}

#[test]
fn a_file_that_is_no_log_gets_one_line_that_says_what_it_is() {
    for command in ["index", "dump", "convert"] {
        for (outcome, what) in [
            (fdr(&format!("{command} profiling-mode/log.xray")), "profil"),
            (fdr(&format!("{command} fibers/map.yaml")), "map"),
            (fdr(&format!("{command} rec.h")), "text"),
            (fdr_on(b"", command), "empty"),
            (
                fdr_on(
                    &[b"\x7fELF\x02\x01\x01".as_slice(), &[0; 57]].concat(),
                    command,
                ),
                "ELF",
            ),
        ] {
            let outcome = outcome.exits(1);
            let cause = outcome.stderr.splitn(3, ": ").nth(2).unwrap();
            assert!(
                cause.contains(what) && cause.lines().count() == 1,
                "{cause}"
            );
            assert_eq!(outcome.stdout, b"");
        }
    }
}
