//! Every command, flag and JSON field is still there.

use std::collections::BTreeSet;

use clap::{Arg, Command};
use serde_json::Value;

use super::check_list;
use crate::support::{Scratch, checkout};

/// Between them, these give every field. They run in `testdata/formats`.
const RUNS: &[&str] = &[
    "account -f json --per-thread phases-v1.fdr",
    "account -f json cost-v1.fdr.zst",
    "account -f json ring-v1.fdr",
    "account -f json switched-v1.fdr",
    "convert -f jsonl ring-v1.fdr",
    "convert -f jsonl rare-v1.fdr.zst",
    "diff -f json switched-v1.fdr phases-v1.fdr",
    "diff -f json trigger-v1.fdr.zst phases-v1.fdr",
    "explain -f json cost-v1.fdr.zst request",
    "explain -f json trigger-v1.fdr.zst",
    "explain -f json trigger-v1.fdr.zst handle_request",
    "explain -f json phases-v1.fdr handle_request",
    "explain -f json off-cpu-v1.fdr serve",
    "explain -f json rare-v1.fdr.zst spin --call 1",
    "explain -f json spans-v1.fdr service::handle",
    "explain -f json switched-v1.fdr request",
    "explain -f json switched-v1.fdr hash",
    "graph -f json ring-v1.fdr",
    "graph -f json switched-v1.fdr",
    "index -f json ring-v1.fdr",
    "index -f json switched-v1.fdr",
    "phases -f json phases-v1.fdr",
    "slowest -f json off-cpu-v1.fdr",
    "slowest -f json spans-v1.fdr",
    "slowest -f json switched-v1.fdr hash",
    "stack -f json --per-thread-stacks phases-v1.fdr",
    "stack -f json ring-v1.fdr",
    "stack -f json switched-v1.fdr",
    "tree -f json ring-v1.fdr",
    "tree -f json switched-v1.fdr",
    "tree -f json --of allocs rare-v1.fdr.zst",
    "tree -f json --of samples --bottom-up rare-v1.fdr.zst",
    "explain waits-v1.fdr.zst -f json",
    "tree waits-v1.fdr.zst --of waits -f json",
    "tree waits-v1.fdr.zst --of faults -f json",
];

/// Adds a line for each leaf, with its type. Children are taken for nodes of their parent's kind.
fn add_fields(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let parent = path
                    .strip_suffix(".children[]")
                    .filter(|_| name == "children");
                add_fields(&format!("{}.{name}", parent.unwrap_or(path)), field, lines);
            }
            return;
        }
        Value::Array(items) => {
            lines.insert(format!("{path} array"));
            return items
                .iter()
                .for_each(|item| add_fields(&format!("{path}[]"), item, lines));
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    lines.insert(format!("{path} {kind}"));
}

#[test]
fn no_json_field_is_gone_or_has_another_type() {
    let (scratch, mut lines) = (Scratch::new(), BTreeSet::new());
    for run in RUNS {
        let mut command = scratch.command(&format!("fdr {run}"));
        let output = command
            .current_dir(checkout("testdata/formats"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{run}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let name = run.split(' ').next().unwrap();
        for value in serde_json::Deserializer::from_slice(&output.stdout).into_iter() {
            add_fields(&format!("{name} "), &value.unwrap(), &mut lines);
        }
    }
    // That a field may be null is no promise, where its type is known.
    let typed = ["array", "boolean", "number", "string"];
    for line in lines.clone() {
        if let Some(path) = line.strip_suffix("null")
            && typed
                .iter()
                .any(|kind| lines.contains(&format!("{path}{kind}")))
        {
            lines.remove(&line);
        }
    }
    check_list("testdata/api/json.txt", &lines);
}

fn spellings(flag: &Arg) -> Vec<String> {
    let longs = flag
        .get_long()
        .into_iter()
        .chain(flag.get_all_aliases().unwrap_or_default());
    let shorts = flag
        .get_short()
        .into_iter()
        .chain(flag.get_all_short_aliases().unwrap_or_default());
    let shorts = shorts.map(|letter| format!("-{letter}"));
    longs
        .map(|name| format!("--{name}"))
        .chain(shorts)
        .collect()
}

/// Adds a line for each name of a command, each spelling of a flag, and each word that it takes.
fn add_flags(path: &str, command: &Command, lines: &mut BTreeSet<String>) {
    for flag in command.get_arguments().filter(|flag| !flag.is_positional()) {
        let spellings = spellings(flag);
        let needs_value = flag.get_num_args().unwrap().min_values() > 0;
        let value = if needs_value { " VALUE" } else { "" };
        lines.extend(
            spellings
                .iter()
                .map(|spelling| format!("{path} {spelling}{value}")),
        );
        for choice in flag.get_possible_values().iter().filter(|_| needs_value) {
            lines.extend(
                choice
                    .get_name_and_aliases()
                    .map(|word| format!("{path} {} {word}", spellings[0])),
            );
        }
    }
    for inner in command
        .get_subcommands()
        .filter(|inner| inner.get_name() != "help")
    {
        let names = inner.get_all_aliases().chain([inner.get_name()]);
        lines.extend(names.map(|name| format!("{path} {name}")));
        add_flags(&format!("{path} {}", inner.get_name()), inner, lines);
    }
}

#[test]
fn no_command_or_flag_is_gone() {
    let (mut fdr, mut lines) = (fdr_cli::definition(), BTreeSet::new());
    fdr.build();
    add_flags("fdr", &fdr, &mut lines);
    check_list("testdata/api/flags.txt", &lines);
}
