//! Any number of logs, of which only a few are open at a time.

mod call_source;
mod names;

pub use call_source::CallSource;

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use rayon::prelude::*;

use crate::clock::Clock;
use crate::diagnostics::{Error, MAX_DEPTH, Warning, WarningKind};
use crate::log::Log;
use crate::log_set::LogSet;
use crate::overlap::{self, Coverage};
use crate::threads::Partition;
use names::CommonIds;

/// The first logs stay open within these limits, which avoids decompressing them again.
const MAX_KEPT_OPEN: usize = 8;
const MAX_KEPT_OPEN_BYTES: u64 = 1 << 30;

/// Small logs are opened many at a time, within these limits.
const MAX_BATCH_LOGS: usize = 512;
const MAX_BATCH_BYTES: u64 = 16 << 20;

/// Why a file gives no log.
pub type OpenError = Box<dyn std::error::Error + Send + Sync>;

type Opener<'o> = Box<dyn Fn(&Path) -> Result<Log, OpenError> + Sync + 'o>;

/// Like a [`LogSet`], but its memory, descriptors and temporary files do not grow with its logs' sizes.
///
/// It opens each file once to learn its names, threads and clock, and again whenever it is read.
/// What overlapping snapshots of one run have in common counts in just one of them.
/// Functions are matched by name. One without a name is matched by id, and never with one that has a name.
/// A log that turns out bad is left out from then on, and has a warning in the outline.
pub struct Archive<'o> {
    outline: LogSet,
    members: Vec<Member>,
    open: Opener<'o>,
    /// Whether a bad log is left out with a warning. Otherwise it is an error.
    leaves_out: bool,
}

struct Member {
    /// `None` if the log stays open.
    path: Option<PathBuf>,
    bytes: u64,
    /// When the file was last written, before it was first opened.
    written: Option<SystemTime>,
    /// What it keeps of the records that other snapshots of its run have too.
    partition: Partition,
    is_left_out: AtomicBool,
}

impl From<LogSet> for Archive<'_> {
    fn from(logs: LogSet) -> Self {
        let members = logs.logs().iter().map(|log| Member {
            path: None,
            bytes: log.size(),
            written: None,
            partition: Partition::new(),
            is_left_out: AtomicBool::new(false),
        });
        Self {
            members: members.collect(),
            outline: logs,
            open: Box::new(|path| Ok(Log::open(path)?)),
            leaves_out: false,
        }
    }
}

impl<'o> Archive<'o> {
    /// Opens the files on all cores. `open` has to give the same log each time, as [`Log::open`] does.
    ///
    /// A file that it cannot open goes to `leave_out`. If that is every file, there is no archive.
    pub fn new(
        paths: &[PathBuf],
        open: impl Fn(&Path) -> Result<Log, OpenError> + Sync + 'o,
        mut leave_out: impl FnMut(&Path, OpenError),
    ) -> Option<Self> {
        let (mut logs, mut members, mut common_ids) =
            (Vec::new(), Vec::new(), CommonIds::default());
        let (mut bytes_so_far, mut coverages) = (0, Vec::new());
        for batch in paths.chunks(logs_at_once()) {
            let scan = |path: &PathBuf| {
                let written = last_written(path);
                open(path).map(|log| {
                    (
                        names::fingerprint(log.symbols()),
                        written,
                        Coverage::of(&log),
                        log,
                    )
                })
            };
            for (path, opened) in batch
                .iter()
                .zip(batch.par_iter().map(scan).collect::<Vec<_>>())
            {
                let (fingerprint, written, coverage, log) = match opened {
                    Ok(opened) => opened,
                    Err(error) => {
                        leave_out(path, error);
                        continue;
                    }
                };
                common_ids.add(fingerprint, &log);
                coverages.push(coverage);
                bytes_so_far += log.size();
                let can_reopen = path.is_file() && path.as_os_str() != "-";
                let has_room = logs.len() < MAX_KEPT_OPEN && bytes_so_far <= MAX_KEPT_OPEN_BYTES;
                let path = (can_reopen && !has_room && !logs.is_empty()).then(|| path.clone());
                let bytes = log.size();
                logs.push(if path.is_some() {
                    log.without_records()
                } else {
                    log
                });
                members.push(Member {
                    path,
                    bytes,
                    written,
                    partition: Partition::new(),
                    is_left_out: AtomicBool::new(false),
                });
            }
        }
        let partitions = overlap::partition(&coverages);
        for ((log, member), partition) in logs.iter_mut().zip(&mut members).zip(partitions) {
            // If this fails, it does so again when the log is read, which reports it.
            let is_cut_now = member.path.is_none() && !partition.is_empty();
            match is_cut_now.then(|| log.clone().keep_partition(&partition, false)) {
                Some(Ok(kept)) => *log = kept,
                _ => member.partition = partition,
            }
        }
        let clock = common_clock(&logs)?;
        let (symbols, new_ids) = common_ids.finish();
        let outline = LogSet::from_parts(logs, new_ids, symbols, clock);
        Some(Self {
            outline,
            members,
            open: Box::new(open),
            leaves_out: true,
        })
    }

