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
        "fdr record -o {name}.fdr --size 1M --when 'request>50ms' -- ./rounds {steps} {name}"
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
        assert!(slow >= 5, "{slow}");
    }
}

/// The complete and the unfinished calls of `main`, which the tree must agree with.
fn calls_of_main(scratch: &Scratch, logs: &str) -> [u64; 2] {
    let account = json(scratch, &format!("account {logs}"));
    let mut rows = account["functions"].as_array().unwrap().iter();
    let row = rows.find(|row| row["name"] == "main").unwrap();
    let calls = [&row["count"], &row["incomplete"]["unfinished"]].map(|it| it.as_u64().unwrap());
    let tree = scratch.ok(&format!("fdr stack {logs} -f table")).stdout;
    let line = tree.lines().find(|line| line.contains("  main")).unwrap();
    let words = line.split_whitespace().take_while(|word| *word != "main");
    assert_eq!(
        words.last().unwrap(),
        (calls[0] + calls[1]).to_string(),
        "{tree}"
    );
    calls
}

#[test]
fn a_call_that_is_open_across_snapshots_counts_once() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @slow_requests.c -o rounds"));
    let logs = record(&scratch, "run", 200);
    assert_eq!(calls_of_main(&scratch, &logs), [1, 0]);
    let repeated = [logs.as_str(); 4].join(" ");
    assert_eq!(calls_of_main(&scratch, &repeated), [1, 0]);
    assert_eq!(calls_of_main(&scratch, "run.3.fdr run.1.fdr"), [0, 1]);
    // These have no record in common.
    assert_eq!(calls_of_main(&scratch, "run.fdr run.1.fdr"), [1, 0]);

    let [all, last] = [&logs, "run.fdr"].map(|logs| {
        let explained = json(&scratch, &format!("explain {logs} main"));
        assert_eq!(explained["calls"], 1);
        explained["overwritten_ns"].as_u64().unwrap()
    });
    // Each snapshot measures the tick rate anew.
    assert!(all <= last + last / 100, "{all} > {last}");
}

#[test]
fn a_filtered_copy_says_so_and_hides_no_call_of_a_fuller_log() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @slow_requests.c -o rounds"));
    record(&scratch, "run", 1);
    scratch.ok("fdr convert run.fdr --format=fdr --min-duration 50ms -o long.fdr");
    scratch.ok("fdr convert run.fdr --format=fdr --function request -o requests.fdr");
    scratch.ok("fdr convert requests.fdr --format=fdr --min-duration 50ms -o both.fdr");
    let both = scratch.log("both.fdr").record_filter().clone();
    assert_eq!(both.min_duration.as_millis(), 50);
    assert_eq!(Vec::from_iter(both.only), ["request"]);
    for (copy, full) in [("long", "run"), ("requests", "run"), ("both", "requests")] {
        for logs in [
            format!("{copy}.fdr {full}.fdr"),
            format!("{full}.fdr {copy}.fdr"),
        ] {
            assert_eq!(calls(&scratch, &logs), [500, 500], "{logs}");
        }
    }

    // A copy still counts for the time that no fuller log holds.
    scratch.ok("fdr convert run.fdr --format=fdr --from 30ms --to 800ms -o middle.fdr");
    for full in ["run.2.fdr", "middle.fdr"] {
        let complete = |logs: &str| {
            let slowest = json(&scratch, &format!("explain {logs} request"));
            slowest["calls"].as_u64().unwrap()
        };
        assert_eq!(complete(&format!("requests.fdr {full}")), 500);
        let logs = format!("long.fdr {full}");
        assert!(complete(&logs) > complete(full));
        assert_eq!(calls_of_main(&scratch, &logs), [1, 0]);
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
