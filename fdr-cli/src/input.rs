//! The flags that say which log to read, how to name its functions and which part to keep.

use std::io::{self, IsTerminal};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use clap::error::ErrorKind;
use fdr_indexer::{Filter, Log, Thread};
use fdr_symbols::InstrumentationMap;

use crate::diagnostics::Diagnostics;

/// Whether a path stands for standard input or output.
pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A log, and its tick rate.
#[derive(Args)]
pub struct LogFlags {
    /// An FDR, basic-mode or YAML log, plain, gzip or zstd; - is standard input
    #[arg(value_name = "LOG")]
    path: PathBuf,

    /// Ticks per second, in place of the log's own rate
    #[arg(long, value_name = "HZ", display_order = 90)]
    tick_rate: Option<NonZeroU64>,
}

impl LogFlags {
    /// The file that [`Self::open`] reads.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the whole log.
    pub fn open(&self) -> Result<Log> {
        let mut log = if !is_dash(&self.path) {
            Log::open(&self.path)?
        } else if io::stdin().is_terminal() {
            bail!("standard input is a terminal; pipe a log into it, or name a file");
        } else {
            Log::from_reader("standard input", io::stdin().lock())?
        };
        if let Some(rate) = self.tick_rate {
            log.set_tick_rate(rate.get());
        }
        Ok(log)
    }
}

/// The flag `-m`.
#[derive(Args)]
pub struct MapFlags {
    /// Take function names from this instrumented binary or YAML map
    #[arg(short, long, value_name = "FILE", aliases = ["instr_map", "instr-map"])]
    map: Option<PathBuf>,
}

impl MapFlags {
    /// The file that [`Self::apply`] reads.
    pub fn path(&self) -> Option<&Path> {
        self.map.as_deref()
    }

    /// Gives `log` the map's names.
    pub fn apply(&self, log: &mut Log) -> Result<()> {
        if let Some(path) = &self.map {
            let map = InstrumentationMap::load(path).with_context(|| path.display().to_string())?;
            log.use_map(&map, map.symbols());
        }
        Ok(())
    }
}

/// The flags that narrow a log.
#[derive(Args)]
#[command(next_help_heading = "Part of the log")]
pub struct CutFlags {
    /// Keep only this thread; repeat it, or give a list, for several
    #[arg(long = "thread", value_name = "TID", value_delimiter = ',')]
    threads: Vec<u32>,

    /// Begin this long after the log's start, as in 120ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,

    /// End this long after the log's start
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,
}

impl CutFlags {
    /// The chosen part of `log`, with a note if it holds no calls.
    pub fn apply(&self, log: Log, diagnostics: &mut Diagnostics) -> Result<Log> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from > to) {
            let message = "--from is later than --to; both count from the log's start\n";
            bail!(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        }
        self.check_threads(&log)?;
        let mut filter = Filter::default();
        (filter.threads, filter.from, filter.to) = (self.threads.clone(), self.from, self.to);
        let log = log.cut(&filter)?;
        if filter == Filter::default() {
            note_if_no_calls(&log, diagnostics);
        } else if !has_calls(&log) {
            let message = "no calls lie within --thread, --from and --to; \
                           `fdr index` shows each thread's time span";
            diagnostics.note(log.name(), message);
        }
        Ok(log)
    }

    fn check_threads(&self, log: &Log) -> Result<()> {
        const LISTED: usize = 10;
        let mut known: Vec<u32> = log.threads().iter().map(Thread::tid).collect();
        known.sort_unstable();
        known.dedup();
        let Some(missing) = self
            .threads
            .iter()
            .find(|tid| known.binary_search(tid).is_err())
        else {
            return Ok(());
        };
        let listed: Vec<String> = known.iter().take(LISTED).map(u32::to_string).collect();
        let listed = match known.len() {
            0 => "none".to_owned(),
            1..=LISTED => listed.join(", "),
            _ => format!("{} and more, which `fdr index` lists", listed.join(", ")),
        };
        bail!(
            "{}: there is no thread {missing}; the log has {listed}",
            log.name()
        )
    }
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .map_err(|_| "give a number and a unit, as in 120ms; the units are ns, us, ms, s, m and h")
}

fn has_calls(log: &Log) -> bool {
    log.threads()
        .iter()
        .any(|thread| thread.calls().next().is_some())
}

/// Says so if a whole log holds no calls, with the likely reason.
pub fn note_if_no_calls(log: &Log, diagnostics: &mut Diagnostics) {
    if has_calls(log) {
        return;
    }
    let message = match log.snapshot() {
        Some(_) => "the log holds no calls",
        None => {
            "the log holds no calls; LLVM's runtime drops those under its threshold of 5 us, unless \
             XRAY_FDR_OPTIONS or XRAY_BASIC_OPTIONS has func_duration_threshold_us=0"
        }
    };
    diagnostics.note(log.name(), message);
}
