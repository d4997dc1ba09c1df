//! The overhead budget, on running programs. What is off is read from the file of the choice.

use std::fs::{self, File};
use std::process::{Child, Command};

use fdr_indexer::CallStatus::Complete;
use fdr_writer::Config;
use pretty_assertions::assert_eq;

use crate::support::*;

const RECORD: &str = "fdr record --size 1M --overhead 2% --choice choice";
const OVERRUN: &str = "the overhead budget of 2% cannot be held";

/// `budget.c`, or a program like it.
struct Service<'a> {
    scratch: &'a Scratch,
    child: Child,
}

impl<'a> Service<'a> {
    fn start(scratch: &'a Scratch, mut command: Command) -> Self {
        let _ = fs::remove_file(scratch.path("stop"));
        let said = File::create(scratch.path("said")).unwrap();
        let child = command.stderr(said).spawn().unwrap();
        Self { scratch, child }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.scratch.path(name)).unwrap_or_default()
    }

    fn ctl(&self, words: &str) -> String {
        let line = format!("fdr ctl {} {words}", self.child.id());
        self.scratch.run(&line).stdout
    }

    /// The functions that are off, in the order of their names.
    fn off(&self) -> Vec<String> {
        let choice = self.read("choice");
        let entries = choice.lines().skip(2);
        let names = entries.filter_map(|line| line.splitn(3, ' ').nth(2));
        names.map(str::to_owned).collect()
    }

    /// Ends it, and returns its warnings.
    fn finish(mut self) -> String {
        fs::write(self.scratch.path("stop"), "").unwrap();
        assert!(self.child.wait().unwrap().success());
        self.read("said")
    }

    /// Expects `request` to be kept, and too much for the budget.
    fn sheds_all_it_may(self) {
        wait_until(|| self.off() == ["hot"] && self.read("said").contains(OVERRUN));
        let status = self.ctl("status");
        for line in ["budget     2%", "overhead   about", "keep       request"] {
            assert!(status.contains(line), "{status}");
        }
        self.ctl("snapshot -o live.fdr");
        let dump = self.scratch.ok("fdr index live.fdr -f json").stdout;
        let index: serde_json::Value = serde_json::from_str(&dump).unwrap();
        let intervals = index["switched_off"].as_array().unwrap();
        let has =
            |name| (intervals.iter()).any(|it| it["name"] == name && it["reason"] == "budget");
        assert_eq!((has("hot"), has("request")), (true, false), "{dump}");
        assert_eq!(self.finish().matches(OVERRUN).count(), 1);
    }
}

impl Drop for Service<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                self.read("choice") + &self.read("said") + &self.ctl("status")
            );
        }
        let _ = fs::write(self.scratch.path("stop"), "");
        let _ = self.child.wait();
    }
}

fn built(compiler: &str, flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} @budget.c {flags} -o program"));
    scratch
}

#[test]
#[ignore = "needs clang-22 and llvm-xray-22"]
fn sleds_follow_the_load_in_a_forked_child_and_a_plugin() {
    let scratch = built(CLANG, "");
    scratch.ok(&format!(
        "{CLANG} -DPLUGIN -shared -fPIC @budget.c -o plugin.so"
    ));
    // A larger budget affords its trials sooner.
    let command = scratch.command(&format!("{} ./program fork", RECORD.replace("2%", "20%")));
    let service = Service::start(&scratch, command);
    wait_until(|| service.off() == ["hot", "request"]);
    fs::write(scratch.path("swap"), "").unwrap();
    wait_until(|| service.off() == ["other", "request"]);

    service.ctl("when 'request>1h'");
    wait_until(|| !service.off().contains(&"request".into()));
    wait_until(|| {
        service.ctl("snapshot -o live.fdr");
        counts(&scratch.log("live.fdr"), Complete).contains_key("request")
    });
    service.finish();
    scratch.verify_with_llvm("run.fdr");
}

