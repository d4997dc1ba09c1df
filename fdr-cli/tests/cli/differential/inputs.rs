//! The logs and maps that both tools read.

use std::fs;
use std::path::Path;

use fdr_generator::{Layout, Recipe, generate};

use super::known_differences;
use crate::logs::cases;
use crate::run::{command, run};

/// A real binary, and a YAML map in each style.
pub const MAPS: [&str; 3] = ["program", "flow.yaml", "block.yaml"];
/// A map that gives each function the name that it has without one.
pub const MAP_OF_NUMBERS: &str = "numbers.yaml";

/// A log, and what is special about it.
#[derive(Default)]
pub struct Input {
    pub log: String,
    pub maps: Vec<&'static str>,
    pub threads: u32,
    pub has_lost_entries: bool,
    pub has_unwound_calls: bool,
    /// Its threads are read one after the other, as in an FDR log.
    pub is_by_thread: bool,
    /// Its version has no process ids.
    pub lacks_pids: bool,
    /// It is a basic-mode log of version 3, with entries and exits only.
    pub is_plain_basic: bool,
}

const PROGRAM: &str = r#"
#include "rec.h"
namespace app {
template <class T> struct Box { TRACED void put(T &) { spend(700); } };
TRACED int a_function_whose_name_is_longer_than_any_label_or_column(const char *, unsigned) { spend(13); return 1; }
TRACED int fib(int n) { spend(101 * n + 7); return n < 2 ? n : fib(n - 1) + fib(n - 2); }
}
extern "C" TRACED void leaf(int n) { spend(1000 + 37 * n); }
[[clang::xray_log_args(1)]] TRACED void request(int n) {
  app::Box<int>().put(n);
  for (int i = 0; i < n; i++) leaf(app::fib(i % 5));
  app::a_function_whose_name_is_longer_than_any_label_or_column("", n);
}
int main() { fdr_start(); for (int n = 0; n < 9; n++) request(n); fdr_stop(); }
"#;

const FLOW_MAP: &str = "# Two functions.
---
- { id: 1, address: 0x1000, function: 0x1000, kind: function-enter, always-instrument: true }
- {id: 1, address: 0x10ab, function: 0x1000, kind: tail-exit, always-instrument: true} # its end

- { kind: log-args-enter, id: 2, address: 8192, function: 8192,
    always-instrument: false, version: 2 }
...
";

const BLOCK_MAP: &str = "- id: 3   # not in order
  address: 0xFFFF0
  function: 0xFFFF0
  kind: 'function-exit'
  always-instrument: false
  function-name: ''
# The next one.
-
  id: 1
  address: 0x20
  function: 0x10
  kind: custom-event
  always-instrument: true
  version: 1
";

const FLOW_LOG: &str = "# Two threads, whose records are interleaved.
---
header: { version: 1, type: 0, constant-tsc: true, nonstop-tsc: true, cycle-frequency: 2601000000 }
records:
  - { type: 0, func-id: 1, cpu: 1, thread: 111, kind: function-enter, tsc: 10001 }
  - { type: 0, func-id: 3, cpu: 2, thread: 112, kind: function-enter, tsc: 10050 }
  - { type: 0, func-id: 2, function: '#2', cpu: 1, thread: 111, kind: function-enter, tsc: 10100 } # a callee

  - { type: 0, func-id: 2, cpu: 1, thread: 111, kind: function-tail-exit, tsc: 19000 }
  - { tsc: 777777, type: 0, func-id: 3, cpu: 2, thread: 112,
      kind: function-exit }
  - { type: 0, func-id: 1, cpu: 3, thread: 111, kind: function-exit, tsc: 9000000000 }
...
";

const BLOCK_LOG: &str = "header:
  version: 1
  type: 0
  constant-tsc: false
  nonstop-tsc: true
  cycle-frequency: 0  # so ticks are seconds
records:
- type: 0
  func-id: 2
  args: [ 1, 2 ]
  cpu: 0
  thread: 7
  process: 5
  kind: function-enter-arg
  tsc: 0x10
# It returns.
- type: 0
  func-id: 2
  cpu: 0
  thread: 7
  process: 5
  kind: \"function-exit\"
  tsc: 42
";

/// Writes the logs, and the maps, into `folder`.
pub fn write_all(folder: &Path) -> Vec<Input> {
    let write = |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
    write(MAPS[1], FLOW_MAP.as_bytes());
    write(MAPS[2], BLOCK_MAP.as_bytes());
    let numbers = (1..40).map(|id| format!("- {{ id: {id}, function-name: '#{id}' }}\n"));
    write(MAP_OF_NUMBERS, numbers.collect::<String>().as_bytes());

    let input = |log: &str, threads| Input {
        log: log.to_owned(),
        maps: MAPS.to_vec(),
        threads,
        ..Input::default()
    };
    let mut inputs = vec![input(&record(folder), 1)];
    for (name, text, threads) in [("flow.log", FLOW_LOG, 2), ("block.log", BLOCK_LOG, 1)] {
        write(name, text.as_bytes());
        inputs.push(input(name, threads));
    }
    for seed in 0..16 {
        let mixed = Recipe::mixed(seed);
        // Few buffers, in order. Half of the logs have only complete calls.
        let recipe = Recipe {
            layout: known_differences::readable(mixed.layout),
            buffer_size: 1 << 16,
            shuffled: false,
            threads: if seed % 3 == 0 { 1 } else { mixed.threads },
            exceptions: mixed.exceptions && seed >= 8,
            ragged: mixed.ragged && seed >= 8,
            ..mixed
        };
        let name = format!("{seed}.xray");
        write(&name, &generate(&recipe).bytes);
        inputs.push(Input {
            has_lost_entries: recipe.ragged,
            has_unwound_calls: recipe.exceptions,
            is_by_thread: matches!(recipe.layout, Layout::Fdr(_)) && recipe.threads > 1,
            lacks_pids: matches!(recipe.layout, Layout::Fdr(..3) | Layout::Basic(..3)),
            is_plain_basic: recipe.layout == Layout::Basic(3) && !recipe.arguments,
            ..input(&name, recipe.threads)
        });
    }
    inputs
}

/// Builds the program and runs it under LLVM's runtime. Returns the name of its log.
fn record(folder: &Path) -> String {
    fs::write(folder.join("program.cpp"), PROGRAM).unwrap();
    let mut clang = command(
        "clang++-22",
        "-g -DSCRIPTED_CLOCK -fxray-instrument program.cpp -o program -I",
    );
    run(clang.arg(cases()).current_dir(folder)).exits(0);
    run(command(folder.join(MAPS[0]).to_str().unwrap(), "").current_dir(folder)).exits(0);
    let mut names = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.find(|name| name.starts_with("xray-log.")).unwrap()
}
