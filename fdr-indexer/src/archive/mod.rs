//! Any number of logs, of which only a few are open at a time.

mod names;

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use crate::calls::CallVisitor;
use crate::clock::Clock;
use crate::error::Error;
use crate::log::Log;
use crate::log_set::LogSet;
use names::Builds;

/// The first logs stay open within these limits, which spares decompressing them again.
const MOST_KEPT: usize = 8;
const MOST_KEPT_BYTES: u64 = 1 << 30;

/// Small logs are opened many at a time, within these limits.
const MOST_IN_WAVE: usize = 512;
const WAVE_BYTES: u64 = 16 << 20;

/// A log of this size is worth splitting among the cores.
const LARGE_BYTES: u64 = 4 << 20;

/// Why a file gives no log.
pub type OpenError = Box<dyn std::error::Error + Send + Sync>;

type Opener<'o> = Box<dyn Fn(&Path) -> Result<Log, OpenError> + Sync + 'o>;

/// Like a [`LogSet`], but its memory, descriptors and temporary files do not grow with its logs' sizes.
///
/// It opens each file once to learn its names, threads and clock, and again whenever it is read.
/// Functions are matched by name. One without a name is matched by id, and never with one that has a name.
pub struct Archive<'o> {
    outline: LogSet,
    members: Vec<Member>,
    open: Opener<'o>,
}

struct Member {
    /// `None` if the log stays open.
    path: Option<PathBuf>,
    bytes: u64,
}

impl From<LogSet> for Archive<'_> {
    fn from(logs: LogSet) -> Self {
        let members = logs.logs().iter().map(|log| Member {
            path: None,
            bytes: log.size(),
        });
        Self {
            members: members.collect(),
            outline: logs,
            open: Box::new(|path| Ok(Log::open(path)?)),
        }
    }
}

impl<'o> Archive<'o> {
    /// Surveys the files on all cores. `open` has to give the same log each time, as [`Log::open`] does.
    ///
    /// A file that it cannot open goes to `leave_out`. If that is every file, there is no archive.
    pub fn new(
        paths: &[PathBuf],
        open: impl Fn(&Path) -> Result<Log, OpenError> + Sync + 'o,
        mut leave_out: impl FnMut(&Path, OpenError),
    ) -> Option<Self> {
        let (mut logs, mut members, mut builds) = (Vec::new(), Vec::new(), Builds::default());
        let mut bytes_so_far = 0;
        for wave in paths.chunks(logs_at_once()) {
            let survey =
                |path: &PathBuf| open(path).map(|log| (names::fingerprint(log.symbols()), log));
            for (path, opened) in wave
                .iter()
                .zip(wave.par_iter().map(survey).collect::<Vec<_>>())
            {
                let (fingerprint, log) = match opened {
                    Ok(opened) => opened,
                    Err(error) => {
                        leave_out(path, error);
                        continue;
                    }
                };
                builds.add(fingerprint, &log);
                bytes_so_far += log.size();
                let can_reopen = path.is_file() && path.as_os_str() != "-";
                let has_room = logs.len() < MOST_KEPT && bytes_so_far <= MOST_KEPT_BYTES;
                let path = (can_reopen && !has_room && !logs.is_empty()).then(|| path.clone());
                let bytes = log.size();
                logs.push(if path.is_some() {
                    log.without_records()
                } else {
                    log
                });
                members.push(Member { path, bytes });
            }
        }
        let clock = common_clock(&logs)?;
        let (symbols, new_ids) = builds.finish();
        let outline = LogSet::from_parts(logs, new_ids, symbols, clock);
        Some(Self {
            outline,
            members,
            open: Box::new(open),
        })
    }

    /// The common names and clock, and each log's name, threads and warnings.
    ///
    /// These logs may lack their records. [`Self::read`] has them.
    pub fn outline(&self) -> &LogSet {
        &self.outline
    }

