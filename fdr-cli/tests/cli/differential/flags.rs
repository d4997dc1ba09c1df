//! Random command lines in `llvm-xray`'s spellings.

use std::fmt;

use fastrand::Rng;

pub const STATS: [&str; 8] = ["none", "count", "min", "med", "90p", "99p", "max", "sum"];

/// A command line to which flags are added, before or after its inputs.
pub struct Line {
    /// Words that `llvm-xray` does not get.
    pub only_for_fdr: &'static str,
    command: String,
    words: Vec<String>,
    random: Rng,
}

impl Line {
    pub fn new(command: &str, inputs: &str, random: Rng) -> Self {
        Self {
            only_for_fdr: "",
            command: command.to_owned(),
            words: vec![inputs.to_owned()],
            random,
        }
    }

    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.random.usize(..choices.len())]
    }

    fn add(&mut self, words: String) {
        self.words
            .insert(self.random.usize(..=self.words.len()), words);
    }

    fn add_flag(&mut self, names: &[&str], rest: &str) {
        let flag = format!("{}{}{rest}", self.pick(&["-", "--"]), self.pick(names));
        self.add(flag);
    }

    /// Adds one of `choices` as it is, and returns it.
    pub fn words<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        let words = *self.pick(choices);
        self.add(words.to_owned());
        words
    }

    /// Mostly adds a flag with one of `values`, which it returns.
    pub fn value(&mut self, names: &[&str], values: &[&str]) -> Option<String> {
        let (value, joint) = (*self.pick(values), *self.pick(&["=", " "]));
        (self.random.u8(..4) > 0).then(|| {
            self.add_flag(names, &format!("{joint}{value}"));
            value.to_owned()
        })
    }

    /// Leaves a switch out, or turns it off, or on as it has to be if it `is_needed`. Says if it is on.
    pub fn switch(&mut self, names: &[&str], is_needed: bool) -> bool {
        let is_on = is_needed || self.random.bool();
        if is_on || self.random.bool() {
            let value = *self.pick(if is_on {
                &["", "", "=true", "=1"][..]
            } else {
                &["=false", "=0"]
            });
            self.add_flag(names, value);
        }
        is_on
    }

    /// Sends the result to standard output, or to the file `result`.
    pub fn output(&mut self) {
        self.value(&["output", "o"], &["-", "result"]);
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.command, self.words.join(" "))
    }
}
