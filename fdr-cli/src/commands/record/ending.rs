//! What `fdr record` does once the program has ended.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Result, anyhow};
use fdr_indexer::{Log, Warning, WarningKind};
use fdr_report::Diagnostics;
use fdr_ring::snapshot::Summary;
use fdr_supervisor::{Outcome, Session, previous_runs};

use super::{Destination, Record, allocations, diagnosis, launch, snapshots};
use crate::commands::shared::summary;
use crate::diagnostics::say;

/// How a run has ended.
pub(super) struct End {
    pub ending: String,
    /// Whether `fdr record` is to exit with 0.
    pub has_status_0: bool,
    /// Whether no recorded process was killed either.
    pub is_success: bool,
    pub outcome: Outcome,
}

/// Adds the other processes that were killed to the program's `ending`, and says whether there are any.
pub(super) fn add_killed(ending: &mut String, pids: &[u32]) -> bool {
    let others = match pids {
        [] => return false,
        [pid] => format!("process {pid} was"),
        [pid, rest @ ..] => format!("process {pid} and {} more were", rest.len()),
    };
    *ending = format!("{ending}, but its {others} killed or crashed");
    true
}

impl Record {
    /// The reason that the program's log gives.
    pub(super) fn ending(&self, status: Option<ExitStatus>) -> String {
        let name = Path::new(&self.command[0]).display();
        match status.and_then(|status| status.signal()) {
            Some(signal) => {
                let signal = signal_hook::low_level::signal_name(signal)
                    .map_or(format!("signal {signal}"), str::to_owned);
                format!("{name} was killed by {signal}")
            }
            None => match status.and_then(|status| status.code()) {
                Some(code) => format!("{name} exited with status {code}"),
                None => format!("{name} ended"),
            },
        }
    }

    /// The error of a stream that has broken off.
    pub(super) fn ended_early(&self, cause: &io::Error) -> anyhow::Error {
        let log = self.output.display();
        anyhow!("{log} ends early, because it could not be written: {cause}")
    }

    /// Writes the log, and says what is in it. The supervisor has stopped, so that the log counts the missed triggers.
    pub(super) fn finish(
        &self,
        session: &Session,
        end: End,
        destination: Result<Destination>,
        program: &Path,
        diagnostics: &mut Diagnostics,
    ) -> Result<()> {
        let name = Path::new(&self.command[0]).display();
        let End {
            ending,
            has_status_0,
            is_success,
            outcome,
        } = end;
        self.snapshots.say_outcome(&outcome);
        let (written, failure) = match destination? {
            Destination::AtEnd(output) => {
                // The daemon of an earlier run may have ended meanwhile.
                let max_bytes = self.snapshots.room_for_previous_runs();
                summary::say_set_aside(&previous_runs::set_aside_crash_log(
                    &self.output,
                    max_bytes,
                ));
                let written = output.write(|out| Ok(session.snapshot_to(&ending, out)?))?;
                (written, None)
            }
            Destination::Stream(stream) => {
                let finished = stream.finish();
                previous_runs::note_end_of_stream(&self.output, &ending);
                finished
            }
            Destination::Later => {
                if !is_success {
                    say("fdr", &ending);
                }
                return Ok(());
            }
        };
        let result = failure.map_or(Ok(()), |cause| Err(self.ended_early(&cause)));
        if !is_success {
            say("fdr", &ending);
        }
        if has_status_0 && result.is_ok() {
            launch::exit_on_failure_like(ExitStatus::default());
        }
        let log = summary::reopen(&self.output);
        if result.is_err() && log.is_none() {
            return result;
        }
        summary::say_written(&self.output, &written, log.as_ref());
        // A program with no functions at all gets another warning.
        if session.has_functions() {
            snapshots::say_unmatched(session);
            snapshots::say_tail_calls(session);
        }
        // Where a stream broke off is not where the program ended.
        log.iter()
            .filter(|_| result.is_ok())
            .for_each(summary::say_open_calls);
        let explainable = outcome.saved.iter().find(|saved| saved.triggers > 0);
        if let Some(saved) = explainable {
            summary::say_next("explain", &saved.path);
        } else if self.sample.is_some()
            && written.samples > 0
            && log.is_some()
            && (is_success || written.events == 0)
        {
            summary::say_next("tree --of samples", &self.output);
        } else if is_success && log.as_ref().is_some_and(allocations::has_allocations) {
            summary::say_next("tree --of allocs", &self.output);
        } else if written.events > 0 && log.is_some() {
            summary::say_next(if is_success { "slowest" } else { "stack" }, &self.output);
        } else if written.waits > 0 && self.off_cpu.waits && log.is_some() {
            summary::say_next("tree --of waits", &self.output);
        }
        let Some(log) = log.filter(|_| result.is_ok()) else {
            return result;
        };
        diagnostics.warn(log.name(), log.warnings());
        diagnostics.warn(
            &name.to_string(),
            self.shortcomings(session, &log, &written, program),
        );
        Ok(())
    }

    /// Why the log holds less than the user must have expected.
    fn shortcomings(
        &self,
        session: &Session,
        log: &Log,
        written: &Summary,
        program: &Path,
    ) -> Option<Warning> {
        if self.allocations.rate().is_some() && session.attached_programs() > 0 {
            return self.allocations.shortcoming(log);
        }
        // Those that a rule has turned on are no sign that it can ever be broken.
        let has_own_samples =
            written.samples > 0 && (self.sample.is_some() || self.snapshots.rules.is_empty());
        let why = match () {
            () if written.events > 0 || has_own_samples || written.phases > 0 => return None,
            () if written.waits > 0 && self.off_cpu.waits && self.snapshots.rules.is_empty() => return None,
            () if session.attached_programs() == 0 && !session.samples_from_outside() => diagnosis::why_not_preloaded(program),
            () if self.paused => "it started paused, and no function ran after an `fdr ctl PID resume`".into(),
            () if self.sample.is_some() => "it used too little CPU time for a sample; raise --sample".into(),
                        () if !session.has_functions() && session.has_warnings() => "see the warning above".into(),
            () if !session.has_functions() => diagnosis::why_no_functions(),
            () => "none of its instrumented functions ran, or --only, --skip or --min-duration left them all out".into(),
        };
        Some(Warning::new(
            WarningKind::NothingRecorded,
            None,
            format!("nothing was recorded: {why}"),
        ))
    }
}
