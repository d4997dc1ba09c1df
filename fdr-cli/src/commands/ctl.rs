//! `fdr ctl`: looks at a running recorder, or changes what it records.

use std::io::Write;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use fdr_report::text::{Printable, count};
use fdr_ring::pattern::{Pattern, Rule};
use fdr_supervisor::budget::{BudgetStatus, SourceStatus};
use fdr_supervisor::{Command, Status};

use crate::commands::shared::remote::reach;
use crate::commands::shared::summary;
use crate::diagnostics::say;
use crate::guard::Guard;
use crate::output::OutputFlags;

/// The flags of `fdr ctl`.
#[derive(Args)]
#[command(after_help = "Example:\n  fdr ctl 4711 skip 'hash_*'")]
pub struct Ctl {
    /// A recorded process, or its `fdr record`
    pid: u32,

    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Say what is being recorded
    #[command(after_help = "Example:\n  fdr ctl 4711 status")]
    Status,
    /// Write what the ring holds to a log
    #[command(after_help = "Example:\n  fdr ctl 4711 snapshot -o now.fdr")]
    Snapshot {
        /// The log [default: snapshot-PID.fdr]
        #[arg(short, long, value_name = "LOG")]
        output: Option<std::path::PathBuf>,
    },
    /// Switch every function off
    #[command(after_help = "Example:\n  fdr ctl 4711 pause")]
    Pause,
    /// End a pause
    #[command(after_help = "Example:\n  fdr ctl 4711 resume")]
    Resume,
    /// Record only the functions that match, in place of the last `only`; with no pattern, all
    #[command(after_help = "Example:\n  fdr ctl 4711 only 'handle_*' 'db::*'")]
    Only {
        /// A function's name, in which * stands for any text
        #[arg(value_name = "PATTERN")]
        patterns: Vec<Pattern>,
    },
    /// Leave out the functions that match, in place of the last `skip`; with no pattern, none
    #[command(after_help = "Example:\n  fdr ctl 4711 skip 'hash_*'")]
    Skip {
        /// A function's name, in which * stands for any text
        #[arg(value_name = "PATTERN")]
        patterns: Vec<Pattern>,
    },
    /// Add rules that save a snapshot whenever a call takes too long
    #[command(after_help = "Example:\n  fdr ctl 4711 when 'handle_request>300us'")]
    When {
        /// As in 'handle_request>300us'
        #[arg(value_name = "RULE", required = true)]
        rules: Vec<Rule>,
    },
}

impl Ctl {
    pub fn run(&self, guard: &Guard) -> Result<()> {
        let (pid, remote) = (self.pid, reach(self.pid)?);
        let command = match &self.action {
            Action::Status => return write_status(&remote.status(), guard),
            Action::Snapshot { output } => {
                let path = (output.clone()).unwrap_or_else(|| format!("snapshot-{pid}.fdr").into());
                let flags = OutputFlags::to(&path);
                let output = flags.open(guard, [])?.binary("a log")?;
                let written = output.write(|out| Ok(remote.snapshot_to("by fdr ctl", out)?))?;
                if let Some(path) = flags.path() {
                    summary::say_written(path, &written, summary::reopen(path).as_ref());
                }
                return Ok(());
            }
            Action::Pause => Command::Pause,
            Action::Resume => Command::Resume,
            Action::Only { patterns } => Command::Only(patterns.clone()),
            Action::Skip { patterns } => Command::Skip(patterns.clone()),
            Action::When { rules } => Command::When(rules.clone()),
        };
        let warnings =
            (remote.command(command)).with_context(|| format!("cannot control process {pid}"))?;
        for warning in warnings {
            say("warning", Printable(warning.as_bytes()));
        }
        Ok(())
    }
}

fn describe(budget: &BudgetStatus) -> String {
    let off = count(budget.functions_off as u64);
    let Some(estimate) = budget.estimate else {
        return format!("not measured yet; {off} switched off for it");
    };
    format!(
        "about {:.1}%, of which {:.1}% kept, at {:.0} ns an event; {off} switched off for it",
        100.0 * estimate,
        100.0 * budget.kept,
        budget.event_nanoseconds
    )
}

/// `None` if the budget governs only functions.
fn describe_sources(sources: &SourceStatus) -> Option<String> {
    let parts = [
        (sources.min_wait).map(|it| format!("waits from {} us", it.as_micros())),
        sources.hz.map(|hz| match hz {
            0 => "no CPU samples".into(),
            _ => format!("CPU samples at {hz} Hz"),
        }),
        (sources.has_switches).map(|has| {
            if has {
                "context switches"
            } else {
                "polled thread states"
            }
            .into()
        }),
        (sources.fault_period).map(|period| format!("1 in {period} page faults")),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    let (share, supervisor) = (100.0 * sources.share, 100.0 * sources.supervisor);
    (!parts.is_empty()).then(|| {
        format!(
            "{}; these cost {share:.1}%, and the supervisor {supervisor:.1}%",
            parts.join(", ")
        )
    })
}

fn write_status(status: &Status, guard: &Guard) -> Result<()> {
    let state = if status.is_paused {
        "paused"
    } else {
        "recording"
    };
    let (all, off) = (
        count(status.functions as u64),
        count(status.functions_off as u64),
    );
    let mut lines = vec![
        ("state", state.to_owned()),
        ("threads", count(status.threads as u64)),
        ("functions", format!("{all}, of which {off} switched off")),
    ];
    if let Some(percent) = status.settings.overhead_percent {
        lines.push(("budget", format!("{percent}%")));
    }
    lines.extend(
        status
            .budget
            .iter()
            .flatten()
            .map(|it| ("overhead", describe(it))),
    );
    let sources = status
        .budget
        .iter()
        .flatten()
        .filter_map(|it| describe_sources(&it.sources));
    lines.extend(sources.map(|it| ("sources", it)));
    let keep = status.settings.keep.iter();
    lines.extend(keep.map(|it| ("keep", it.as_str().to_owned())));
    let settings = &status.settings;
    for (label, patterns, note) in [
        ("only", &settings.only, " (from the start)"),
        ("skip", &settings.skip, " (from the start)"),
        ("only", &settings.later_only, ""),
        ("skip", &settings.later_skip, ""),
    ] {
        lines.extend(patterns.iter().map(|it| (label, format!("{it}{note}"))));
    }
    lines.extend(
        status
            .settings
            .rules
            .iter()
            .map(|rule| ("when", rule.to_string())),
    );
    lines.extend(
        status
            .budget
            .as_ref()
            .err()
            .map(|why| ("control", why.to_string())),
    );
    OutputFlags::standard(guard)?.write(|out| {
        for (label, value) in lines {
            writeln!(out, "{label:<10} {}", Printable(value.as_bytes()))?;
        }
        Ok(())
    })
}