    /// The common names and clock, and each log's name, threads and warnings.
    ///
    /// These logs may lack their records.
    pub fn outline(&self) -> &LogSet {
        &self.outline
    }

    /// Opens the logs in order, a few at a time. `read` gets them with their indices.
    pub fn read<E: From<Error>>(
        &self,
        mut read: impl FnMut(&[(usize, Cow<'_, Log>)]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut start = 0;
        while start < self.members.len() {
            let batch = self.batch_from(start);
            start = batch.end;
            let logs = batch
                .into_par_iter()
                .filter(|&index| !self.members[index].is_left_out.load(Relaxed))
                .filter_map(|index| match self.reopen(index) {
                    Ok(log) => Some(Ok((index, log))),
                    Err(error) => self.leave_out(index, error).err().map(Err),
                });
            let logs = logs.collect::<Result<Vec<_>, _>>()?;
            let result = read(&logs);
            // Too late to leave it out: `read` may have passed on a part of it.
            (logs.par_iter()).try_for_each(|(_, log)| log.watch().check())?;
            result?;
            for (index, log) in &logs {
                if let Cow::Owned(log) = log {
                    self.outline.logs()[*index].take_warnings_of(log);
                }
            }
        }
        Ok(())
    }

    /// Leaves out a log from [`Self::read`] whose calls cannot be paired, and says whether it stays.
    ///
    /// This is for readers that cannot take back what they made of its first calls.
    pub fn keep_if_pairable(&self, index: usize, log: &Log) -> Result<bool, Error> {
        // An entry takes at least 8 bytes.
        let is_shallow = log
            .threads()
            .iter()
            .all(|thread| thread.size() / 8 <= MAX_DEPTH);
        if is_shallow || !self.leaves_out {
            return Ok(true);
        }
        match log.fold_calls(|| ()) {
            Ok(_) => Ok(true),
            Err(error) => self.leave_out(index, error).map(|()| false),
        }
    }

    /// Runs `analysis` again whenever a log was left out meanwhile, so that no part of that log counts.
    ///
    /// Every use of [`CallSource::gather`] belongs in here.
    pub fn analyse<T, E>(&self, mut analysis: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        loop {
            let before = self.remaining();
            let result = analysis();
            if [0, before].contains(&self.remaining()) {
                return result;
            }
        }
    }

    fn remaining(&self) -> usize {
        let members = self.members.iter();
        members
            .filter(|member| !member.is_left_out.load(Relaxed))
            .count()
    }

    /// Gives `error` back if there is no other log to go on with.
    fn leave_out(&self, index: usize, error: Error) -> Result<(), Error> {
        if !self.leaves_out {
            return Err(error);
        }
        self.members[index].is_left_out.store(true, Relaxed);
        if self.remaining() == 0 {
            return Err(error);
        }
        let (log, message) = (&self.outline.logs()[index], error.to_string());
        let cause = message.strip_prefix(&format!("{}: ", log.name()));
        let message = format!("left out: {}", cause.unwrap_or(&message));
        log.add_warning(Warning::new(WarningKind::Unreadable, None, message));
        Ok(())
    }

    fn batch_from(&self, start: usize) -> Range<usize> {
        let mut bytes = 0;
        let members = self.members[start..]
            .iter()
            .take(MAX_BATCH_LOGS)
            .enumerate();
        let fitting = members.take_while(|(index, member)| {
            bytes += member.bytes;
            bytes <= MAX_BATCH_BYTES || *index < logs_at_once()
        });
        start..start + fitting.count()
    }

    fn reopen(&self, index: usize) -> Result<Cow<'_, Log>, Error> {
        let (member, outline) = (&self.members[index], &self.outline.logs()[index]);
        let Some(path) = &member.path else {
            if member.partition.is_empty() {
                return Ok(Cow::Borrowed(outline));
            }
            return Ok(Cow::Owned(
                outline.clone().keep_partition(&member.partition, false)?,
            ));
        };
        let changed = |cause| Error::Changed {
            name: outline.name().to_owned(),
            cause,
        };
        let log = (self.open)(path).map_err(|error| changed(error.to_string()))?;
        let keys = |log: &Log| Vec::from_iter(log.threads().iter().map(|thread| thread.key()));
        if log.size() != member.bytes
            || log.clock() != outline.clock()
            || keys(&log) != keys(outline)
        {
            return Err(changed("it holds other records".into()));
        }
        if last_written(path) != member.written {
            return Err(changed("it was written over".into()));
        }
        Ok(Cow::Owned(log.keep_partition(&member.partition, false)?))
    }
}

fn last_written(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

/// How many logs of any size may be open together.
fn logs_at_once() -> usize {
    rayon::current_num_threads().min(8)
}

/// The logs' own rate if they have only one. Otherwise nanoseconds, so that no log's rate rounds another's times.
fn common_clock(logs: &[Log]) -> Option<Clock> {
    let rate = logs.first()?.clock().ticks_per_second();
    let is_shared = logs
        .iter()
        .all(|log| log.clock().ticks_per_second() == rate);
    // The start leaves room for calls that began before their log did.
    Some(Clock::new(
        if is_shared { rate } else { 1_000_000_000 },
        1 << 62,
    ))
}
