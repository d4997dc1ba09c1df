//! How an incident's program is built and recorded.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};

use super::cases::{Case, Program, Shape};
use super::threads;
use crate::support::{CLANG, CLANG_CXX, GCC, Scratch, wait_until};

/// A third of what a culprit takes.
pub const LIMIT: Duration = Duration::from_millis(100);

/// The program `./app` of a new folder.
pub fn build(program: Program) -> Scratch {
    let scratch = Scratch::new();
    let flags = "-fno-optimize-sibling-calls @incidents/stage.c";
    let lines = match program {
        Program::C => {
            let files = ["locks", "signals", "descriptors", "cpu"];
            let files = files.map(|file| format!("@incidents/{file}.c")).join(" ");
            vec![format!("{GCC} {flags} {files} -rdynamic -o app")]
        }
        Program::Cxx => vec![
            format!("{CLANG} {flags} -c"),
            format!(
                "{CLANG_CXX} -std=c++20 -fno-optimize-sibling-calls @incidents/standard.cpp stage.o -rdynamic -o app"
            ),
        ],
        Program::Rust => vec![
            "env RUSTC_BOOTSTRAP=1 rustc --edition 2024 -O -g -Zinstrument-xray=always @incidents/threads.rs -o app".into(),
        ],
        Program::Traced | Program::Embedded => vec![],
    };
    lines.iter().for_each(|line| drop(scratch.ok(line)));
    scratch
}

/// The calling test is also the program for cases that need its dependencies. This is that program's `main`.
pub fn be_the_program_if_asked() {
    let Ok(name) = env::var("PLANT") else { return };
    if env::var_os("PLANT_EMBEDDED").is_some() {
        let config = fdr_writer::Config::new().snapshot_when("handle", LIMIT);
        config.snapshot_path("run.fdr").try_start().unwrap();
    }
    threads::run(&name);
    wait_until(|| fs::exists("run.1.fdr").unwrap());
    std::process::exit(0);
}

/// What the cases of one test have in common.
pub struct Setting<'a> {
    pub built: &'a Scratch,
    /// The test's name.
    pub test: &'a str,
    /// What comes before `fdr record`.
    pub prefix: &'a str,
}

/// A cgroup that gives its processes a tenth of a CPU.
struct Quota(PathBuf);

impl Quota {
    fn new() -> Self {
        let is_v1 = fs::exists("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").unwrap();
        let (root, file, quota) = match is_v1 {
            true => ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "10000"),
            false => ("/sys/fs/cgroup", "cpu.max", "10000 100000"),
        };
        let group = Self(format!("{root}/fdr-incident-{}", std::process::id()).into());
        fs::create_dir(&group.0).unwrap();
        fs::write(group.0.join(file), quota).unwrap();
        group
    }

    fn prefix(&self) -> String {
        let members = self.0.join("cgroup.procs");
        format!("sh -c 'echo $$ >{} && exec \"$@\"' -", members.display())
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

fn snapshots(scratch: &Scratch) -> usize {
    let exists = |number: &usize| scratch.path(&format!("run.{number}.fdr")).exists();
    (1..).take_while(exists).count()
}

/// Records a case in `scratch`, with one rule and no other flag. Gives the last snapshot's name: on a loaded machine, a
/// quick call may have broken the rule before the planted one.
pub fn record(case: &Case, setting: &Setting, scratch: &Scratch) -> String {
    let Case { name, shape, .. } = *case;
    let program = match case.program {
        Program::Traced | Program::Embedded => {
            let (tests, test) = (env::current_exe().unwrap(), setting.test);
            let tests = tests.display();
            format!("env PLANT={name} '{tests}' {test} --exact --nocapture --include-ignored")
        }
        _ => format!("'{}' {name}", setting.built.path("app").display()),
    };
    let limit = if shape == Shape::ByHand {
        LIMIT * 1000
    } else {
        LIMIT
    };
    let recorder = match case.program {
        Program::Embedded => "env PLANT_EMBEDDED=1".into(),
        _ => format!("fdr record --when 'handle>{}ms' --", limit.as_millis()),
    };
    let quota = (shape == Shape::Quota).then(Quota::new);
    let confinement = quota.as_ref().map(Quota::prefix).unwrap_or_default();
    let line = format!("{} {recorder} {confinement} {program}", setting.prefix);
    if matches!(shape, Shape::Hang | Shape::ByHand) {
        record_hang(scratch, &line, shape);
    } else {
        scratch.ok(&line);
    }
    format!("run.{}.fdr", snapshots(scratch))
}

/// The program prints a line once it is stuck, and ends when its input does.
fn record_hang(scratch: &Scratch, line: &str, shape: Shape) {
    let mut command = scratch.command(line);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut fdr = command.stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(fdr.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "stuck");
    let earlier = snapshots(scratch);
    if shape == Shape::ByHand {
        // A shorter wait is no hang.
        std::thread::sleep(Duration::from_millis(1100));
        kill_process(Pid::from_child(&fdr), Signal::USR2).unwrap();
    }
    wait_until(|| snapshots(scratch) > earlier);
    assert!(fdr.wait().unwrap().success());
}
