//! An open log. It answers queries with the commands' JSON.

use std::io;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use fdr_export::tables::Selection;
use fdr_indexer::overlap::{self, Coverage, Partition};
use fdr_indexer::{EventOrder, LogSet, Watch};
use fdr_report::input::{Input, OpenOptions, Reads, Stacks, find_function};
use fdr_report::{Diagnostics, Result, account, diff, explain, phases, slowest, tree};
use pyo3::prelude::*;
use rayon::prelude::*;
use serde::Serialize;

use crate::arguments::{self, Cut, Limit};
use crate::stream::Table;
use crate::{errors, pool};

/// Pid, tid, name, bytes and overwritten events.
type ThreadFacts<'a> = (u32, u32, Option<&'a str>, usize, u64);

#[pyclass(frozen, module = "fdr_trace._native")]
pub struct Log {
    log: Arc<fdr_indexer::Log>,
    /// The binary or YAML map that has named it.
    map: Option<PathBuf>,
}

/// A change to the log's file voids whatever `work` ends in, even a panic.
fn checked<T>(watch: &Watch, work: impl FnOnce() -> Result<T>) -> Result<T> {
    watch.check()?;
    let result = catch_unwind(AssertUnwindSafe(work));
    watch.check()?;
    result.unwrap_or_else(|panic| resume_unwind(panic))
}

/// What each file keeps of the records that others have too. A bad file is left for its reader to report.
#[pyfunction]
pub fn shares(py: Python<'_>, paths: Vec<PathBuf>) -> PyResult<Vec<Partition>> {
    fdr_indexer::catch_bus_errors();
    let coverage = |path: &PathBuf| {
        let log = fdr_indexer::Log::open(path).ok()?;
        checked(&log.watch(), || Ok(Coverage::of(&log))).ok()
    };
    pool::run(py, || {
        let coverages = paths
            .par_iter()
            .map(|path| coverage(path).unwrap_or_default());
        Ok(overlap::partition(&coverages.collect::<Vec<_>>()))
    })
}

impl Log {
    fn read<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        pool::run(py, || checked(&self.log.watch(), work))
    }

    /// Gives `query` this log, and a place for its warnings.
    fn ask(
        &self,
        py: Python<'_>,
        query: impl FnOnce(LogSet, &mut Diagnostics) -> Result<String> + Send,
    ) -> PyResult<String> {
        self.read(py, || {
            query(self.copy().into(), &mut Diagnostics::default())
        })
    }

    fn copy(&self) -> fdr_indexer::Log {
        fdr_indexer::Log::clone(&self.log)
    }

    fn with_log(&self, log: fdr_indexer::Log) -> Self {
        Self {
            log: log.into(),
            map: self.map.clone(),
        }
    }

    fn input(&self) -> Input {
        Input {
            map: self.map.clone(),
            ..Input::default()
        }
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value).map_err(io::Error::from)?)
}

