//! Every place where the two tools' bytes are not compared. Each names its row of `docs/reference/llvm-xray.md`.

use std::collections::BTreeMap;

use fdr_generator::Layout;

use super::IN_THE_FILE;
use super::inputs::{Input, MAP_OF_NUMBERS};

/// Fails unless the page for people who switch has a row about this.
#[track_caller]
fn listed(row: &str) {
    let page = include_str!("../../../../docs/reference/llvm-xray.md");
    assert!(
        page.contains(&format!("\n| {row}")),
        "docs/reference/llvm-xray.md has no row {row:?}"
    );
}

/// Sorts each run of lines for which `kind` gives the same `Some`.
fn sort_runs<K: PartialEq>(text: &str, kind: impl Fn(&str) -> Option<K>) -> String {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines
        .chunk_by_mut(|a, b| kind(a).is_some() && kind(a) == kind(b))
        .for_each(<[_]>::sort_unstable);
    lines.concat()
}

/// `layout`, or a later one if `llvm-xray` cannot read the generator's logs in it.
pub fn readable(layout: Layout) -> Layout {
    listed("A version 1 FDR log");
    if layout == Layout::Fdr(1) {
        Layout::Fdr(5)
    } else {
        layout
    }
}

/// Whether the first record that `llvm-xray account` reads is sure to be the earliest.
pub fn account_reads(input: &Input) -> bool {
    listed("A thread that starts before");
    !input.is_by_thread
}

/// The ways to treat threads that `llvm-xray stack` survives.
pub fn thread_flags(input: &Input) -> &'static [&'static str] {
    listed("`--aggregate-threads` with several threads");
    let all = &["", "-per-thread-stacks", "--aggregate-threads"];
    if input.threads == 1 { all } else { &all[..2] }
}

/// What `account` may be sorted by, in the order of its columns.
pub fn sort_fields() -> [&'static str; 8] {
    listed("`--sort=func`");
    ["funcid", "count", "min", "med", "90p", "99p", "max", "sum"]
}

/// Orders `account`'s rows that tie. Of the last ones under `--top`, only the figure that ties is kept.
pub fn tied_rows(text: &str, sort: Option<&str>, top: Option<&str>) -> String {
    listed("Rows that tie");
    let Some(column @ 1..) = sort_fields().iter().position(|field| Some(*field) == sort) else {
        return text.to_owned();
    };
    let figure = |line: &str| {
        let mut fields = line
            .split([' ', ',', '[', ']'])
            .filter(|field| !field.is_empty());
        fields.next()?.parse::<u32>().ok()?;
        fields.nth(column - 1).map(str::to_owned)
    };
    let figures: Vec<_> = text.lines().filter_map(figure).collect();
    let at_the_cut = figures
        .last()
        .filter(|_| top == Some(&figures.len().to_string()));
    let sorted = sort_runs(text, figure);
    let lines = sorted.split_inclusive('\n');
    lines
        .map(|line| {
            figure(line)
                .filter(|own| Some(own) == at_the_cut)
                .unwrap_or(line.to_owned())
        })
        .collect()
}

/// What `fdr stack` alone needs in order to count the same calls.
pub fn stack_flags(input: &Input) -> &'static str {
    listed("Unwound calls");
    if input.has_unwound_calls { "-d" } else { "" }
}

/// Whether all calls in `input` have an end, without which `llvm-xray` leaves them out of a flame.
pub fn flames_agree(input: &Input) -> bool {
    listed("Incomplete calls in a flame");
    !input.has_lost_entries
}

/// Whether `llvm-xray` can tell which calls in `input` are leaves.
pub fn rankings_agree(input: &Input) -> bool {
    listed("Threads whose records are interleaved");
    input.threads == 1 || input.is_by_thread
}

/// Makes our flame lines inclusive, and sorts both tools' lines by thread.
pub fn flames([ours, theirs]: [String; 2], is_count: bool) -> [String; 2] {
    listed("Flame values");
    let stacks: Vec<(&str, u64)> = ours
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap())
        .map(|(stack, value)| (stack, value.parse().unwrap()))
        .collect();
    let inclusive = stacks.iter().map(|&(stack, own)| {
        let beneath = stacks.iter().filter(|(other, _)| other.starts_with(stack));
        format!(
            "{stack} {}\n",
            if is_count {
                own
            } else {
                beneath.map(|(_, value)| value).sum()
            }
        )
    });
    listed("The order of threads");
    [inclusive.collect(), theirs].map(|text| sort_runs(&text, |_| Some(())))
}

/// Orders the threads of the `human` layout. Where the order is open, stacks that may tie lose their rows.
pub fn rankings(text: &str, input: &Input, is_per_thread: bool) -> String {
    listed("The order of threads");
    listed("Stacks that tie, after an exit without an entry");
    let mut threads: Vec<_> = text.split("Thread ").collect();
    threads.sort_unstable();
    let text = threads.join("Thread ");
    if (is_per_thread || input.threads == 1) && !input.has_lost_entries {
        return text;
    }
    let ranking = |text: &str| {
        let parts: Vec<_> = text.split("\n\n").collect();
        let figures: Vec<_> = parts
            .iter()
            .map(|part| Some(part.split_once("\nlvl")?.0))
            .collect();
        let tenth = figures.iter().flatten().nth(9);
        let may_tie = |own: &&str| {
            Some(own) == tenth || figures.iter().filter(|other| **other == Some(own)).count() > 1
        };
        let kept = parts
            .iter()
            .zip(&figures)
            .map(|(part, figure)| figure.filter(may_tie).unwrap_or(part));
        kept.collect::<Vec<_>>().join("\n\n")
    };
    text.split_inclusive("Top 10").map(ranking).collect()
}

