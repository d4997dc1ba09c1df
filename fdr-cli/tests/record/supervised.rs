//! Runs `supervised/signals.c` under `fdr record` in a process group of its own, as a shell or a manager would.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use crate::support::{DEADLINE, GCC, Scratch};

pub struct Supervised {
    pub scratch: Scratch,
    pub started: Child,
    /// Of the process that was started, and of its group.
    pub pid: i32,
    pub program: i32,
    lines: Receiver<String>,
}

impl Supervised {
    pub fn start(flags: &str, argument: &str) -> Self {
        let scratch = Scratch::new();
        scratch.ok(&format!("{GCC} @supervised/signals.c -o signals"));
        // The tests may run under `nohup`.
        let line =
            format!("env --default-signal fdr record --size 1M {flags} ./signals {argument}");
        let mut command = scratch.command(&line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut started = (command.stderr(Stdio::piped()).process_group(0).spawn()).unwrap();
        let (output, (sender, lines)) = (started.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).lines();
            lines.try_for_each(|line| sender.send(line.unwrap()))
        });
        Self {
            scratch,
            pid: started.id() as i32,
            started,
            program: lines.recv_timeout(DEADLINE).unwrap().parse().unwrap(),
            lines,
        }
    }

    /// The number and the value of the next signal that the program gets.
    #[track_caller]
    pub fn next(&self) -> (i32, i32) {
        let line = self.lines.recv_timeout(DEADLINE).unwrap();
        let (number, value) = line.split_once(' ').unwrap();
        (number.parse().unwrap(), value.parse().unwrap())
    }

    /// All further signals. It sends a last one, which cannot overtake them.
    #[track_caller]
    pub fn rest(&self) -> Vec<(i32, i32)> {
        kill(self.pid, libc::SIGRTMAX());
        let all = std::iter::repeat_with(|| self.next());
        all.take_while(|it| it.0 != libc::SIGRTMAX()).collect()
    }

    /// The children of the process that was started.
    pub fn children(&self) -> Vec<i32> {
        let is_child = |&pid: &i32| status_field(pid, "PPid") == Some(self.pid.to_string());
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(is_child).collect()
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        if let Ok(None) = self.started.try_wait() {
            // SAFETY: kill touches no memory.
            unsafe { libc::kill(self.program, libc::SIGKILL) };
            // SAFETY: kill touches no memory.
            unsafe { libc::kill(self.pid, libc::SIGCONT) };
            let _ = self.started.wait();
        }
    }
}

/// A negative `pid` is a process group.
#[track_caller]
pub fn kill(pid: i32, signal: i32) {
    // SAFETY: kill touches no memory.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

pub fn status_field(pid: i32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.trim_start_matches(':').trim().into())
}

pub fn state(pid: i32) -> Option<char> {
    status_field(pid, "State")?.chars().next()
}
