//! Builds programs, runs them, and reads their logs. The tests of `fdr-cli` and of `fdr-runtime` share it.

#![allow(dead_code, reason = "each of the two crates uses a part")]

pub mod c_api;
pub mod phases;
pub mod stacks;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use fdr_indexer::{CallStatus, Log};

/// Compiles every function with sleds.
pub const CLANG: &str = "clang-22 -O2 -g -pthread -fxray-instrument -fxray-instruction-threshold=1";
/// The same for C++.
pub const CLANG_CXX: &str =
    "clang++-22 -O2 -g -pthread -fxray-instrument -fxray-instruction-threshold=1";
/// Compiles every function with calls to the hooks.
pub const GCC: &str = "gcc -O2 -g -pthread -finstrument-functions";

const FDR: Option<&str> = option_env!("CARGO_BIN_EXE_fdr");

/// How long a test waits for anything. Only a failing one should ever reach it, however loaded the machine is.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Polls until `is_done`, and fails the test at the [`DEADLINE`].
#[track_caller]
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < DEADLINE, "timed out");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A temporary folder, in which everything is built and run.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command line, split as a shell would. `fdr` is ours; a word `@x` is `testdata/programs/x`.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut words = words.iter().map(|word| match word.strip_prefix('@') {
            Some(name) => checkout("testdata/programs").join(name),
            None if word == "fdr" => FDR.expect("only fdr-cli has the command").into(),
            None => word.into(),
        });
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(self.0.path())
            .env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    /// Runs a command line to its end, however it ends.
    pub fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output();
        Ran::from(output.unwrap_or_else(|error| panic!("cannot run {line}: {error}")))
    }

    /// Runs a command line that has to succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Ran {
        let ran = self.run(line);
        assert!(
            ran.status.success(),
            "{line}: {}\n{}{}",
            ran.status,
            ran.stdout,
            ran.stderr
        );
        ran
    }

    pub fn log(&self, name: &str) -> Log {
        Log::open(self.path(name)).unwrap()
    }

    /// Has LLVM's reader check a log.
    #[track_caller]
    pub fn verify_with_llvm(&self, name: &str) {
        let mut command = self.command(&format!("llvm-xray-22 fdr-dump --verify {name}"));
        let ran = Ran::from(
            command
                .stdout(std::process::Stdio::null())
                .output()
                .unwrap(),
        );
        assert!(ran.status.success(), "{}", ran.stderr);
    }
}

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Ran {
    pub status: std::process::ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status,
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    /// Expects `words` on standard error.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stderr.contains(words),
            "no {words:?} in {:?}",
            self.stderr
        );
        self
    }
}

/// How many calls with this status each function has, by name.
pub fn counts(log: &Log, status: CallStatus) -> BTreeMap<String, u64> {
    let mut by_id = BTreeMap::<u32, u64>::new();
    for call in log
        .threads()
        .iter()
        .flat_map(|thread| thread.calls())
        .filter(|call| call.status == status)
    {
        *by_id.entry(call.function).or_default() += 1;
    }
    let mut by_name = BTreeMap::new();
    for (id, count) in by_id {
        *by_name
            .entry(log.symbols().name(id).into_owned())
            .or_default() += count;
    }
    by_name
}

/// What [`counts`] is expected to give.
pub fn named<const N: usize>(counts: [(&str, u64); N]) -> BTreeMap<String, u64> {
    counts
        .into_iter()
        .map(|(name, count)| (name.to_owned(), count))
        .collect()
}

/// For the manifest of a test's own crate: it optimises the program and the recorder, and no other dependency.
pub const QUICK_BUILD: &str = "[profile.release.package]\n'*'.opt-level = 0\nfdr-writer.opt-level = 3\nfdr-ring.opt-level = 3\n";

/// Where the region of this kind starts in a ring's bytes, as `fdr-ring/README.md` lays them out.
pub fn region_offset(ring: &[u8], kind: u32) -> usize {
    let word = |index: usize| u64::from_le_bytes(ring.as_chunks().0[index]);
    let mut entries = (0..word(3) as usize).map(|region| 16 + 4 * region);
    word(entries.find(|&entry| word(entry) as u32 == kind).unwrap() + 1) as usize * 8
}

/// How many complete calls there are of each kind, such as `main > parse`. A call with no parent has only its name.
pub fn calls_by_parent(log: &Log) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for thread in log.threads() {
        let calls: Vec<_> = thread.calls().collect();
        let names: HashMap<_, _> = calls
            .iter()
            .map(|call| (call.id, log.symbols().name(call.function)))
            .collect();
        for call in calls
            .iter()
            .filter(|call| call.status == CallStatus::Complete)
        {
            let parent = call.parent.map(|parent| format!("{} > ", names[&parent]));
            *counts
                .entry(parent.unwrap_or_default() + &names[&call.id])
                .or_default() += 1;
        }
    }
    counts
}

/// The ids of the log's calls of a function.
pub fn ids_of(log: &Log, name: &str) -> Vec<u32> {
    let ids = log
        .threads()
        .iter()
        .flat_map(|thread| thread.calls())
        .map(|call| call.function);
    ids.filter(|&id| log.symbols().name(id) == name).collect()
}

/// The shared library that cargo has built beside the tests.
pub fn built_library() -> PathBuf {
    std::env::current_exe()
        .unwrap()
        .with_file_name("libfdr_runtime.so")
}

/// A compiler's flags for `fdr.h` and the shared library.
pub fn shared_flags() -> String {
    format!(
        "'-I{}' '{}'",
        checkout("fdr-runtime/include").display(),
        built_library().display()
    )
}
