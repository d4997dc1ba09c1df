//! `explain` and `tree` on a real program whose slow code is not traced.

use serde_json::{Value, json};

use crate::support::{GCC, Scratch};

#[test]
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

    let code = json("fdr tree run.fdr --of samples --root main --bottom-up --no-inline -f json");
    assert_eq!(code["roots"][0]["name"], "store");
    let allocations = json("fdr tree run.fdr --of allocs --root store -f json");
    assert_eq!(
        json!([allocations["total"], allocations["total_bytes"]]),
        json!([1000, 1_000_000])
    );
}

#[test]
fn inlined_rust_functions_of_one_name_in_two_files_have_their_own_totals() {
    let scratch = Scratch::new();
    let fill = |times| {
        format!(
            "#[inline(always)] pub fn fill() {{ for i in 0..{times}u64 {{ std::hint::black_box(Box::new(i)); }} }}"
        )
    };
    std::fs::write(scratch.path("other.rs"), fill(300)).unwrap();
    let main =
        "mod other; #[inline(never)] fn both() { fill(); other::fill() } fn main() { both() }";
    std::fs::write(scratch.path("app.rs"), fill(200) + main).unwrap();
    scratch.ok("rustc -O -Cdebuginfo=line-tables-only app.rs");
    scratch.ok("fdr record --alloc=all -o run.fdr -- ./app");
    let tree = scratch
        .ok("fdr tree run.fdr --root both --bottom-up -f json")
        .stdout;
    let tree: Value = serde_json::from_str(&tree).unwrap();
    let roots = tree["roots"].as_array().unwrap().iter();
    let roots: Vec<_> = roots
        .map(|root| json!([root["name"], root["inclusive"]]))
        .collect();
    assert_eq!(roots, [json!(["fill", 300]), json!(["fill", 200])]);
}

#[test]
#[ignore = "needs g++"]
fn inlined_lambdas_and_local_functions_of_one_name_have_their_own_totals() {
    let scratch = Scratch::new();
    scratch.ok("g++ -O2 -g @namesakes.cpp -o app");
    scratch.ok("fdr record --alloc=all -o run.fdr -- ./app");
    let tree = scratch.ok("fdr tree run.fdr --root main --bottom-up -f json");
    let tree: Value = serde_json::from_str(&tree.stdout).unwrap();
    let roots = tree["roots"].as_array().unwrap().iter();
    let totals: Vec<_> = roots
        .map(|root| json!([root["name"], root["inclusive_bytes"]]))
        .collect();
    assert_eq!(
        json!(totals),
        json!([
            ["main::{unnamed#1}::operator()", 50],
            ["main::{unnamed#2}::operator()", 40],
            ["(anonymous namespace)::Pool::fill", 30],
            ["first::fill", 20],
            ["second::fill", 10],
        ])
    );
}
