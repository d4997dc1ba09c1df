//! A table as an iterator of batches.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use fdr_indexer::{Log, Watch};
use rayon::ThreadPool;

use super::{Batch, Selection, Table, run_jobs};
use crate::Error;
use crate::ordered::worker_failed;

/// The batches of one table, in order. No batch is empty, and an error is the last item.
///
/// Background threads make the next few batches, and stop when this is dropped.
pub struct Stream {
    batches: Receiver<Result<Batch, Error>>,
    /// `None` once the log's file has changed.
    watch: Option<Watch>,
}

impl Iterator for Stream {
    type Item = Result<Batch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let watch = self.watch.as_ref()?;
        let next = self.batches.recv().ok();
        match watch.check() {
            Ok(()) => next,
            Err(change) => {
                self.watch = None;
                Some(Err(change.into()))
            }
        }
    }
}

/// Starts to read `table`. [`Log::warnings`] is complete once the stream has ended.
pub fn stream(log: Arc<Log>, table: Table, selection: Selection) -> Stream {
    start(None, log, table, selection)
}

/// [`stream()`] for a process that cannot use rayon's global pool, such as the child of a `fork`.
pub fn stream_in(
    pool: &'static ThreadPool,
    log: Arc<Log>,
    table: Table,
    selection: Selection,
) -> Stream {
    start(Some(pool), log, table, selection)
}

fn start(
    pool: Option<&'static ThreadPool>,
    log: Arc<Log>,
    table: Table,
    selection: Selection,
) -> Stream {
    let cores = pool.map_or_else(rayon::current_num_threads, ThreadPool::current_num_threads);
    let (sender, batches) = sync_channel(0);
    let watch = Some(log.watch());
    std::thread::spawn(move || {
        // Making the jobs uses rayon, and running them does not.
        let mut jobs = None;
        let (log, selection) = (&*log, &selection);
        let mut next_job = move || {
            jobs.get_or_insert_with(|| table.jobs(log, selection))
                .next()
        };
        let jobs = std::iter::from_fn(move || match pool {
            Some(pool) => pool.install(&mut next_job),
            None => next_job(),
        });
        let send = |batch| {
            let sent = sender.send(Ok(batch));
            sent.map_err(|_| Error::Write(io::ErrorKind::BrokenPipe.into()))
        };
        let run = || run_jobs(Box::new(jobs), table.fields(), cores, |batch| batch, send);
        // A panic must not look like the end of the table.
        if let Err(error) = catch_unwind(AssertUnwindSafe(run)).unwrap_or(Err(worker_failed())) {
            _ = sender.send(Err(error));
        }
    });
    Stream { batches, watch }
}
