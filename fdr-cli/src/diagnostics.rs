//! Everything that goes to standard error: errors, warnings and notes.

use std::fmt;
use std::io::{self, Write};

use clap::error::ErrorKind;
use fdr_report::Diagnostics;
use fdr_report::text::Printable;

use crate::progress;

/// Prints one labelled line. If standard error is closed, there is nobody left to tell.
pub fn say(label: &str, message: impl fmt::Display) {
    progress::stop();
    let line = format!("{label}: {}\n", Printable(message.to_string().as_bytes()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The error for wrong usage that only the command itself can see. It ends `fdr` as clap's own do.
pub fn wrong_usage(message: impl fmt::Display) -> clap::Error {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{message}\n"))
}

/// Prints the warnings, then the notes.
pub fn print(diagnostics: &Diagnostics) {
    for (file, warning) in diagnostics.warnings() {
        say("warning", format_args!("{file}: {warning}"));
    }
    for note in diagnostics.notes() {
        say("note", note);
    }
}
