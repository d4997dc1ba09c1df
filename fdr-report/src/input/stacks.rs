//! The flags and the remarks that concern the addresses in stacks.

use std::path::PathBuf;

use clap::Args;
use fdr_analysis::frames::{Lookup, Missing, MissingBinary};
use fdr_indexer::{Warning, WarningKind};
use fdr_symbols::CodeFile;

use super::CallsFlags;
use crate::diagnostics::Diagnostics;

/// Where the DWARF for stacks comes from, besides `-m`.
#[derive(Args)]
pub struct DebugFlags {
    /// Look for debug files under .build-id in this folder too; repeat it for several
    #[arg(long = "debug-dir", value_name = "FOLDER", value_parser = parse_folder)]
    folders: Vec<PathBuf>,
}

fn parse_folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text))
        .filter(|path| path.is_dir())
        .ok_or("there is no such folder")
}

impl DebugFlags {
    /// These folders, and `-m` if it is a binary.
    pub fn lookup(&self, calls: &CallsFlags) -> Lookup {
        let mut lookup = Lookup::default();
        lookup.binaries.extend(
            calls
                .map
                .clone()
                .filter(|path| CodeFile::open(path).is_ok()),
        );
        lookup.debug_folders.clone_from(&self.folders);
        lookup
    }
}

/// Tells which modules have nothing but the log's names.
pub fn tell_missing_binaries(
    missing: &[MissingBinary],
    log_name: &str,
    diagnostics: &mut Diagnostics,
) {
    const EFFECT: &str = "so there are no lines or inlined frames; pass the recorded binary with -m, or use --debug-dir";
    let (absent, refused): (Vec<_>, Vec<_>) = missing
        .iter()
        .partition(|missing| missing.why == Missing::NotFound);
    let warnings = refused.iter().map(|missing| {
        Warning::new(
            WarningKind::MapMismatch,
            None,
            format!("{missing}, {EFFECT}"),
        )
    });
    diagnostics.warn(log_name, warnings);
    if let Some((first, others)) = absent.split_first() {
        let others = match others.len() {
            0 => String::new(),
            count => format!(" (nor {count} more)"),
        };
        diagnostics.note(log_name, &format!("{first}{others}, {EFFECT}"));
    }
}
