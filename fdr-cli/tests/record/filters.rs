//! What a log says of the calls that were left out of it.

use serde_json::{Value, json};

use crate::support::{GCC, Scratch};

#[test]
fn a_log_keeps_its_filters_and_diff_misses_no_call_that_they_left_out() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} -DPAUSE_US=0 @slow_requests.c -o rounds"));
    let answer = |line: &str| -> Value {
        serde_json::from_str(&scratch.ok(&format!("fdr {line} -f json")).stdout).unwrap()
    };
    scratch.ok("fdr record -o all.fdr -- ./rounds 20");
    assert!(scratch.log("all.fdr").record_filter().is_empty());
    for (flags, wanted) in [
        ("--min-duration 1ms", json!([1_000_000, [], []])),
        ("--skip 'st*' --stream", json!([0, [], ["st*"]])),
        (
            "--only main --only request",
            json!([0, ["main", "request"], []]),
        ),
    ] {
        scratch.ok(&format!("fdr record {flags} -- ./rounds 20"));
        scratch.ok("fdr convert run.fdr -f=fdr -o copy.fdr");
        let index = answer("index copy.fdr");
        assert_eq!(
            json!([index["min_duration_ns"], index["only"], index["skip"]]),
            wanted
        );
        scratch
            .ok("fdr account --strict run.fdr")
            .says(flags.split(' ').next().unwrap());
        for runs in ["all.fdr run.fdr", "run.fdr all.fdr"] {
            let diff = answer(&format!("diff {runs}"));
            let mut changes = ["functions", "paths"]
                .into_iter()
                .flat_map(|list| diff[list].as_array().unwrap());
            assert!(
                changes.all(|it| it["measure"] == "total_ns"),
                "{flags}: {diff}"
            );
        }
    }
}
