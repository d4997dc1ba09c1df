//! The flags that say which log to read, how to name its functions and which part to keep.

mod cut;
mod demangle;
mod stacks;
mod target;

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use fdr_indexer::Log;
use fdr_report::input::Input;

use crate::guard::Guard;
use cut::CutFlags;
pub use demangle::DemangleFlags;
pub use stacks::{DebugFlags, Of, SubjectFlags};
pub use target::TargetFlags;

/// The flag `--tick-rate`, which every command that opens a log takes.
#[derive(Args)]
struct ClockFlags {
    /// Ticks per second, in place of the log's own rate
    #[arg(long, value_name = "HZ", display_order = 90)]
    tick_rate: Option<NonZeroU64>,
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
    pub fn open(&self, guard: &Guard) -> Result<Log> {
        let input = Input {
            tick_rate: self.clock.tick_rate,
            ..Input::default()
        };
        Ok(input.open_whole(&self.path, guard)?)
    }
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
    /// What these flags say.
    pub fn input(&self) -> Input {
        Input {
            map: self.map.clone(),
            tick_rate: self.clock.tick_rate,
            cut: self.cut.cut(),
        }
    }
}