    /// Opens the logs in order, a few at a time. `read` gets them, and the index of the first.
    pub fn read<E: From<Error>>(
        &self,
        mut read: impl FnMut(usize, &[Cow<'_, Log>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut start = 0;
        while start < self.members.len() {
            let wave = self.wave_from(start);
            let logs = wave.clone().into_par_iter().map(|index| self.reopen(index));
            let logs = logs.collect::<Result<Vec<_>, _>>()?;
            read(start, &logs)?;
            for (outline, log) in self.outline.logs()[wave.clone()].iter().zip(&logs) {
                if let Cow::Owned(log) = log {
                    outline.take_warnings_of(log);
                }
            }
            start = wave.end;
        }
        Ok(())
    }

    fn wave_from(&self, start: usize) -> Range<usize> {
        let mut bytes = 0;
        let members = self.members[start..].iter().take(MOST_IN_WAVE).enumerate();
        let fitting = members.take_while(|(index, member)| {
            bytes += member.bytes;
            bytes <= WAVE_BYTES || *index < logs_at_once()
        });
        start..start + fitting.count()
    }

    fn reopen(&self, index: usize) -> Result<Cow<'_, Log>, Error> {
        let (member, outline) = (&self.members[index], &self.outline.logs()[index]);
        let Some(path) = &member.path else {
            return Ok(Cow::Borrowed(outline));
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
        Ok(Cow::Owned(log))
    }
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

/// What an analysis can read that needs no more than one log's calls at a time.
pub trait CallSource: Sync {
    /// The common names and clock, and each log's name and threads.
    fn outline(&self) -> &LogSet;

    /// Visits all calls on all cores, in any order, and gathers the results in a few states.
    ///
    /// `begin` makes a state the visitor of a share of the log with that index, and `end` takes it back.
    fn gather<S, V>(
        &self,
        new_state: impl Fn() -> S + Sync,
        begin: impl Fn(usize, S) -> V + Sync,
        end: impl Fn(V) -> S + Sync,
    ) -> Result<Vec<S>, Error>
    where
        S: Send,
        V: for<'a> CallVisitor<'a> + Send;
}

impl CallSource for LogSet {
    fn outline(&self) -> &LogSet {
        self
    }

    fn gather<S, V>(
        &self,
        new_state: impl Fn() -> S + Sync,
        begin: impl Fn(usize, S) -> V + Sync,
        end: impl Fn(V) -> S + Sync,
    ) -> Result<Vec<S>, Error>
    where
        S: Send,
        V: for<'a> CallVisitor<'a> + Send,
    {
        let visitors = self.fold_calls(|log| begin(log, new_state()))?;
        Ok(visitors.into_iter().map(end).collect())
    }
}

impl CallSource for Archive<'_> {
    fn outline(&self) -> &LogSet {
        &self.outline
    }

    fn gather<S, V>(
        &self,
        new_state: impl Fn() -> S + Sync,
        begin: impl Fn(usize, S) -> V + Sync,
        end: impl Fn(V) -> S + Sync,
    ) -> Result<Vec<S>, Error>
    where
        S: Send,
        V: for<'a> CallVisitor<'a> + Send,
    {
        if self.members.iter().all(|member| member.path.is_none()) {
            return self.outline.gather(new_state, begin, end);
        }
        let states = Mutex::new(Vec::new());
        let idle = || states.lock().unwrap_or_else(PoisonError::into_inner);
        let visit = |index: usize, log: &Log| {
            let new_visitor = || {
                let state = idle().pop();
                self.outline
                    .translator(index, begin(index, state.unwrap_or_else(&new_state)))
            };
            let visitors = if log.size() >= LARGE_BYTES {
                log.fold_calls(new_visitor)?
            } else {
                let mut visitor = new_visitor();
                log.call_parts(usize::MAX >> 1)
                    .try_for_each(|part| part?.visit(&mut visitor))?;
                vec![visitor]
            };
            let ended = Vec::from_iter(
                visitors
                    .into_iter()
                    .map(|translator| end(translator.visitor)),
            );
            idle().extend(ended);
            Ok::<(), Error>(())
        };
        self.read(|first, logs| {
            let logs = (first..).zip(logs);
            let (large, small): (Vec<_>, Vec<_>) =
                logs.partition(|(_, log)| log.size() >= LARGE_BYTES);
            large
                .into_iter()
                .try_for_each(|(index, log)| visit(index, log))?;
            small
                .into_par_iter()
                .try_for_each(|(index, log)| visit(index, log))
        })?;
        Ok(std::mem::take(&mut idle()))
    }
}
