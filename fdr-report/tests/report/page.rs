//! Which functions the report explains, and in which order.

use fdr_format::{Header, LogBuilder};
use fdr_report::input::Input;
use fdr_report::{Diagnostics, page};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::support::{Explained, items, open};

const US: u32 = 1000;
const MS: u32 = 1_000_000;
const MAIN: u32 = 1;
const HANDLE: u32 = 2;
const RARE: u32 = 3;
const STEP: u32 = 4;

/// `main` calls `handle` 200 times. One call takes `slowest` nanoseconds, and the others `usual`.
/// `then` adds to the end of `main`.
fn run(usual: u32, slowest: u32, then: impl FnOnce(&mut LogBuilder)) -> Vec<u8> {
    let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1 << 16));
    log.begin_block(1, 1, 0);
    log.enter(MAIN, 0);
    for number in 0..200 {
        let ticks = if number == 7 { slowest } else { usual };
        log.enter(HANDLE, 10).exit(HANDLE, ticks);
    }
    then(&mut log);
    log.exit(MAIN, 10);
    log.finish()
}

/// The kind of each finding, and the nanoseconds of its slowest call.
fn findings(log: &[u8]) -> Value {
    let (input, mut html) = (Input::default(), Vec::new());
    let logs = open(&[log], &input, page::READS).unwrap();
    let page = page::Query::default().run(&logs, &input, &mut Diagnostics::default());
    page.unwrap().write(&mut html).unwrap();
    let page = String::from_utf8(html).unwrap();
    let (_, data) = page.split_once("application/json").unwrap();
    let data = &data[data.find('{').unwrap()..data.find("</script>").unwrap()];
    let data: Value = serde_json::from_str(data).unwrap();
    let findings = items(&data["findings"]).iter();
    findings
        .map(|it| json!([it["kind"], it["slowest_ns"]]))
        .collect()
}

fn rare(log: &mut LogBuilder) {
    log.enter(RARE, 10).exit(RARE, 50 * MS);
}

#[test]
fn one_call_that_takes_most_of_the_run_leads() {
    let dominant = json!(["dominant", 50 * MS]);
    for slowest in [2 * US, 30 * US] {
        assert_eq!(findings(&run(2 * US, slowest, rare)), json!([dominant]));
    }
    assert_eq!(
        findings(&run(2 * US, 4 * MS, rare)),
        json!([dominant, ["outliers", 4 * MS]])
    );
    let in_callees = run(2 * US, 30 * US, |log| {
        log.enter(RARE, 10);
        for _ in 0..1000 {
            log.enter(STEP, 0).exit(STEP, 50 * US);
        }
        log.exit(RARE, 0);
    });
    assert_eq!(findings(&in_callees), json!([dominant]));
}

#[test]
fn real_outliers_lead_before_it() {
    assert_eq!(
        findings(&run(2 * US, 20 * MS, rare)),
        json!([["outliers", 20 * MS], ["dominant", 50 * MS]])
    );
}

#[test]
fn main_counts_only_for_its_own_time_and_never_leads() {
    let outliers = json!(["outliers", 30 * US]);
    assert_eq!(findings(&run(2 * US, 30 * US, |_| {})), json!([outliers]));
    let idle = findings(&run(2 * US, 30 * US, |log| {
        log.enter(STEP, 50 * MS).exit(STEP, 10);
    }));
    assert_eq!(json!([idle[0], idle[1][0]]), json!([outliers, "dominant"]));
}

#[test]
fn nanoseconds_of_noise_are_no_outliers_and_no_wait() {
    let log = run(20, 230, |_| {});
    assert_eq!(findings(&log)[0], json!(["slowest", 230]));
    let suggests_a_wait = |log: &[u8]| {
        let found = Explained::outliers(log, &HANDLE.to_string()).json();
        found["summary"].as_str().unwrap().contains("preempted")
    };
    assert!(!suggests_a_wait(&log));
    assert!(suggests_a_wait(&run(20, 230 * US, |_| {})));
}
