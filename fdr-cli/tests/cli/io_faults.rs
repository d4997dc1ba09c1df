//! Every command, in every format, meets an input that changes, a full disk, a closed pipe and a signal.
//!
//! The commands and their formats come from `--help`. A command is held at a known point, so nothing here is a race.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{CWD, Mode, OFlags, fcntl_setfl, mkfifoat, open};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::{TempDir, tempdir};

use crate::logs::checkout;
use crate::run::{Outcome, fdr, fdr_command, outcome, run};

const MAP: &str = "- { id: 1, function-name: spare }\n";
const CHANGED: &str = "error: in: it changed while it was being read";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reads {
    /// A log, and after it the file of `-m`.
    LogAndMap,
    Log,
    Ring,
    Map,
    Process,
    Nothing,
}

#[derive(Debug)]
struct Case {
    line: String,
    reads: Reads,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let help = fdr("--help").text();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let cases = Vec::from_iter(names.filter(|name| *name != "help").flat_map(cases_of));
    assert!(
        cases
            .iter()
            .any(|case| case.line == "convert in -f parquet")
    );
    cases
});

fn cases_of(name: &str) -> Vec<Case> {
    let help = fdr(&format!("{name} -h")).text();
    let reads_log = if help.contains("-m, --map") {
        Reads::LogAndMap
    } else {
        Reads::Log
    };
    let (operands, reads): (&[_], _) = match name {
        "completions" => (&["bash"], Reads::Nothing),
        // These write only files, and have tests of their own.
        "manual" | "record" => (&[], Reads::Nothing),
        "ctl" => (&["PID status", "PID snapshot -o -"], Reads::Process),
        "top" => (&["PID -n 1"], Reads::Process),
        "recover" => (&["in"], Reads::Ring),
        "extract" => (&["map"], Reads::Map),
        "explain" => (&["in handle_request"], reads_log),
        "diff" | "graph-diff" => (&["in in"], reads_log),
        _ if help.contains("<LOG>") => (&["in"], reads_log),
        _ => panic!("say here what `fdr {name}` reads"),
    };
    let formats = help.split_once("-f, --format").map(|(_, rest)| {
        let values = rest.split_once("[possible values:").unwrap().1;
        let values = values.split_once(']').unwrap().0.split(',');
        Vec::from_iter(values.map(|format| format!(" -f {}", format.trim())))
    });
    let formats = formats.unwrap_or(vec![String::new()]);
    let lines = operands.iter().flat_map(|operands| {
        (formats.iter()).map(move |format| format!("{name} {operands}{format}"))
    });
    lines.map(|line| Case { line, reads }).collect()
}

/// Says which case it is, for the test that fails on it.
fn cases(kinds: &[Reads]) -> impl Iterator<Item = &'static Case> {
    let chosen = CASES.iter().filter(|case| kinds.contains(&case.reads));
    chosen.inspect(|case| println!("{case:?}"))
}

/// Polls until `check` gives a value. Fails if `child` ends first, or after a time that no load explains.
#[track_caller]
fn wait_for<T>(what: &str, child: &mut Child, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert_eq!(child.try_wait().unwrap(), None, "it ended before {what}");
        if Instant::now() > deadline {
            child.kill().unwrap();
            panic!("timed out waiting for {what}");
        }
        sleep(Duration::from_millis(1));
    }
}

/// Opens a FIFO for writing, once `child` has opened it for reading.
#[track_caller]
fn open_fifo(path: &Path, child: &mut Child) -> File {
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let fifo = wait_for("a read of the FIFO", child, || {
        match open(path, flags, Mode::empty()) {
            Err(Errno::NXIO) => None,
            opened => Some(opened.unwrap()),
        }
    });
    fcntl_setfl(&fifo, OFlags::empty()).unwrap();
    fifo.into()
}

