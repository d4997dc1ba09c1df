//! Runs `fdr` and `llvm-xray` with the same words, and compares what they write.
//!
//! The inputs are ones that `llvm-xray` reads right, and `fdr` is called through a link of that name.

mod flags;
mod inputs;
mod known_differences;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use fastrand::Rng;
use pretty_assertions::assert_eq;
use tempfile::TempDir;

use crate::run::{command, run};
use flags::{Line, STATS};
use inputs::Input;

/// Stands before what a tool wrote to a file, and not to standard output.
const IN_THE_FILE: &str = "In the file:\n";
const DEMANGLING: [&str; 5] = [
    "",
    "-demangle",
    "--no-demangle",
    "-no-demangle --demangle",
    "--demangle -no-demangle",
];

/// A folder with the inputs and the link, in which both tools run.
struct Bench {
    folder: TempDir,
    inputs: Vec<Input>,
}

impl Bench {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        symlink(env!("CARGO_BIN_EXE_fdr"), folder.path().join("llvm-xray")).unwrap();
        let inputs = inputs::write_all(folder.path());
        Self { folder, inputs }
    }

    /// What `fdr` writes, and what `llvm-xray` does.
    fn outputs(&self, line: &Line) -> [String; 2] {
        let link = self.folder.path().join("llvm-xray");
        let tools = [
            (link.to_str().unwrap(), line.only_for_fdr),
            ("llvm-xray-22", ""),
        ];
        tools.map(|(tool, more)| self.output(command(tool, &format!("{line} {more}"))))
    }

    fn output(&self, mut tool: Command) -> String {
        let outcome = run(tool.current_dir(&self.folder));
        assert_eq!(outcome.status, Some(0), "{tool:?}: {}", outcome.stderr);
        let file = self.folder.path().join("result");
        let mut written = outcome.stdout;
        if file.exists() {
            written.extend([IN_THE_FILE.into(), fs::read(&file).unwrap()].concat());
            fs::remove_file(file).unwrap();
        }
        // A byte for a character, so that binary formats compare too.
        written.into_iter().map(char::from).collect()
    }

    /// `per_input` seeded command lines for each input, still without flags.
    fn lines(&self, command: &str, per_input: usize) -> impl Iterator<Item = (&Input, Line)> {
        let inputs = (0..per_input).flat_map(|_| &self.inputs);
        (0..)
            .zip(inputs)
            .map(|(seed, input)| (input, Line::new(command, &input.log, Rng::with_seed(seed))))
    }
}

/// The flags that let `llvm-xray` read `input`, or that make no difference to it.
fn reading_flags(line: &mut Line, input: &Input) {
    line.switch(&["keep-going", "k"], input.has_lost_entries);
    line.switch(&["deduce-sibling-calls", "d"], input.has_unwound_calls);
}