#[test]
fn hooks_are_switched_after_a_paused_start_and_in_a_stream() {
    let scratch = built(GCC, "");
    let flags = "--paused --stream -o /dev/null --keep request";
    let command = scratch.command(&format!("{RECORD} {flags} ./program"));
    let service = Service::start(&scratch, command);
    wait_until(|| service.ctl("status").contains("not measured yet"));
    service.ctl("resume");
    service.sheds_all_it_may();
}

#[test]
#[ignore = "needs clang-22"]
fn a_c_program_holds_a_budget_of_its_own() {
    let scratch = built(CLANG, &format!("-DEMBEDDED {}", shared_flags()));
    Service::start(&scratch, scratch.command("./program")).sheds_all_it_may();
}

#[test]
fn a_rust_program_holds_a_budget_of_its_own() {
    #[fdr_writer::trace(name = "hot")]
    fn hot() {}
    #[fdr_writer::trace(name = "request")]
    fn request() {
        hot();
        hot();
    }
    if std::env::var_os("BUDGETED").is_some() {
        let config = Config::new().size(1 << 20).overhead_percent(2.0);
        config.keep("request").choice_file("choice").start();
        while !fs::exists("stop").unwrap() && fs::exists("said").unwrap() {
            (0..5000).for_each(|_| request());
        }
        return;
    }
    let (scratch, thread) = (Scratch::new(), std::thread::current());
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([thread.name().unwrap(), "--exact"]);
    command.env("BUDGETED", "").current_dir(scratch.path(""));
    command.stdout(std::process::Stdio::null());
    Service::start(&scratch, command).sheds_all_it_may();
}

#[test]
#[ignore = "needs clang-22"]
fn a_loaded_choice_holds_before_anything_is_measured() {
    let scratch = built(CLANG, "");
    let choice = "\u{feff}fdr-choice 1\r\n9 1 rare\r\n9 1 batch\r\n9 1 elsewhere\r\n";
    fs::write(scratch.path("choice"), choice).unwrap();
    let command = scratch.command(&format!(
        "{RECORD} --paused --keep batch --keep batsch ./program"
    ));
    let service = Service::start(&scratch, command);
    let loaded = "not measured yet; 1 switched off";
    wait_until(|| service.ctl("status").contains(loaded));
    service.ctl("resume");
    wait_until(|| service.off().contains(&"hot".into()));
    assert!(service.off().contains(&"elsewhere".into()));
    assert!(service.finish().contains("no function matches `batsch`"));
}

#[test]
fn a_budget_that_cannot_work_is_refused() {
    let scratch = Scratch::new();
    fs::write(scratch.path("notes"), "my notes").unwrap();
    for (flags, status, words) in [
        ("--overhead 0.05", 2, "a percent sign"),
        ("--overhead NaN%", 2, "from 0.1 to 1000"),
        ("--overhead 5% --no-control", 2, "cannot be used with"),
        ("--overhead 5% --min-duration 1us", 2, "cannot be used with"),
        ("--keep main", 2, "--overhead"),
        ("--overhead 5% --choice notes", 1, "`fdr-choice 1`"),
        ("--overhead 5% --choice .", 1, "not a regular file"),
        ("--overhead 5% --choice run.fdr", 2, "files of their own"),
    ] {
        let ran = scratch.run(&format!("fdr record {flags} true"));
        assert_eq!(ran.says(words).status.code(), Some(status), "{flags}");
    }
    assert_eq!(fs::read(scratch.path("notes")).unwrap(), b"my notes");
}

#[test]
#[ignore = "needs root, for a pid namespace"]
fn work_that_records_nothing_pays_for_calls_in_another_pid_namespace_too() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{GCC} @mostly_untraced.c -o program"));
    let ran = scratch.ok("fdr record --size 1M --overhead 2% unshare --pid --fork ./program");
    let recorded = counts(&scratch.log("run.fdr"), Complete)["cheap"];
    assert_eq!(recorded.to_string(), ran.stdout.trim());
}
