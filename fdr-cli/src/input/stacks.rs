//! The flags that say what a tree or a profile is made of, and where its lines come from.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use fdr_analysis::tree::Subject;
use fdr_report::input::Stacks;

/// Where the DWARF for stacks comes from, besides `-m`.
#[derive(Args)]
pub struct DebugFlags {
    /// Look for debug files under .build-id in this folder too; repeat it for several
    #[arg(long = "debug-dir", value_name = "FOLDER", value_parser = parse_folder)]
    pub folders: Vec<PathBuf>,
}

fn parse_folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text))
        .filter(|path| path.is_dir())
        .ok_or("there is no such folder")
}

/// `--of`, `--class`, `--no-inline` and `--debug-dir`.
#[derive(Args)]
pub struct SubjectFlags {
    /// What the stacks are made of [default: the first of calls, samples, allocs and waits that the log has]
    #[arg(long, value_enum, value_name = "WHAT")]
    pub of: Option<Of>,

    /// Keep only samples of this class; repeat it for several
    #[arg(long = "class", value_name = "NAME")]
    pub classes: Vec<String>,

    /// Show frames as machine code has them, without the functions inlined there
    #[arg(long)]
    pub no_inline: bool,

    #[command(flatten)]
    debug: DebugFlags,
}

impl SubjectFlags {
    /// What these flags say.
    pub fn stacks(&self) -> Stacks {
        Stacks {
            of: self.of.map(Of::subject),
            classes: self.classes.clone(),
            no_inline: self.no_inline,
            debug_folders: self.debug.folders.clone(),
        }
    }
}

/// The values of `--of`.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Of {
    /// Traced calls, by time
    Calls,
    /// Samples of CPU time, and backtraces
    Samples,
    /// Allocations, by bytes and by number
    Allocs,
    /// Only the samples of CPU time
    Cpu,
    /// Only the stacks that the program asked for
    Backtraces,
    /// Long waits in the C library, by time and by number
    Waits,
    /// Page faults, by number
    Faults,
}

impl Of {
    /// The library's name for it.
    fn subject(self) -> Subject {
        match self {
            Self::Calls => Subject::Calls,
            Self::Samples => Subject::Samples,
            Self::Allocs => Subject::Allocations,
            Self::Cpu => Subject::Cpu,
            Self::Backtraces => Subject::Backtraces,
            Self::Waits => Subject::Waits,
            Self::Faults => Subject::Faults,
        }
    }
}