/// A folder with the input `in`, a `map`, and an old `out`.
struct Fixture(TempDir, &'static Case);

impl Fixture {
    fn new(case: &'static Case) -> Self {
        let fixture = Self(tempdir().unwrap(), case);
        let sample = |name| fs::read(checkout().join("testdata/formats").join(name)).unwrap();
        let content = match case.reads {
            // Its log is too large to be written at once.
            Reads::Ring => zstd::decode_all(&sample("forgotten-v1.ring.zst")[..]).unwrap(),
            _ => sample("phases-v1.fdr"),
        };
        fs::write(fixture.path("in"), content).unwrap();
        fixture
            .input()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
        fs::write(fixture.path("map"), MAP).unwrap();
        fs::write(fixture.path("out"), "old").unwrap();
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn input(&self) -> File {
        File::options().write(true).open(self.path("in")).unwrap()
    }

    fn command(&self, flags: &str) -> Command {
        let map = if self.1.reads == Reads::LogAndMap {
            "-m map"
        } else {
            ""
        };
        let mut command = fdr_command(&format!("{} {map} {flags}", self.1.line));
        command.current_dir(&self.0).stderr(Stdio::piped());
        command
    }

    /// Starts the command, and lets `fault` happen when it has opened its input and before it can end.
    fn with(&self, flags: &str, fault: impl FnOnce(&mut Child)) -> std::process::Output {
        let mut command = self.command(flags);
        if matches!(self.1.reads, Reads::LogAndMap | Reads::Map) {
            fs::remove_file(self.path("map")).unwrap();
            mkfifoat(CWD, self.path("map"), Mode::RWXU).unwrap();
            let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
            let mut map = open_fifo(&self.path("map"), &mut child);
            // A second opening of the map finds a file.
            fs::remove_file(self.path("map")).unwrap();
            fs::write(self.path("map"), MAP).unwrap();
            fault(&mut child);
            let _ = map.write_all(MAP.as_bytes());
            drop(map);
            return child.wait_with_output().unwrap();
        }
        // It cannot write until we read.
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(true).unwrap();
        let filling: usize = std::iter::from_fn(|| theirs.write(&[0; 4096]).ok()).sum();
        theirs.set_nonblocking(false).unwrap();
        let mut child = command.stdout(OwnedFd::from(theirs)).spawn().unwrap();
        drop(command);
        let pid = child.id();
        let shows = |file, text| {
            fs::read_to_string(format!("/proc/{pid}/{file}"))
                .unwrap()
                .contains(text)
        };
        wait_for("a blocked write", &mut child, || {
            (shows("maps", "/in\n") && shows("status", "S (sleeping)")).then_some(())
        });
        fault(&mut child);
        let mut written = Vec::new();
        ours.read_to_end(&mut written).unwrap();
        let mut output = child.wait_with_output().unwrap();
        output.stdout = written.split_off(filling);
        output
    }

    #[track_caller]
    fn assert_unchanged(&self) {
        assert_eq!(fs::read_dir(&self.0).unwrap().count(), 3);
        assert_eq!(fs::read(self.path("out")).unwrap(), b"old");
    }
}

#[test]
fn a_log_that_is_cut_short_or_written_over_gives_an_error_and_no_result() {
    let changes: [fn(File) -> io::Result<()>; 4] = [
        |log| log.set_len(0),
        |log| log.write_all_at(&[0x10; 8], 3000),
        // No page goes, so there is no signal.
        |log| log.set_len(log.metadata()?.len() - 8),
        |log| log.write_all_at(&[0x10; 20_000], 0),
    ];
    for (index, case) in cases(&[Reads::LogAndMap, Reads::Log]).enumerate() {
        let to_file = if case.reads == Reads::Log {
            ""
        } else {
            "-o out"
        };
        for (change, flags) in [(changes[0], to_file), (changes[1 + index % 3], "")] {
            let fixture = Fixture::new(case);
            let whole = (case.reads == Reads::Log).then(|| run(&mut fixture.command("")).bytes());
            let ran = outcome(fixture.with(flags, |_| change(fixture.input()).unwrap()));
            let ran = ran.exits(1).says(CHANGED);
            assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
            assert!(whole.unwrap_or_default().starts_with(&ran.stdout));
            fixture.assert_unchanged();
        }
    }
}

#[test]
fn a_log_that_grows_and_is_replaced_by_a_rename_stays_what_it_was() {
    for (index, case) in cases(&[Reads::LogAndMap, Reads::Log]).enumerate() {
        let fixture = Fixture::new(case);
        let whole = run(&mut fixture.command("")).bytes();
        let ran = fixture.with("", |_| {
            let log = fixture.input();
            log.write_all_at(b"more", log.metadata().unwrap().len())
                .unwrap();
            if index % 2 == 0 {
                fs::rename(fixture.path("out"), fixture.path("in")).unwrap();
            }
        });
        assert!(outcome(ran).bytes() == whole);
    }
}

#[test]
fn a_ring_that_is_cut_short_gives_an_error() {
    for case in cases(&[Reads::Ring]) {
        let fixture = Fixture::new(case);
        let ran = outcome(fixture.with("", |_| fixture.input().set_len(0).unwrap()));
        ran.exits(1).says("the ring file was cut short");
    }
}

#[test]
fn a_signal_is_named_and_leaves_no_file() {
    let signals = [
        (Signal::INT, "SIGINT"),
        (Signal::TERM, "SIGTERM"),
        (Signal::HUP, "SIGHUP"),
    ];
    // One that this test inherits as ignored stays so.
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let ignored = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:\t"));
    let ignored = u64::from_str_radix(ignored.unwrap(), 16).unwrap();
    let signals = signals
        .iter()
        .filter(|(signal, _)| ignored >> (signal.as_raw() - 1) & 1 == 0);
    let files = [Reads::LogAndMap, Reads::Log, Reads::Ring, Reads::Map];
    for (case, &(signal, name)) in cases(&files).zip(signals.cycle()) {
        let fixture = Fixture::new(case);
        let to_file = matches!(case.reads, Reads::LogAndMap | Reads::Map);
        let ran = fixture.with(if to_file { "-o out" } else { "" }, |child| {
            kill_process(Pid::from_child(child), signal).unwrap();
            child.wait().unwrap();
        });
        assert_eq!(ran.status.signal(), Some(signal.as_raw()));
        let output = if to_file { "; out was not written" } else { "" };
        outcome(ran).says(&format!("error: interrupted by {name}{output}"));
        fixture.assert_unchanged();
    }
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let folder = tempdir().unwrap();
    let fifo = folder.path().join("map");
    mkfifoat(CWD, &fifo, Mode::RWXU).unwrap();
    let mut command = Command::new("nohup");
    command
        .args([env!("CARGO_BIN_EXE_fdr"), "extract"])
        .arg(&fifo);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut map = open_fifo(&fifo, &mut child);
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    map.write_all(MAP.as_bytes()).unwrap();
    drop(map);
    assert!(
        outcome(child.wait_with_output().unwrap())
            .text()
            .contains("id: 1")
    );
}

/// Runs `command` where no file may hold a byte.
fn on_full_disk(command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -f 0; exec "$@""#, "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell.current_dir(command.get_current_dir().unwrap());
    shell
}

#[test]
fn a_full_disk_leaves_the_old_file() {
    for case in cases(&[Reads::LogAndMap, Reads::Log, Reads::Ring, Reads::Map]) {
        let fixture = Fixture::new(case);
        let ran = run(&mut on_full_disk(&fixture.command("-o out")));
        ran.exits(1).says("error: cannot write out: File too large");
        fixture.assert_unchanged();
    }
}

#[test]
fn a_full_disk_leaves_no_manual_page() {
    let folder = tempdir().unwrap();
    let ran = run(&mut on_full_disk(
        fdr_command("manual .").current_dir(&folder),
    ));
    ran.exits(1).says("cannot write ./fdr.1: File too large");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_recording_that_cannot_be_written_is_an_error() {
    let ran = fdr("record --size 256K -o /dev/full -- true");
    ran.exits(1).says("cannot write /dev/full: No space left");
}

#[test]
fn a_full_disk_under_the_spool_names_tmpdir() {
    let mut command = on_full_disk(&fdr_command("account -"));
    let command = command.stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let log = crate::logs::two_threads();
    let _ = io::copy(
        &mut log.chain(io::repeat(0)),
        &mut child.stdin.take().unwrap(),
    );
    outcome(child.wait_with_output().unwrap())
        .exits(1)
        .says("set TMPDIR");
}

#[test]
fn a_full_standard_output_is_an_error_and_a_closed_one_a_quiet_success() {
    let mut recorder = fdr_command("record --size 256K -o /dev/null -- cat");
    let recorder = recorder.stdin(Stdio::piped()).stderr(Stdio::null());
    let mut recorder = recorder.stdout(Stdio::piped()).spawn().unwrap();
    // An echo shows that the program runs.
    recorder.stdin.as_ref().unwrap().write_all(b"x").unwrap();
    recorder
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();
    for case in CASES.iter().inspect(|case| println!("{case:?}")) {
        let fixture = Fixture::new(case);
        let into = |out: Stdio| -> Outcome {
            let line = case.line.replace("PID", &recorder.id().to_string());
            run(fdr_command(&line).current_dir(&fixture.0).stdout(out))
        };
        check_full_and_closed(into);
    }
    assert!(recorder.wait().unwrap().success());
}

#[test]
fn help_meets_a_full_or_closed_standard_output_as_results_do() {
    for line in ["--help", "--version", "account -h", "help record"] {
        check_full_and_closed(|out| run(fdr_command(line).stdout(out)));
    }
}

fn check_full_and_closed(into: impl Fn(Stdio) -> Outcome) {
    let full = File::options().write(true).open("/dev/full").unwrap();
    into(full.into())
        .exits(1)
        .says("cannot write standard output: No space left");
    // Unlike a pipe's end, this is closed even while another test's fork holds a copy.
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.shutdown(std::net::Shutdown::Both).unwrap();
    assert_eq!(into(OwnedFd::from(theirs).into()).exits(0).stderr, "");
}

#[test]
fn a_log_of_a_folder_that_changes_between_two_readings_is_left_out() {
    let fixture = Fixture::new(cases(&[Reads::Log]).next().unwrap());
    let mut command = fdr_command("account -f json -j 1");
    for index in 0..10 {
        let name = format!("{index}.fdr");
        fs::copy(fixture.path("in"), fixture.path(&name)).unwrap();
        command.arg(name);
    }
    // The logs are surveyed in order, so the command waits here when it has seen the others.
    mkfifoat(CWD, fixture.path("last"), Mode::RWXU).unwrap();
    command.arg("last").current_dir(&fixture.0);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut last = open_fifo(&fixture.path("last"), &mut child);
    let reopened = File::options()
        .write(true)
        .open(fixture.path("9.fdr"))
        .unwrap();
    reopened.write_all_at(&[1], 3004).unwrap();
    reopened.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    last.write_all(&fs::read(fixture.path("in")).unwrap())
        .unwrap();
    drop(last);
    let ran = outcome(child.wait_with_output().unwrap());
    let report = ran.says("9.fdr: left out: it changed").json();
    // The others are copies of one log, whose calls count once.
    assert_eq!(report["functions"][0]["count"], 301);
}
