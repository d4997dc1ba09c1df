//! An open log. Flags are those of the commands, and answers are their JSON.

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use fdr_cli::embed;
use fdr_export::tables::Selection;
use fdr_indexer::overlap::{self, Coverage, Partition};
use fdr_indexer::{EventOrder, Watch};
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::pool;
use crate::stream::Table;

/// Pid, tid, name, bytes and overwritten events.
type ThreadFacts<'a> = (u32, u32, Option<&'a str>, usize, u64);

#[pyclass(frozen, module = "fdr_trace._native")]
pub struct Log(pub Arc<fdr_indexer::Log>);

/// A change to the log's file voids whatever `work` ends in, even a panic.
fn checked<T>(watch: &Watch, work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    watch.check()?;
    let result = catch_unwind(AssertUnwindSafe(work));
    watch.check()?;
    result.unwrap_or_else(|panic| resume_unwind(panic))
}

/// What each file keeps of the records that others have too. A bad file is left for its reader to report.
#[pyfunction]
pub fn shares(py: Python<'_>, paths: Vec<PathBuf>) -> PyResult<Vec<Partition>> {
    fdr_indexer::catch_bus_errors();
    let extent = |path: &PathBuf| {
        let log = fdr_indexer::Log::open(path).ok()?;
        checked(&log.watch(), || Ok(Coverage::of(&log))).ok()
    };
    pool::run(py, || {
        let extents = paths
            .par_iter()
            .map(|path| extent(path).unwrap_or_default());
        Ok(overlap::partition(&extents.collect::<Vec<_>>()))
    })
}

impl Log {
    fn read<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> anyhow::Result<T> + Send,
    ) -> PyResult<T> {
        pool::run(py, || checked(&self.0.watch(), work))
    }
}

#[pymethods]
impl Log {
    #[staticmethod]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        tick_rate: Option<u64>,
        flags: Vec<OsString>,
    ) -> PyResult<Self> {
        fdr_indexer::catch_bus_errors();
        pool::run(py, || {
            let mut log = fdr_indexer::Log::open(path)?;
            if let Some(rate) = tick_rate {
                log.set_tick_rate(rate);
            }
            checked(&log.watch(), || Ok(Self(embed::named(log, &flags)?.into())))
        })
    }

    fn part(&self, py: Python<'_>, flags: Vec<OsString>) -> PyResult<Self> {
        self.read(py, || Ok(Self(embed::part(&self.0, &flags)?.into())))
    }

    fn keep_share(&self, py: Python<'_>, share: Partition, only_calls: bool) -> PyResult<Self> {
        self.read(py, || {
            let whole = fdr_indexer::Log::clone(&self.0);
            Ok(Self(whole.keep_partition(&share, only_calls)?.into()))
        })
    }

    fn account(&self, py: Python<'_>, flags: Vec<OsString>) -> PyResult<String> {
        self.read(py, || embed::account(&self.0, &flags))
    }

    fn explain(
        &self,
        py: Python<'_>,
        function: Option<&str>,
        flags: Vec<OsString>,
    ) -> PyResult<String> {
        self.read(py, || embed::explain(&self.0, function, &flags))
    }

    fn warnings(&self) -> PyResult<String> {
        embed::warnings(&self.0).map_err(crate::errors::raise)
    }

    fn threads(&self) -> Vec<ThreadFacts<'_>> {
        let threads = self.0.threads().iter();
        threads
            .map(|it| {
                (
                    it.pid(),
                    it.tid(),
                    it.name(),
                    it.size(),
                    it.overwritten_events(),
                )
            })
            .collect()
    }

    #[pyo3(signature = (name, on_end, *, columns, functions, threads, binaries, by_thread, log_number))]
    #[allow(clippy::too_many_arguments, reason = "Python passes them by name")]
    fn table(
        &self,
        py: Python<'_>,
        name: &str,
        on_end: Py<PyAny>,
        columns: Option<Vec<String>>,
        functions: Option<Vec<String>>,
        threads: Option<Vec<u32>>,
        binaries: Vec<OsString>,
        by_thread: bool,
        log_number: u32,
    ) -> PyResult<Table> {
        let mut selection = Selection::default();
        (selection.threads, selection.log_number) = (threads, log_number);
        if by_thread {
            selection.order = EventOrder::Thread;
        }
        (selection.functions, selection.lookup.binaries) = pool::run(py, || {
            let find = |query: &String| {
                self.0
                    .symbols()
                    .find(query)
                    .with_context(|| self.0.name().to_owned())
            };
            let ids =
                functions.map(|queries| queries.iter().map(find).collect::<anyhow::Result<_>>());
            // A YAML map has no code.
            let binaries = binaries.into_iter().map(PathBuf::from);
            let binaries = binaries.filter(|path| fdr_symbols::CodeFile::open(path).is_ok());
            Ok((ids.transpose()?, binaries.collect()))
        })?;
        Table::new(Arc::clone(&self.0), name, columns, selection, on_end)
    }
}
