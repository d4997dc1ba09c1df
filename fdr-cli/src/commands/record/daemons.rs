//! Goes on supervising the recorded processes that outlive the program.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use anyhow::{Context, Result};
use fdr_ring::snapshot::{Stream, SuspendedStream};
use fdr_supervisor::{Observers, Session, Supervisor, Survivors, Suspended, previous_runs};

use super::Record;
use super::launch::Background;
use crate::commands::shared::summary;
use crate::diagnostics::say;
use crate::output::OutputFlags;

/// How long the children of a program that has succeeded get to end with it.
const GRACE: Duration = Duration::from_millis(100);

/// What goes on in the background. None of it has a thread.
pub struct Handover {
    pub supervisor: Suspended,
    pub observers: Observers,
    pub stream: Option<SuspendedStream>,
}

/// Whether there is anybody to go on for. After a failure it does not wait, since they would overwrite its last calls.
pub fn are_left(survivors: &mut Survivors, has_failed: bool) -> bool {
    // The end of pid 1 kills all the others.
    if rustix::process::getpid().is_init() {
        return false;
    }
    let start = Instant::now();
    while survivors.any().is_some() {
        if has_failed || start.elapsed() > GRACE {
            return true;
        }
        std::thread::sleep(GRACE / 20);
    }
    false
}

/// Tells a file from another that later has its name.
fn identity(path: &Path) -> Option<(u64, SystemTime)> {
    let file = fs::metadata(path).ok()?;
    Some((file.ino(), file.modified().ok()?))
}

impl Record {
    /// Tells the user which process goes on.
    pub(super) fn say_background(&self, supervisor: u32, log: &Path) {
        let name = Path::new(&self.command[0]).display();
        say(
            "fdr",
            format_args!(
                "{name} has left recorded processes behind; process {supervisor} supervises them, \
                 and writes {} when the last one ends",
                log.display()
            ),
        );
    }

    /// Leaves a process behind that takes the work up again. The program's own log is written by now, unless it is a stream.
    pub(super) fn follow_daemons(
        &self,
        background: Background,
        session: &Session,
        handover: Handover,
        mut survivors: Survivors,
        library_folder: Option<&Path>,
    ) -> Result<()> {
        let first_log = identity(&self.output);
        let announced = self.last_log(first_log);
        // A stream that has broken off says so itself, and the ring's last calls get a log of their own.
        let streams = (handover.stream.as_ref()).is_some_and(|it| it.failure().is_none());
        let start = |mut handover: Handover| {
            if let Err(cause) = handover.observers.resume() {
                let lost = "samples or context switches end with the program";
                say("warning", format_args!("{lost}: {cause}"));
            }
            let socket = library_folder.and_then(|it| session.listen(it).ok());
            let stream = handover.stream.and_then(|stream| match streams {
                true => stream.resume().ok(),
                false => {
                    stream.finish();
                    None
                }
            });
            let supervisor = handover.supervisor.resume();
            (socket, supervisor, handover.observers, stream)
        };
        let work = |background: Background, (socket, supervisor, observers, stream)| {
            let supervisor: io::Result<Supervisor> = supervisor;
            let written = (supervisor.context("cannot start a thread")).and_then(|supervisor| {
                background.wait(|| survivors.any().is_some(), supervisor.requester());
                drop::<Observers>(observers);
                self.snapshots.say_outcome(&supervisor.finish());
                match stream {
                    Some(stream) => self.finish_stream(stream),
                    None if announced != self.output => self.write_last_log(session, &announced),
                    None => self.write_last_log(session, &self.last_log(first_log)),
                }
            });
            drop(socket);
            written.unwrap_or_else(|error| say("error", format_args!("{error:#}")));
        };
        let pid = background.fork(handover, start, work);
        let pid = pid.map_err(|(cause, handover)| {
            drop(handover.observers);
            handover.stream.map(SuspendedStream::finish);
            cause
        });
        let pid = pid.context("cannot supervise the processes that the program has left")?;
        match streams {
            true => self.say_background(pid, &self.output),
            false => self.say_background(pid, &announced),
        }
        Ok(())
    }

    fn finish_stream(&self, stream: Stream) -> Result<()> {
        let (written, failure) = stream.finish();
        summary::say_written(&self.output, &written, None);
        failure.map_or(Ok(()), |cause| Err(self.ended_early(&cause)))
    }

    /// The last log takes the place of the first, unless that would lose a crash, a stream or a later run's log.
    fn last_log(&self, first_log: Option<(u64, SystemTime)>) -> PathBuf {
        let (log, now) = (
            super::snapshots::base_path(&self.output),
            identity(&self.output),
        );
        let is_replaceable = now == first_log && !self.stream && !previous_runs::is_crash_log(log);
        if self.output == Path::new("/dev/null") {
            self.output.clone()
        } else if log == self.output && (now.is_none() || is_replaceable) {
            log.into()
        } else {
            let extension = log.extension().unwrap_or("fdr".as_ref());
            log.with_extension("later").with_added_extension(extension)
        }
    }

    /// It does not read the log back, since the readers' threads have not survived the fork.
    fn write_last_log(&self, session: &Session, log: &Path) -> Result<()> {
        let output = OutputFlags::to(log).open_unguarded([])?;
        let max_bytes = self.snapshots.room_for_previous_runs();
        summary::say_set_aside(&previous_runs::set_aside_crash_log(log, max_bytes));
        let ending = self.ending_of_daemons();
        let written = output.write(|out| Ok(session.snapshot_to(&ending, out)?))?;
        summary::say_written(log, &written, None);
        Ok(())
    }

    /// Only their parents learn how they ended.
    pub(super) fn ending_of_daemons(&self) -> String {
        let name = Path::new(&self.command[0]).display();
        format!("the last process of {name} ended")
    }
}
