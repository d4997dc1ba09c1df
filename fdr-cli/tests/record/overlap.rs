//! Snapshots of one run that hold the same calls.

use serde_json::Value;

use crate::support::{GCC, Scratch};

fn json(scratch: &Scratch, line: &str) -> Value {
    serde_json::from_str(&scratch.ok(&format!("fdr {line} -f json")).stdout).unwrap()
}

/// The complete calls of `request` and of `step`.
fn calls(scratch: &Scratch, logs: &str) -> [u64; 2] {
    let account = json(scratch, &format!("account {logs}"));
    ["request", "step"].map(|name| {
        let rows = account["functions"].as_array().unwrap().iter();
        let rows = rows.filter(|row| row["name"] == name);
        let rows = rows.inspect(|row| assert_eq!(row["incomplete"]["unfinished"], 0, "{row}"));
        rows.map(|row| row["count"].as_u64().unwrap()).sum()
    })
}

fn record(scratch: &Scratch, name: &str, steps: u64) -> String {
    scratch.ok(&format!(
        "fdr record -o {name}.fdr --size 1M --when 'request>50ms' -- ./rounds {steps}"
    ));
    let snapshots = (1..).map(|number| format!("{name}.{number}.fdr"));
    let mut logs = Vec::from_iter(snapshots.take_while(|log| scratch.path(log).exists()));
    assert!(logs.len() > 1, "{logs:?}");
    logs.push(format!("{name}.fdr"));
    logs.join(" ")
}

#[test]
fn each_call_counts_once_whether_or_not_the_ring_wraps() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @slow_requests.c -o rounds"));
    for steps in [1, 200] {
        let logs = record(&scratch, &format!("run{steps}"), steps);
        let last = calls(&scratch, &format!("run{steps}.fdr"));
        assert_eq!(last[0] < 500, steps > 1);
        assert_eq!(calls(&scratch, &logs), [500, 500 * steps]);
        // More logs than stay open.
        let repeated = [logs.as_str(); 4].join(" ");
        assert_eq!(calls(&scratch, &repeated), [500, 500 * steps]);
        let explained = json(&scratch, &format!("explain {logs} request --above 50ms"));
        let slow = explained["slow_calls"].as_u64().unwrap();
        // A busy machine may add some.
        assert!((5..10).contains(&slow), "{slow}");
    }
}

#[test]
fn other_runs_add_up_and_a_diff_keeps_both_logs_whole() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @slow_requests.c -o rounds"));
    let logs = ["a", "b"].map(|name| record(&scratch, name, 1));
    assert_eq!(calls(&scratch, &logs.join(" ")), [1000, 1000]);
    let diff = json(&scratch, "diff a.fdr a.fdr");
    assert_eq!(diff["before"]["calls"], 1001);
    assert_eq!(diff["after"]["calls"], 1001);
}

#[test]
fn each_sample_counts_once() {
    let scratch = Scratch::new();
    let log = crate::support::checkout("testdata/formats/samples-v1.fdr");
    let total = |logs: &str| {
        json(
            &scratch,
            &format!("tree {logs} --of backtraces --max-depth 2"),
        )["total"]
            .clone()
    };
    let once = format!("'{}'", log.display());
    assert!(!total(&once).is_null());
    assert_eq!(total(&format!("{once} {once}")), total(&once));
}
