//! What `explain` and the report say agrees with the log, and with itself.

use fdr_format::{Header, LogBuilder};
use pretty_assertions::assert_eq;
use serde_json::json;

use crate::run::{fdr, fdr_on, items};

const SQLITE: &str = "sqlite-tail/log.xray.zst -m sqlite-tail/map.yaml handle_request";
const POLLS: &str = "../formats/spans-v1.fdr service::handle --polls";

#[test]
fn shares_add_up_with_a_row_for_the_rest() {
    for top in [1, 3, 8] {
        let text = fdr(&format!("explain {SQLITE} --above 1ms -n {top}")).text();
        let words = text.split_whitespace();
        let shares = words.filter_map(|word| word.strip_suffix('%')?.parse::<i32>().ok());
        assert_eq!(shares.sum::<i32>(), 100, "{text}");
    }
}

#[test]
fn the_one_long_sleep_is_a_group_of_its_own() {
    let found = fdr(&format!("explain {POLLS} -f json")).json();
    let group = &items(&found["groups"])[0];
    assert_eq!(
        json!([group["kind"], group["slow_calls"]]),
        json!(["same_cause", 1])
    );
    assert!(group["slow_ns"].as_u64() > Some(300_000_000));
}

#[test]
fn the_slowest_call_leads_though_its_start_is_cut_off() {
    let found = fdr(&format!(
        "explain {POLLS} --from 500ms --above 50us -f json"
    ))
    .json();
    let slowest = &found["slowest"][0];
    assert_eq!(
        json!([slowest["args"], slowest["cut_short"]]),
        json!([[749783], true])
    );
    assert!(found["slow_calls"].as_u64() > Some(1), "{found}");
}

#[test]
fn an_empty_window_is_named() {
    let found = fdr(&format!("explain {POLLS} --from 50s -f json")).json();
    assert!(
        found["summary"].as_str().unwrap().contains("--from 50s"),
        "{found}"
    );
    fdr(&format!("explain {POLLS} --from 50s --call 1"))
        .exits(1)
        .says("--from 50s");
}

#[test]
fn the_report_says_whether_an_xray_ring_had_wrapped() {
    for (log, has_wrapped) in [
        ("ring-wrapped/log.xray", true),
        ("flame-inclusive/log.xray", false),
        ("../formats/spans-v1.fdr", false),
    ] {
        let page = fdr(&format!("report {log}")).text();
        assert_eq!(page.contains("had wrapped"), has_wrapped, "{log}");
    }
}

#[test]
fn the_report_suspects_a_wrap_where_blocks_are_in_order_but_entries_are_missing() {
    for has_entry in [true, false] {
        let mut log = LogBuilder::new(Header::fdr(5, 1_000_000_000, 1024));
        log.begin_block(1, 2, 1000);
        if has_entry {
            log.enter(1, 10);
        }
        log.enter(2, 10).exit(2, 10).exit(1, 10);
        let page = fdr_on(&log.finish(), "report").text();
        assert_eq!(page.contains("may have wrapped"), !has_entry);
        assert!(!page.contains("had wrapped"));
    }
}
