//! The flags that say which log to read, how to name its functions and which part to keep.

mod archive;
pub mod changes;
mod contents;
mod cut;
mod demangle;
mod stacks;
mod subject;
mod target;

use std::io::{self, IsTerminal};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use fdr_indexer::overlap::{self, Coverage};
use fdr_indexer::{Log, LogSet};
use fdr_symbols::{CodeFile, InstrumentationMap, Symbols};

pub use contents::{empty_note, has_calls, has_only_side_records, other_commands};
pub use demangle::DemangleFlags;
pub use stacks::{DebugFlags, tell_missing_binaries};
pub use subject::{Of, SubjectFlags};
pub use target::TargetFlags;

use crate::diagnostics::Diagnostics;
use crate::progress;
use cut::CutFlags;

/// Whether a path stands for standard input or output.
pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The flag `--tick-rate`, which every command that opens a log takes.
#[derive(Args)]
struct ClockFlags {
    /// Ticks per second, in place of the log's own rate
    #[arg(long, value_name = "HZ", display_order = 90)]
    tick_rate: Option<NonZeroU64>,
}

impl ClockFlags {
    /// Opens a log that stays open to the command's end.
    fn open(&self, path: &Path) -> Result<Log> {
        self.open_briefly(path).inspect(changes::watch)
    }

    fn open_briefly(&self, path: &Path) -> Result<Log> {
        let mut log = if !is_dash(path) {
            Log::open(path)?
        } else if io::stdin().is_terminal() {
            bail!("standard input is a terminal; pipe a log into it, or name a file");
        } else {
            Log::from_reader("standard input", io::stdin().lock())?
        };
        if let Some(rate) = self.tick_rate {
            log.set_tick_rate(rate.get());
        }
        progress::watch(log.progress());
        Ok(log)
    }
}

/// One log, for the commands that show a file as it is.
#[derive(Args)]
pub struct LogFlags {
    /// An FDR, basic-mode or YAML log, plain, gzip or zstd; - is standard input
    #[arg(value_name = "LOG")]
    path: PathBuf,

    #[command(flatten)]
    clock: ClockFlags,
}

impl LogFlags {
    /// The file that [`Self::open`] reads.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the whole log.
    pub fn open(&self) -> Result<Log> {
        self.clock.open(&self.path)
    }
}

/// What a command reads of a log.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Reads {
    #[default]
    Calls,
    /// Calls, and the samples and phases of their time, on whichever thread.
    CallsInContext,
    /// Calls, or else samples.
    CallsOrSamples,
    /// Samples or phases. The command itself says so if there are none.
    SideRecords,
}

/// How a command wants its functions' names.
#[derive(Clone, Copy, Default)]
pub struct Naming<'a> {
    /// Reads the map's DWARF too, which takes longer.
    pub locations: bool,
    /// Leaves names mangled.
    pub mangled: bool,
    /// For anything but calls alone, `-m` needs no sleds.
    pub reads: Reads,
    /// A map for each of the first logs, in place of `-m`.
    pub own_maps: &'a [Option<&'a Path>],
    /// The logs are compared and not added up, so each keeps what it has in common with another.
    pub compares: bool,
}

/// The flags of every command that reads calls: the clock, the names and the part to keep.
#[derive(Args)]
pub struct CallsFlags {
    /// Take function names from this instrumented binary or YAML map
    #[arg(short, long, value_name = "FILE", aliases = ["instr_map", "instr-map"])]
    map: Option<PathBuf>,

    #[command(flatten)]
    clock: ClockFlags,

    #[command(flatten)]
    cut: CutFlags,
}

impl CallsFlags {
    /// Whether `--min-duration` hides calls.
    pub fn drops_short_calls(&self) -> bool {
        self.cut.drops_short_calls()
    }

    /// Whether the flags may leave out samples.
    pub fn narrows_samples(&self) -> bool {
        self.cut.narrows_samples()
    }

    /// The flags that narrow the log, as they would be typed.
    pub fn cut_flags(&self) -> Vec<String> {
        self.cut.as_typed()
    }

    /// The files that [`Self::open`] reads, which no output may replace.
    pub fn inputs<'a>(&'a self, logs: &'a [PathBuf]) -> impl Iterator<Item = &'a Path> {
        logs.iter().chain(&self.map).map(PathBuf::as_path)
    }