#[test]
#[ignore = "needs LLVM 22"]
fn account() {
    let bench = Bench::new();
    for (input, mut line) in bench
        .lines("account", 8)
        .filter(|(input, _)| known_differences::account_reads(input))
    {
        reading_flags(&mut line, input);
        line.output();
        line.value(&["instr_map", "m"], &input.maps);
        line.value(&["format", "f"], &["text", "csv"]);
        line.value(&["sortorder", "r"], &["asc", "dsc"]);
        line.switch(&["recursive-calls-only"], false);
        let sort = line.value(&["sort", "s"], &known_differences::sort_fields());
        let top = line.value(&["top", "p"], &["-1", "0", "1", "3", "1000"]);
        let [ours, theirs] = bench
            .outputs(&line)
            .map(|text| known_differences::tied_rows(&text, sort.as_deref(), top.as_deref()));
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn stack() {
    let bench = Bench::new();
    for (input, mut line) in bench.lines("stack", 6) {
        line.only_for_fdr = known_differences::stack_flags(input);
        line.switch(&["keep-going", "k"], input.has_lost_entries);
        line.value(&["instr_map", "m"], &input.maps);
        let needs_flame = !known_differences::rankings_agree(input);
        let is_flame = known_differences::flames_agree(input)
            && line.switch(&["all-stacks", "all"], needs_flame);
        if needs_flame && !is_flame {
            continue;
        }
        let is_per_thread = line
            .words(known_differences::thread_flags(input))
            .ends_with("stacks");
        let [ours, theirs] = if is_flame {
            line.words(&["-stack-format=flame", "--stack-format flame"]);
            let is_count = line
                .value(&["aggregation-type"], &["time", "count"])
                .as_deref()
                == Some("count");
            known_differences::flames(bench.outputs(&line), is_count)
        } else {
            line.value(&["stack-format"], &["human"]);
            bench
                .outputs(&line)
                .map(|text| known_differences::rankings(&text, input, is_per_thread))
        };
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn graph() {
    let bench = Bench::new();
    for (input, mut line) in bench.lines("graph", 4) {
        reading_flags(&mut line, input);
        line.output();
        line.value(&["instr_map", "m"], &input.maps);
        for names in [
            ["edge-label", "e"],
            ["vertex-label", "v"],
            ["color-edges", "c"],
            ["color-vertices", "b"],
        ] {
            line.value(&names, &STATS);
        }
        let [ours, theirs] = bench
            .outputs(&line)
            .map(|dot| known_differences::graph(&dot));
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn graph_diff() {
    let bench = Bench::new();
    let whole: Vec<_> = bench
        .inputs
        .iter()
        .filter(|input| known_differences::graph_diff_reads(input))
        .collect();
    let pairs = whole
        .iter()
        .flat_map(|first| whole.iter().map(move |second| [first, second]));
    for (seed, pair) in (0..).zip(pairs).step_by(3) {
        let mut line = Line::new(
            "graph-diff",
            &format!("{} {}", pair[0].log, pair[1].log),
            Rng::with_seed(seed),
        );
        line.output();
        line.switch(&["deduce-sibling-calls", "d"], false);
        line.switch(&["keep-going", "k"], false);
        line.value(
            &["instr-map", "m"],
            &[known_differences::map_for_graph_diff()],
        );
        for (n, input) in (1..).zip(pair) {
            line.switch(
                &[&format!("deduce-sibling-calls-{n}"), &format!("d{n}")],
                input.has_unwound_calls,
            );
            line.switch(&[&format!("keep-going-{n}"), &format!("k{n}")], false);
            line.value(
                &[&format!("instr-map-{n}"), &format!("m{n}")],
                &[known_differences::map_for_graph_diff()],
            );
        }
        for names in [
            ["edge-label", "e"],
            ["vertex-label", "v"],
            ["edge-color", "c"],
            ["vertex-color", "b"],
        ] {
            line.value(&names, &STATS);
        }
        line.value(&["vertex-label-trun", "t"], &["-1", "0", "2", "40"]);
        let [ours, theirs] = bench
            .outputs(&line)
            .map(|dot| known_differences::graph_diff(&dot));
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn convert() {
    let bench = Bench::new();
    for (input, mut line) in bench.lines("convert", 3) {
        line.output();
        line.value(&["instr_map", "m"], &input.maps);
        line.switch(&["symbolize", "y"], false);
        line.words(&DEMANGLING);
        let is_sorted = !["--sort=false", "-s=0"].contains(&line.words(&[
            "",
            "-sort",
            "-s=true",
            "--sort=false",
            "-s=0",
        ]));
        let format = line.words(&known_differences::convert_formats(input));
        let [ours, theirs] = bench
            .outputs(&line)
            .map(|text| known_differences::without_made_up_pids(&text, input))
            .map(|text| known_differences::records(&text, !format.ends_with("yaml"), is_sorted));
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn extract() {
    let bench = Bench::new();
    for (seed, map) in (0..48).zip(inputs::MAPS.iter().cycle()) {
        let mut line = Line::new("extract", map, Rng::with_seed(seed));
        line.output();
        line.switch(&["symbolize", "s"], false);
        line.words(&DEMANGLING);
        let [ours, theirs] = bench.outputs(&line);
        assert_eq!(ours, theirs, "{line}");
    }
}
