//! `explain` and `tree` on a real program whose slow code is not traced.

use serde_json::{Value, json};

use crate::support::{GCC, Scratch};

#[test]
#[ignore = "needs gcc"]
fn samples_and_allocations_name_the_code_under_a_slow_call() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @untraced_cause.c -o app"));
    scratch.ok("fdr record --sample 1000 --alloc=all -o run.fdr -- ./app");
    let json = |line: &str| -> Value { serde_json::from_str(&scratch.ok(line).stdout).unwrap() };

    let found = json("fdr explain run.fdr handle --above 19ms -f json");
    assert_eq!(found["causes"][0]["path"], json!(["handle"]));
    assert_eq!(
        found["samples"]["causes"][0]["path"],
        json!(["handle", "store", "squeeze"]),
        "{found}"
    );
    assert_eq!(
        found["allocations"]["causes"][0]["path"],
        json!(["handle", "store"]),
        "{found}"
    );

    let code = json("fdr tree run.fdr --of samples --bottom-up --no-inline -f json");
    assert_eq!(code["roots"][0]["name"], "store");
    let allocations = json("fdr tree run.fdr --of allocs --root store -f json");
    assert_eq!(
        json!([allocations["total"], allocations["total_bytes"]]),
        json!([1000, 1_000_000])
    );
}