/// Sorts the edges, and the vertices.
pub fn graph(dot: &str) -> String {
    listed("The order of edges, and of vertices");
    sort_runs(dot, |line| {
        line.starts_with('F').then(|| line.contains(" -> F"))
    })
}

/// `llvm-xray graph-diff` cannot go on after an exit without an entry.
pub fn graph_diff_reads(input: &Input) -> bool {
    listed("`-k`, `-k1`, `-k2` of `graph-diff`");
    !input.has_lost_entries
}

/// A map that changes nothing, even if it is read.
pub fn map_for_graph_diff() -> &'static str {
    listed("`-m`, `-m1`, `-m2` of `graph-diff`");
    MAP_OF_NUMBERS
}

/// Calls each node by its function, as the tooltips do, and sorts as [`graph`] does.
pub fn graph_diff(dot: &str) -> String {
    listed("Node numbers in `graph-diff`");
    let mut functions = BTreeMap::new();
    for line in dot.lines() {
        if let [from, "->", to, caller, "->", callee, ..] = line.split(' ').collect::<Vec<_>>()[..]
        {
            let ends = [
                (from, caller.trim_start_matches("[tooltip=\"")),
                (to, callee.trim_end_matches('"')),
            ];
            for (node, function) in ends {
                assert_eq!(*functions.entry(node).or_insert(function), function);
            }
        }
    }
    let rename = |word: &str| {
        functions
            .get(word)
            .map_or(word.to_owned(), |function| format!("F{function}"))
    };
    graph(
        &dot.split_inclusive('\n')
            .map(|line| line.split(' ').map(rename).collect::<Vec<_>>().join(" "))
            .collect::<String>(),
    )
}

/// The ways to ask `convert` for the formats in which both tools say the same of `input`.
pub fn convert_formats(input: &Input) -> Vec<&'static str> {
    listed("`trace_event`");
    listed("`raw` or `yaml` of an FDR log");
    listed("`raw` with events or arguments");
    let raw = ["", "-f raw", "--output-format=raw"]
        .into_iter()
        .filter(|_| input.is_plain_basic);
    ["-f=yaml", "-output-format yaml"]
        .into_iter()
        .chain(raw)
        .collect()
}

/// Orders the records of different threads where time does not. Each thread's keep their order.
pub fn records(text: &str, is_raw: bool, is_sorted: bool) -> String {
    listed("Records of several threads with the same tick; `--sort=false`");
    let (start, records) = text.split_at(if text.starts_with(IN_THE_FILE) {
        IN_THE_FILE.len()
    } else {
        0
    });
    let place = |tick: u64, thread: u64| (if is_sorted { tick } else { 0 }, thread);
    if is_raw {
        let bytes: Vec<u8> = records.chars().map(|c| c as u8).collect();
        let mut records: Vec<_> = bytes.chunks(32).collect();
        let number = |bytes: &[u8]| {
            bytes
                .iter()
                .rfold(0, |high, &low| high << 8 | u64::from(low))
        };
        sort_ties(&mut records[1..], |record| {
            Some(place(number(&record[8..16]), number(&record[16..20])))
        });
        return start.to_owned()
            + &records
                .iter()
                .map(|record| format!("{record:02x?}\n"))
                .collect::<String>();
    }
    let mut lines: Vec<_> = records
        .split_inclusive('\n')
        .map(without_binary_data)
        .collect();
    let field = |line: &str, key| line.split_once(key)?.1.split_once(',')?.0.parse().ok();
    sort_ties(&mut lines, |line| {
        Some(place(field(line, " tsc: ")?, field(line, " thread: ")?))
    });
    start.to_owned() + &lines.concat()
}

/// Leaves out the process ids that `llvm-xray` gives to a log that has none.
pub fn without_made_up_pids(yaml: &str, input: &Input) -> String {
    listed("`process` in versions 1 and 2");
    let is_made_up = |field: &&str| input.lacks_pids && field.starts_with(" process: ");
    yaml.split_inclusive(',')
        .filter(|field| !is_made_up(field))
        .collect()
}

fn without_binary_data(line: &str) -> &str {
    listed("Text that YAML would misread, or that is not UTF-8");
    // It writes U+FFFD, three bytes here, for what is not UTF-8, and leaves a DEL unescaped.
    let is_binary = ["data: !!binary", "\u{EF}\u{BF}\u{BD}", "\x7F", "\\x7F"]
        .iter()
        .any(|mark| line.contains(mark));
    line.split_once(" data: ")
        .filter(|_| is_binary)
        .map_or(line, |(rest, _)| rest)
}

/// Sorts each run of records with the same tick by thread.
fn sort_ties<T>(records: &mut [T], tick_and_thread: impl Fn(&T) -> Option<(u64, u64)>) {
    let tick = |record: &T| tick_and_thread(record).map(|(tick, _)| tick);
    records
        .chunk_by_mut(|a, b| tick(a) == tick(b))
        .for_each(|run| run.sort_by_key(&tick_and_thread));
}
