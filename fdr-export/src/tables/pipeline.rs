//! Runs jobs on all cores, and hands their batches to one reader in the order of the jobs.
//!
//! The workers wait for a reader that may take any time, or use rayon itself, so they are threads
//! of their own.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::{Batch, Field, Rows};
use crate::Error;

/// Each holds a batch or two, so this bounds the memory. One reader cannot keep up with more.
const MAX_WORKERS: usize = 6;

/// Gives about a batch of rows.
pub(crate) type Job<'a> = Box<dyn FnOnce(&mut Rows<'_>) -> Result<(), Error> + Send + 'a>;
pub(crate) type Jobs<'a> = Box<dyn Iterator<Item = Job<'a>> + Send + 'a>;

/// One job's results.
type Results<T> = Receiver<Result<T, Error>>;

pub(crate) fn channel<T>() -> (Producer<T>, Ordered<T>) {
    let workers = rayon::current_num_threads().min(MAX_WORKERS);
    let (sender, receiver) = sync_channel(workers);
    let ordered = Ordered {
        jobs: Some(receiver),
        results: None,
    };
    (Producer { sender, workers }, ordered)
}

pub(crate) struct Producer<T> {
    sender: SyncSender<Results<T>>,
    workers: usize,
}

impl<T: Send> Producer<T> {
    /// Returns when the jobs are done or the reader is gone. The workers `finish` each batch.
    pub(crate) fn run(
        self,
        jobs: Jobs<'_>,
        fields: &'static [Field],
        finish: impl Fn(Batch) -> Result<T, Error> + Sync,
    ) {
        let jobs = Mutex::new(jobs.fuse());
        let work = || {
            loop {
                let (sender, results) = sync_channel(1);
                let Ok(mut jobs) = jobs.lock() else { return };
                if self.sender.send(results).is_err() {
                    return;
                }
                // A panic must not look like the end of the table.
                let has_worked = catch_unwind(AssertUnwindSafe(|| {
                    let Some(job) = jobs.next() else {
                        return Ok(false);
                    };
                    drop(jobs);
                    let mut emit = |batch| sender.send(finish(batch)).is_ok();
                    let mut rows = Rows::new(fields, &mut emit);
                    job(&mut rows)?;
                    rows.flush();
                    Ok(true)
                }));
                match has_worked.unwrap_or_else(|_| Err(io::Error::other("a worker failed").into()))
                {
                    Ok(true) => {}
                    Ok(false) => return,
                    Err(error) => return drop(sender.send(Err(error))),
                }
            }
        };
        std::thread::scope(|scope| {
            (1..self.workers).for_each(|_| drop(scope.spawn(work)));
            work();
        });
    }
}

/// The reader's end.
pub(crate) struct Ordered<T> {
    /// `None` after an error.
    jobs: Option<Receiver<Results<T>>>,
    results: Option<Results<T>>,
}

impl<T> Iterator for Ordered<T> {
    type Item = Result<T, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(result) = self.results.as_ref().and_then(|job| job.recv().ok()) {
                if result.is_err() {
                    (self.jobs, self.results) = (None, None);
                }
                return Some(result);
            }
            self.results = Some(self.jobs.as_ref()?.recv().ok()?);
        }
    }
}

/// `items` in lists of `count`.
pub(super) fn chunks<T>(
    mut items: impl Iterator<Item = T>,
    count: usize,
) -> impl Iterator<Item = Vec<T>> {
    std::iter::from_fn(move || {
        Some(Vec::from_iter(items.by_ref().take(count))).filter(|chunk| !chunk.is_empty())
    })
}

/// A table that is made in one go.
pub(super) fn one_job<'a>(
    job: impl FnOnce(&mut Rows<'_>) -> Result<(), Error> + Send + 'a,
) -> Jobs<'a> {
    Box::new(std::iter::once(Box::new(job) as Job<'a>))
}
