//! Snapshots by rule: their flags, and what the summary says of them.

use std::path::Path;

use clap::Args;
use fdr_report::text::{bytes, counted};
use fdr_ring::pattern::{Pattern, Rule};
use fdr_ring::settings::SnapshotSettings;
use fdr_supervisor::previous_runs::set_aside_previous_run;
use fdr_supervisor::{Outcome, Session};
use fdr_symbols::{Symbol, Symbols};

use super::parse_bytes;
use crate::commands::shared::summary;
use crate::diagnostics::say;

/// The flags for snapshots.
#[derive(Args)]
pub struct SnapshotFlags {
    /// Save a snapshot whenever such a call ends, as in 'handle_request>300us'. Repeat it for several
    ///
    /// Snapshots go beside the log: run.1.fdr, run.2.fdr. SIGUSR2 to fdr takes one by hand.
    #[arg(long = "when", value_name = "RULE")]
    pub rules: Vec<Rule>,

    /// Let the rules save at most this many snapshots [default: 50, or any number with --disk-budget]
    #[arg(long, value_name = "N")]
    max_snapshots: Option<u64>,

    /// Let the rules' snapshots take at most this much room together [default: 4G, or any with --disk-budget]
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes)]
    max_snapshot_bytes: Option<u64>,

    /// Keep the snapshots, earlier runs' too, within this room by deleting the oldest; one may take half
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes)]
    disk_budget: Option<u64>,
}

/// The name that snapshots are numbered after. Nothing belongs beside /dev/null or a pipe.
pub fn base_path(log: &Path) -> &Path {
    let is_file = !log.starts_with("/dev/fd")
        && !log.starts_with("/dev/stdout")
        && (log.is_file() || !log.exists());
    if is_file { log } else { Path::new("run.fdr") }
}

impl SnapshotFlags {
    /// The bytes that crash logs may take where no rotation deletes them.
    pub fn room_for_previous_runs(&self) -> u64 {
        (self.disk_budget).unwrap_or_else(|| self.settings(Path::new("")).bytes_limit())
    }

    /// Gets the earlier run's snapshots and crash log out of the way.
    pub fn prepare(&self, log: &Path) -> SnapshotSettings {
        let path = base_path(log);
        let settings = self.settings(path);
        if path == log || !self.rules.is_empty() {
            summary::say_set_aside(&set_aside_previous_run(&settings));
        }
        settings
    }

    fn settings(&self, path: &Path) -> SnapshotSettings {
        SnapshotSettings {
            path: path.into(),
            max_count: self.max_snapshots,
            max_bytes: self.max_snapshot_bytes,
            disk_budget: self.disk_budget,
        }
    }

    /// Lists the snapshots, and says what was missed.
    pub fn say_outcome(&self, outcome: &Outcome) {
        for saved in &outcome.saved {
            let cut = match saved.cut_short as u64 {
                0 => String::new(),
                calls => format!("; {} cut short, so raise --size", counted(calls, "call")),
            };
            say(
                "fdr",
                format_args!("wrote {} {}{cut}", saved.path.display(), saved.reason),
            );
        }
        if outcome.deleted > 0 {
            let deleted = counted(outcome.deleted, "older snapshot");
            say(
                "fdr",
                format_args!("deleted {deleted} to stay within --disk-budget"),
            );
        }
        if outcome.self_inflicted > 0 {
            let calls = counted(outcome.self_inflicted, "call");
            say(
                "fdr",
                format_args!("took no snapshot for {calls} that fdr's own work had delayed"),
            );
        }
        if let missed @ 1.. = outcome
            .missed_triggers
            .saturating_sub(outcome.self_inflicted)
        {
            let settings = self.settings(Path::new(""));
            let why = match () {
                () if outcome.is_out_of_bytes => format!(
                    ": --max-snapshot-bytes is {}",
                    bytes(settings.bytes_limit())
                ),
                () if outcome.is_out_of_snapshots => {
                    format!(": --max-snapshots is {}", settings.count_limit())
                }
                () => ": their snapshots could not be written, or not fast enough".into(),
            };
            say(
                "fdr",
                format_args!("missed {}{why}", counted(missed, "trigger")),
            );
        } else if !self.rules.is_empty() && !outcome.was_triggered {
            say("fdr", "no call broke a rule");
        }
    }
}

/// Says that a rule may miss time after a tail call.
pub fn say_tail_calls(session: &Session) {
    let names = session.names().ruled_tail_callers();
    if let Some(first) = names.first() {
        let others = match names.len() - 1 {
            0 => String::new(),
            more => format!(" (and {more} more with a rule)"),
        };
        say(
            "fdr",
            format_args!(
                "`{first}`{others} can end in a tail call. The time after that counts for its rule only while the \
                 callee is traced or waits in libc, and under --overhead in 2,000 calls a second of each thread. \
                 To count all of it, compile with -fno-optimize-sibling-calls"
            ),
        );
    }
}

/// Warns of each pattern that matches nothing, with the names that may have been meant.
pub fn say_unmatched(session: &Session) {
    let patterns = session.unmatched_patterns();
    let mut symbols = Symbols::default();
    if !patterns.is_empty() {
        session
            .names()
            .for_each(|id, name| symbols.insert(id, Symbol::new(name)));
    }
    for pattern in patterns.iter().map(Pattern::as_str) {
        let nearest = symbols.nearest(&pattern.replace(['*', '?'], ""));
        let names: Vec<_> = nearest
            .into_iter()
            .map(|name| format!("`{name}`"))
            .collect();
        let hint = if names.is_empty() {
            String::new()
        } else {
            format!("; the nearest: {}", names.join(", "))
        };
        say(
            "warning",
            format_args!("no function matches `{pattern}`{hint}"),
        );
    }
}