    /// Opens, names and cuts the logs. Pass them to [`Diagnostics::warn_of`] after reading them.
    pub fn open(
        &self,
        paths: &[PathBuf],
        naming: Naming<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<LogSet> {
        let logs = paths.iter().map(|path| self.clock.open(path));
        self.prepare(logs.collect::<Result<_>>()?, naming, diagnostics)
    }

    /// [`Self::open`], but a log that cannot be opened is only a warning, as long as another can.
    pub fn open_readable(
        &self,
        paths: &[PathBuf],
        naming: Naming<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<LogSet> {
        let mut logs = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            match self.clock.open(path) {
                Ok(log) => logs.push(log),
                Err(error) if logs.is_empty() && index + 1 == paths.len() => return Err(error),
                Err(error) => archive::leave_out(path, &error.to_string(), diagnostics),
            }
        }
        self.prepare(logs, naming, diagnostics)
    }

    /// The chosen part of a log that is open and named.
    pub fn narrow(&self, log: &Log, reads: Reads, diagnostics: &mut Diagnostics) -> Result<LogSet> {
        let mut logs = self.cut.apply(vec![log.clone()], reads, diagnostics)?;
        Ok(logs.remove(0).into())
    }

    /// The names from `-m`. A binary needs no sleds if it `serves_otherwise`: for stacks, or for stripped functions.
    fn common_map(
        &self,
        locations: bool,
        serves_otherwise: impl FnOnce() -> bool,
    ) -> Result<Option<(InstrumentationMap, Symbols)>> {
        match self
            .map
            .as_deref()
            .map(|path| (path, load_map(path, locations)))
        {
            Some((path, Err(_))) if CodeFile::open(path).is_ok() && serves_otherwise() => Ok(None),
            loaded => loaded.map(|(_, map)| map).transpose(),
        }
    }

    /// Names the functions that were stripped when they were recorded, and says whether `-m` fits the log.
    fn name_stripped(&self, log: &mut Log) -> bool {
        let file = self.map.as_ref().and_then(|path| CodeFile::open(path).ok());
        file.is_some_and(|file| log.symbols_mut().name_stripped(&file))
    }

    /// Names and cuts logs that are open.
    pub fn prepare(
        &self,
        mut logs: Vec<Log>,
        naming: Naming<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<LogSet> {
        let load = |path: &Path| load_map(path, naming.locations);
        let has_stacks =
            naming.reads != Reads::Calls && logs.iter().any(|log| log.modules().len() > 0);
        let mut has_named = false;
        for log in &mut logs {
            has_named |= self.name_stripped(log);
        }
        let common = self.common_map(naming.locations, || has_stacks || has_named)?;
        for (index, log) in logs.iter_mut().enumerate() {
            let own = naming
                .own_maps
                .get(index)
                .copied()
                .flatten()
                .map(load)
                .transpose()?;
            if let Some((map, symbols)) = own.as_ref().or(common.as_ref()) {
                log.use_map(map, symbols.clone());
            }
            log.symbols_mut().set_demangle(!naming.mangled);
        }
        let mut logs = self.cut.apply(logs, naming.reads, diagnostics)?;
        if logs.len() > 1 && !naming.compares {
            let shares = overlap::partition(&Vec::from_iter(logs.iter().map(Coverage::of)));
            let only_calls = naming.reads == Reads::CallsInContext;
            let kept =
                (logs.into_iter().zip(shares)).map(|(log, it)| log.keep_partition(&it, only_calls));
            logs = kept.collect::<Result<_, _>>()?;
        }
        let mut logs = logs.into_iter();
        Ok(LogSet::new(logs.next().context("name a log")?, logs))
    }
}

fn load_map(path: &Path, locations: bool) -> Result<(InstrumentationMap, Symbols)> {
    let map = InstrumentationMap::load(path).with_context(|| path.display().to_string())?;
    let symbols = if locations {
        map.symbols_with_locations()
    } else {
        map.symbols()
    };
    Ok((map, symbols))
}

/// The id of the function that the user means by `query`.
fn find_function(symbols: &Symbols, log_name: &str, query: &str) -> Result<u32> {
    symbols.find(query).with_context(|| log_name.to_owned())
}

/// [`find_function`] for the function that a command is about.
pub fn find_target(logs: &LogSet, query: &str) -> Result<u32> {
    let log_name = logs.logs()[0].name();
    match find_function(logs.symbols(), log_name, query) {
        Err(_) if has_only_side_records(logs) => {
            bail!("{log_name}: no call of `{query}` was traced")
        }
        found => found,
    }
}
