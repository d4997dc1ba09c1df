//! Drives `controlled.c`, the program that the tests of live control send commands to.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use fdr_indexer::CallStatus::Complete;

use crate::support::*;

/// `controlled.c`, or a program that answers like it.
pub struct Running<'a> {
    pub scratch: &'a Scratch,
    pub child: Child,
    answers: BufReader<ChildStdout>,
    pub pid: u32,
    pub is_patched: bool,
}

impl<'a> Running<'a> {
    pub fn start(scratch: &'a Scratch, mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut running = Self {
            scratch,
            child,
            answers,
            pid: 0,
            is_patched: false,
        };
        running.tell("nothing");
        running
    }

    pub fn record(scratch: &'a Scratch, flags: &str) -> Self {
        Self::start(
            scratch,
            scratch.command(&format!("fdr record --size 256K {flags} ./program")),
        )
    }

    pub fn send(&mut self, word: &str) {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{word}\n").as_bytes()).unwrap();
    }

    pub fn tell(&mut self, word: &str) -> &mut Self {
        self.send(word);
        let parse = |line: String| {
            let (pid, is_patched) = line.split_once("pid=")?.1.split_once(" patched=")?;
            Some((is_patched == "1", pid.parse().unwrap()))
        };
        let mut lines = (&mut self.answers).lines().map(Result::unwrap);
        (self.is_patched, self.pid) = lines.find_map(parse).unwrap();
        self
    }

    pub fn ctl(&self, words: &str) -> Ran {
        self.scratch.ok(&format!("fdr ctl {} {words}", self.pid))
    }

    /// Runs `fdr ctl`, and has the program work once.
    pub fn work_after(&mut self, words: &str) -> &mut Self {
        self.ctl(words);
        self.tell("work")
    }

    /// Expects its sleds to go off and on again.
    #[track_caller]
    pub fn follows(&mut self) -> &mut Self {
        assert!(!self.work_after("pause").is_patched);
        assert!(self.work_after("resume").is_patched);
        self
    }

    pub fn finish(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }
}

pub fn built(compiler: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} -w @controlled.c -o program"));
    scratch
}

pub fn complete(scratch: &Scratch, log: &str) -> BTreeMap<String, u64> {
    counts(&scratch.log(log), Complete)
}
