//! Opens a few logs, all of which stay open.

use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use fdr_analysis::frames::Lookup;
use fdr_indexer::overlap::{self, Coverage};
use fdr_indexer::{Log, LogSet, Warning, WarningKind};
use fdr_symbols::CodeFile;

use super::cut::Cut;
use super::map_file::MapFile;
use super::options::{OpenOptions, Reads};
use crate::{Diagnostics, Result, Usage};

/// Whether a path stands for standard input or output.
pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Learns of the logs as they are opened. `()` ignores them.
pub trait Observer: Sync {
    /// May refuse to read a log from standard input.
    fn check_stdin(&self) -> io::Result<()> {
        Ok(())
    }

    /// `log` was opened, perhaps for a short time and not for the first.
    fn opened(&self, _log: &Log) {}

    /// The result will depend on `log`.
    fn kept(&self, _log: &Log) {}
}

impl Observer for () {}

/// How logs are read: the names, the clock and the part to keep.
#[derive(Clone, Default)]
pub struct Input {
    /// An instrumented binary or a YAML map, for the functions' names.
    pub map: Option<PathBuf>,
    /// Ticks per second, in place of each log's own rate.
    pub tick_rate: Option<NonZeroU64>,
    /// The part to keep.
    pub cut: Cut,
}

impl Input {
    /// The files that [`Self::open`] reads, which no output may replace.
    pub fn files<'a>(&'a self, logs: &'a [PathBuf]) -> impl Iterator<Item = &'a Path> {
        logs.iter().chain(&self.map).map(PathBuf::as_path)
    }

    /// Where the DWARF for stacks comes from: the map if it is a binary, and `debug_folders`.
    pub fn lookup(&self, debug_folders: &[PathBuf]) -> Lookup {
        let mut lookup = Lookup::default();
        let binary = self.map.clone().filter(|path| CodeFile::open(path).is_ok());
        lookup.binaries.extend(binary);
        lookup.debug_folders = debug_folders.to_vec();
        lookup
    }

    /// Opens one log, and neither names nor cuts it. `-` is standard input.
    pub fn open_whole(&self, path: &Path, observer: &dyn Observer) -> Result<Log> {
        self.open_briefly(path, observer)
            .inspect(|log| observer.kept(log))
    }

    pub(super) fn open_briefly(&self, path: &Path, observer: &dyn Observer) -> Result<Log> {
        let mut log = if is_dash(path) {
            observer.check_stdin()?;
            Log::from_reader("standard input", io::stdin().lock())?
        } else {
            Log::open(path)?
        };
        if let Some(rate) = self.tick_rate {
            log.set_tick_rate(rate.get());
        }
        observer.opened(&log);
        Ok(log)
    }

    /// Opens, names and cuts the logs. Pass them to [`Diagnostics::warn_of`] after reading them.
    pub fn open(
        &self,
        paths: &[PathBuf],
        options: OpenOptions<'_>,
        observer: &dyn Observer,
        diagnostics: &mut Diagnostics,
    ) -> Result<LogSet> {
        let logs = paths.iter().map(|path| self.open_whole(path, observer));
        self.prepare(logs.collect::<Result<_>>()?, options, diagnostics)
    }

    /// [`Self::open`], but a log that cannot be opened is only a warning, as long as another can.
    pub fn open_readable(
        &self,
        paths: &[PathBuf],
        options: OpenOptions<'_>,
        observer: &dyn Observer,
        diagnostics: &mut Diagnostics,
    ) -> Result<LogSet> {
        let mut logs = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            match self.open_whole(path, observer) {
                Ok(log) => logs.push(log),
                Err(error) if logs.is_empty() && index + 1 == paths.len() => return Err(error),
                Err(error) => leave_out(path, &error.to_string(), diagnostics),
            }
        }
        self.prepare(logs, options, diagnostics)
    }

    /// Names and cuts logs that are open.
    pub fn prepare(
        &self,
        mut logs: Vec<Log>,
        options: OpenOptions<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<LogSet> {
        let map_file = |path| MapFile::new(path, options);
        let has_stacks =
            options.reads != Reads::Calls && logs.iter().any(|log| log.modules().len() > 0);
        let mut has_named = false;
        let common = map_file(self.map.as_deref());
        for log in &mut logs {
            has_named |= common.name_stripped(log);
        }
        let common = common.load(|| has_stacks || has_named)?;
        for (index, log) in logs.iter_mut().enumerate() {
            let own = options.own_maps.get(index).copied().flatten().map(|path| {
                let own = map_file(Some(path));
                let has_named = own.name_stripped(log);
                own.load(|| has_named)
            });
            let own = own.transpose()?;
            if let Some((map, symbols)) = own.as_ref().unwrap_or(&common) {
                log.use_map(map, symbols.clone());
            }
            log.symbols_mut().set_demangle(!options.mangled);
        }
        let mut logs = self.cut.apply_to_all(logs, options.reads, diagnostics)?;
        if logs.len() > 1 && !options.compares {
            let partitions = overlap::partition(&Vec::from_iter(logs.iter().map(Coverage::of)));
            let only_calls = options.reads == Reads::CallsInContext;
            let kept = (logs.into_iter().zip(partitions))
                .map(|(log, it)| log.keep_partition(&it, only_calls));
            logs = kept.collect::<Result<_, _>>()?;
        }
        let mut logs = logs.into_iter();
        Ok(LogSet::new(logs.next().ok_or(Usage::NoLog)?, logs))
    }
}

/// Warns that the result lacks `path`.
pub(super) fn leave_out(path: &Path, error: &str, diagnostics: &mut Diagnostics) {
    let name = path.display().to_string();
    let cause = error.strip_prefix(&format!("{name}: ")).unwrap_or(error);
    let warning = Warning::new(WarningKind::Unreadable, None, format!("left out: {cause}"));
    diagnostics.warn(&name, [warning]);
}
