//! Runs programs and looks at what they did.

use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;

use serde_json::Value;

use crate::logs::cases;

/// How a program ended, and what it printed.
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    /// Expects this exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        self
    }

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

    /// The output of a successful run.
    #[track_caller]
    pub fn bytes(self) -> Vec<u8> {
        self.exits(0).stdout
    }

    /// The output of a successful run, which has to be UTF-8.
    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    /// The output of a successful run, which has to be JSON.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_slice(&self.bytes()).unwrap()
    }

    /// The lines of standard error that are warnings.
    pub fn warnings(&self) -> Vec<&str> {
        self.stderr
            .lines()
            .filter(|line| line.starts_with("warning: "))
            .collect()
    }
}

/// `program` with the words of `line`, to be run in `testdata/cases`.
pub fn command(program: &str, line: &str) -> Command {
    let mut command = Command::new(program);
    command.args(line.split_whitespace()).current_dir(cases());
    command
}

/// `fdr` with the words of `line`, not yet started.
pub fn fdr_command(line: &str) -> Command {
    command(env!("CARGO_BIN_EXE_fdr"), line)
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Outcome {
    let output = command.output();
    outcome(output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")))
}

/// Runs `fdr` with the words of `line`.
pub fn fdr(line: &str) -> Outcome {
    run(&mut fdr_command(line))
}

/// Runs `fdr` with the words of `line` and then `-`, unless they have one, and pipes `log` into it.
pub fn fdr_on(log: &[u8], line: &str) -> Outcome {
    let mut command = fdr_command(line);
    let has_dash = line.split_whitespace().any(|word| word == "-");
    command
        .args((!has_dash).then_some("-"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        // The write fails if `fdr` refuses the log before its end.
        scope.spawn(move || stdin.write_all(log));
        outcome(child.wait_with_output().unwrap())
    })
}

/// What a finished program left.
pub fn outcome(output: std::process::Output) -> Outcome {
    Outcome {
        status: output.status.code(),
        stdout: output.stdout,
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// The lines of a YAML log that are entries or exits.
pub fn function_lines(yaml: &str) -> Vec<&str> {
    yaml.lines()
        .filter(|line| line.contains("kind: function-"))
        .collect()
}

/// The elements of a JSON array.
#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}
