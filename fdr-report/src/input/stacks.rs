//! What to say of stacks whose binaries are missing.

use fdr_analysis::frames::{Missing, MissingBinary};
use fdr_indexer::{Warning, WarningKind};

use crate::Diagnostics;

/// Tells which modules have nothing but the log's names.
pub fn note_missing_binaries(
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