#[pymethods]
#[allow(clippy::too_many_arguments, reason = "Python passes them by name")]
impl Log {
    #[staticmethod]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        tick_rate: Option<u64>,
        map: Option<PathBuf>,
    ) -> PyResult<Self> {
        fdr_indexer::catch_bus_errors();
        pool::run(py, || {
            let mut log = fdr_indexer::Log::open(path)?;
            if let Some(rate) = tick_rate {
                log.set_tick_rate(rate);
            }
            let input = Input {
                map,
                ..Input::default()
            };
            let options = OpenOptions {
                locations: true,
                ..Reads::SideRecords.into()
            };
            let logs = checked(&log.watch(), || {
                input.prepare(vec![log], options, &mut Diagnostics::default())
            })?;
            Ok(Self {
                log: logs.logs()[0].clone().into(),
                map: input.map,
            })
        })
    }

    fn part(&self, py: Python<'_>, cut: &Cut) -> PyResult<Self> {
        let part = self.read(py, || {
            cut.0
                .apply(self.copy(), Reads::SideRecords, &mut Diagnostics::default())
        })?;
        Ok(self.with_log(part))
    }

    fn keep_share(&self, py: Python<'_>, share: Partition) -> PyResult<Self> {
        self.read(py, || {
            Ok(self.with_log(self.copy().keep_partition(&share, false)?))
        })
    }

    #[pyo3(signature = (*, per_thread, self_time, recursive_only, include_unwound))]
    fn account(
        &self,
        py: Python<'_>,
        per_thread: bool,
        self_time: bool,
        recursive_only: bool,
        include_unwound: bool,
    ) -> PyResult<String> {
        let query = account::Query {
            per_thread,
            self_time,
            recursive_only,
            include_unwound,
            ..Default::default()
        };
        self.ask(py, |logs, diagnostics| {
            let archive = logs.into();
            let report = query.run(&archive, diagnostics)?;
            json(&diagnostics.appended_to(&report))
        })
    }

    /// It applies `cut` itself, since it needs the samples and phases around that part.
    #[pyo3(signature = (function, cut, *, above, call, arg, at, top, polls))]
    fn explain(
        &self,
        py: Python<'_>,
        function: Option<String>,
        cut: &Cut,
        above: Option<Limit>,
        call: Option<NonZeroUsize>,
        arg: Option<u64>,
        at: Option<u64>,
        top: Option<usize>,
        polls: bool,
    ) -> PyResult<String> {
        let choice = arguments::choice(above, call, arg, at)?;
        let query = explain::Query {
            function,
            choice,
            polls,
            top,
            ..Default::default()
        };
        let input = Input {
            cut: cut.0.clone(),
            ..self.input()
        };
        self.read(py, || {
            let diagnostics = &mut Diagnostics::default();
            let logs = input.cut.apply(self.copy(), explain::READS, diagnostics)?;
            let answer = query.run(&logs.into(), &input, diagnostics)?;
            json(&diagnostics.appended_to(&answer))
        })
    }

    #[pyo3(signature = (function, *, top, polls))]
    fn slowest(
        &self,
        py: Python<'_>,
        function: Option<String>,
        top: usize,
        polls: bool,
    ) -> PyResult<String> {
        let query = slowest::Query {
            function,
            top,
            polls,
        };
        self.ask(py, |logs, diagnostics| {
            let report = query.run(&logs.into(), diagnostics)?;
            json(&diagnostics.appended_to(&report))
        })
    }

    #[pyo3(signature = (after, *, min_change, fail_above, relative))]
    fn diff(
        &self,
        py: Python<'_>,
        after: &Self,
        min_change: f64,
        fail_above: Option<f64>,
        relative: bool,
    ) -> PyResult<String> {
        let query = diff::Query {
            min_change,
            fail_above,
            relative,
        };
        self.read(py, || {
            checked(&after.log.watch(), || {
                let diagnostics = &mut Diagnostics::default();
                let logs = LogSet::new(self.copy(), [after.copy()]);
                let report = query.run(&logs, diagnostics)?;
                report.check_compared()?;
                json(&diagnostics.appended_to(&report))
            })
        })
    }

    #[pyo3(signature = (of, *, bottom_up, root, classes, lines, no_inline, keep_allocator, max_depth))]
    fn tree(
        &self,
        py: Python<'_>,
        of: Option<&str>,
        bottom_up: bool,
        root: Option<String>,
        classes: Vec<String>,
        lines: bool,
        no_inline: bool,
        keep_allocator: bool,
        max_depth: NonZeroUsize,
    ) -> PyResult<String> {
        let stacks = Stacks {
            of: of.map(arguments::subject).transpose()?,
            classes,
            no_inline,
            ..Stacks::default()
        };
        let query = tree::Query {
            stacks,
            bottom_up,
            lines,
            root,
            keep_allocator,
            max_depth,
        };
        self.ask(py, |logs, diagnostics| {
            let mut json = Vec::new();
            let report = query.run(&logs, &self.input(), diagnostics)?;
            report.write_json(diagnostics, &mut json)?;
            Ok(String::from_utf8(json).map_err(io::Error::other)?)
        })
    }

    fn phase_summary(&self, py: Python<'_>, top: Option<usize>) -> PyResult<String> {
        self.ask(py, |logs, diagnostics| {
            let found = phases::find(&logs, diagnostics);
            let report = phases::Report::new(&logs.logs()[0], &found, top.unwrap_or(usize::MAX));
            json(&diagnostics.appended_to(&report))
        })
    }

    /// What has been found in the log so far, as every answer lists it.
    fn warnings(&self) -> PyResult<String> {
        let mut diagnostics = Diagnostics::default();
        diagnostics.warn(self.log.name(), self.log.warnings());
        json(&diagnostics).map_err(errors::raise)
    }

    fn threads(&self) -> Vec<ThreadFacts<'_>> {
        let threads = self.log.threads().iter();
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

    #[pyo3(signature = (name, on_end, *, columns, functions, threads, by_thread, log_number))]
    fn table(
        &self,
        py: Python<'_>,
        name: &str,
        on_end: Py<PyAny>,
        columns: Option<Vec<String>>,
        functions: Option<Vec<String>>,
        threads: Option<Vec<u32>>,
        by_thread: bool,
        log_number: u32,
    ) -> PyResult<Table> {
        let mut selection = Selection::default();
        (selection.threads, selection.log_number) = (threads, log_number);
        if by_thread {
            selection.order = EventOrder::Thread;
        }
        (selection.functions, selection.lookup) = pool::run(py, || {
            let find = |query: &String| find_function(self.log.symbols(), self.log.name(), query);
            let ids = functions.map(|queries| queries.iter().map(find).collect::<Result<_>>());
            Ok((ids.transpose()?, self.input().lookup(&[])))
        })?;
        Table::new(Arc::clone(&self.log), name, columns, selection, on_end)
    }
}
