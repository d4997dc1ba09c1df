//! What holds for every command: spellings, shared flags, warnings and exit statuses.

use pretty_assertions::assert_eq;

use crate::logs::{self, SQLITE};
use crate::run::{fdr, fdr_on, function_lines, items};

const LOG: &str = "flame-inclusive/log.xray";
const MAP: &str = "flame-inclusive/map.yaml";
const DAMAGED: &str = "truncated/log.xray";
const COMMANDS: [&str; 3] = ["index", "dump", "convert"];

#[test]
fn llvm_xrays_spellings_mean_the_same() {
    let wanted = fdr(&format!(
        "convert {LOG} --format yaml --symbolize --map {MAP}"
    ))
    .text();
    assert!(wanted.contains("bake"), "{wanted}");
    for line in [
        format!("convert -instr_map={MAP} -output-format=yaml -symbolize {LOG}"),
        format!("convert --instr_map {MAP} --output-format yaml -y=true {LOG} -o -"),
        format!("convert {LOG} -m={MAP} -f=yaml -ys -sort=1 -output=-"),
        format!("convert -m nowhere -m {MAP} -f raw -f yaml -y=0 -y -s=false -s {LOG}"),
        format!("-j 1 convert -color -print-all-options -m {MAP} -fyaml -y -j2 -- {LOG}"),
    ] {
        assert_eq!(fdr(&line).text(), wanted, "{line}");
    }
    let plain = fdr(&format!("dump {LOG}")).text();
    assert_eq!(
        fdr(&format!("fdr-dump -verify -verify=false {LOG}")).text(),
        plain
    );
}

#[test]
fn help_has_an_example_for_every_command() {
    for command in COMMANDS {
        for flag in [
            "-h",
            "-help",
            "--help-hidden",
            "--help-list",
            "-help-list-hidden",
        ] {
            let help = fdr(&format!("{command} {flag}")).text();
            assert!(help.contains(&format!("\n  fdr {command} ")), "{help}");
        }
        assert!(
            fdr(&format!("{command} -version"))
                .text()
                .contains(env!("CARGO_PKG_VERSION"))
        );
    }
}

#[test]
fn wrong_usage_is_status_2() {
    fdr("").exits(2).says("Usage:");
    fdr("index").exits(2).says("<LOG>");
    for (flags, said) in [
        ("-f xml", "trace_event"),
        ("-outptu=x", "--output"),
        ("-sort false", "'false'"),
        ("-y=maybe", "maybe"),
        ("-j 0", "--jobs"),
        ("--tick-rate 0", "--tick-rate"),
        ("--from 120", "120ms"),
        ("--from 2s --to 1s", "--from"),
        ("-o", "--output"),
    ] {
        let outcome = fdr(&format!("convert {LOG} {flags}")).exits(2).says(said);
        assert_eq!(outcome.stdout, b"");
    }
}

#[test]
fn an_error_is_status_1_and_names_the_file() {
    for command in COMMANDS {
        fdr(&format!("{command} missing.xray"))
            .exits(1)
            .says("error: missing.xray: ");
        fdr(&format!("{command} fibers"))
            .exits(1)
            .says("error: fibers: ");
    }
    fdr(&format!("convert {LOG} -m missing.yaml"))
        .exits(1)
        .says("error: missing.yaml: ");
    fdr(&format!("convert {LOG} -m rec.h"))
        .exits(1)
        .says("error: rec.h: ");
}

#[test]
fn a_dash_is_standard_input() {
    for command in ["dump", "convert -f yaml"] {
        let piped = fdr_on(&logs::read(LOG), command).text();
        assert_eq!(piped, fdr(&format!("{command} {LOG}")).text());
    }
    assert!(
        fdr_on(&logs::read(SQLITE), "index")
            .text()
            .contains("144 blocks")
    );
}

#[test]
fn a_warning_fails_only_under_strict() {
    for command in COMMANDS {
        let lenient = fdr(&format!("{command} {DAMAGED}")).exits(0).says(DAMAGED);
        assert_eq!(lenient.warnings().len(), 1, "{}", lenient.stderr);
        let strict = fdr(&format!("{command} {DAMAGED} --strict")).exits(1);
        assert_eq!(
            (strict.stdout, strict.stderr),
            (lenient.stdout, lenient.stderr)
        );
        assert_eq!(
            fdr(&format!("{command} {LOG} --strict")).exits(0).stderr,
            ""
        );
    }
}

#[test]
fn each_kind_of_warning_appears_once_with_a_count() {
    let log = logs::two_threads();
    let repeated = [&log[..], &log[32..]].concat();
    let outcome = fdr_on(&repeated, "index -f json").says("(6 times)");
    assert_eq!(outcome.warnings().len(), 1, "{}", outcome.stderr);
    let index = outcome.json();
    let [warning] = items(&index["warnings"]) else {
        panic!("{index}");
    };
    assert_eq!(warning["kind"], "duplicate_block");
    assert_eq!(warning["count"], 6);
}

#[test]
fn a_log_without_calls_gets_a_note() {
    for log in ["log", "fdr-header-only", "fdr-preamble-only"] {
        for command in COMMANDS {
            let line = format!("{command} --strict nothing-recorded/{log}.xray");
            fdr(&line)
                .exits(0)
                .says("note: ")
                .says("no calls")
                .says("threshold");
        }
    }
}

#[test]
fn threads_and_times_cut_the_log() {
    let kept = |flags: &str| -> Vec<String> {
        let yaml = fdr_on(&logs::two_threads(), &format!("convert -f yaml {flags}")).text();
        let field = |line: &str, key| {
            line.split(key)
                .nth(1)
                .unwrap()
                .split(',')
                .next()
                .unwrap()
                .to_owned()
        };
        let entries = function_lines(&yaml)
            .into_iter()
            .filter(|line| line.contains("-enter"));
        entries
            .map(|line| format!("{} {}", field(line, "thread: "), field(line, "tsc: ")))
            .collect()
    };
    assert_eq!(kept("").len(), 6);
    assert_eq!(kept("--thread 10,20"), kept("--thread 10 --thread 20"));
    assert_eq!(
        kept("--thread 20 --from 5ms"),
        ["20 5010000000", "20 5020000000"]
    );
    assert_eq!(
        kept("--thread 10 --from 0.005s --to 15000us"),
        ["10 5010000000"]
    );
    assert_eq!(kept("--thread 10 --from 0 --to 5ms"), ["10 5000000000"]);
    // At half the rate, the second call lies at 20 ms.
    assert_eq!(
        kept("--thread 10 --from 15ms --to 25ms --tick-rate 500000000"),
        ["10 5010000000"]
    );
}

#[test]
fn a_cut_that_keeps_nothing_says_why() {
    let log = logs::two_threads();
    fdr_on(&log, "convert --thread 30")
        .exits(1)
        .says("no thread 30")
        .says("10, 20");
    fdr_on(&log, "convert --from 1s")
        .exits(0)
        .says("note: ")
        .says("--from");
}

#[test]
fn the_number_of_jobs_changes_nothing() {
    let [one, many] =
        [1, 5].map(|jobs| fdr(&format!("convert {SQLITE} --to 20ms -j {jobs}")).bytes());
    assert!(one.len() > 1_000_000 && one == many);
}
