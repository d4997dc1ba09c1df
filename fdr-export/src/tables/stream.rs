//! A table as an iterator of Arrow record batches.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, SchemaRef};
use fdr_indexer::{Log, Watch};
use rayon::ThreadPool;

use super::{Batch, Selection, Table, arrow, run_jobs};
use crate::Error;
use crate::ordered::worker_failed;

/// The batches of one table, in order. No batch is empty, and an error is the last item.
///
/// Background threads make the next few batches, and stop when this is dropped.
pub struct Stream {
    batches: Receiver<Result<Batch, Error>>,
    /// `None` once the log's file has changed.
    watch: Option<Watch>,
    schema: SchemaRef,
    /// For each field of `schema`, its index among the table's.
    columns: Vec<usize>,
}

impl Stream {
    /// Keeps only the columns at these indices, in this order. The others are never converted.
    ///
    /// # Panics
    ///
    /// If an index is out of range, or is given twice.
    pub fn project(mut self, indices: &[usize]) -> Self {
        let is_repeated = |at: usize| indices[..at].contains(&indices[at]);
        assert!(
            !(0..indices.len()).any(is_repeated),
            "a column is given twice"
        );
        let schema = self.schema.project(indices);
        self.schema = schema.expect("each index is that of a column").into();
        self.columns = indices.iter().map(|&index| self.columns[index]).collect();
        self
    }

    fn convert(&self, batch: Batch) -> Result<RecordBatch, Error> {
        let failed = |error: ArrowError| Error::Write(io::Error::other(error));
        let mut all: Vec<_> = batch.columns.into_iter().map(Some).collect();
        let chosen = self.columns.iter().filter_map(|&index| all[index].take());
        let arrays = chosen
            .map(arrow::array)
            .collect::<Result<_, _>>()
            .map_err(failed)?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)
            .map_err(failed)
    }
}

impl Iterator for Stream {
    type Item = Result<RecordBatch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let watch = self.watch.as_ref()?;
        let next = self.batches.recv().ok();
        match watch.check() {
            Ok(()) => Some(next?.and_then(|batch| self.convert(batch))),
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
    Stream {
        batches,
        watch,
        schema: table.schema().into(),
        columns: (0..table.fields().len()).collect(),
    }
}
