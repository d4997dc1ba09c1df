//! How results mark the figures that switched-off functions affect.

use std::io::{self, Write};

use fdr_indexer::LogSet;
use serde::Serialize;

use crate::json::is_false;

/// The marks of a row in JSON. Each is left out unless it holds.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct OffMarks {
    /// Calls may be missing.
    #[serde(skip_serializing_if = "is_false")]
    pub partial: bool,
    /// It may have the time or the callees of functions that were off.
    #[serde(skip_serializing_if = "is_false")]
    pub includes_off: bool,
}

/// What follows a name in text.
pub fn suffix(is_partial: bool) -> &'static str {
    if is_partial {
        fdr_analysis::tree::PARTIAL
    } else {
        ""
    }
}

/// Ends a table that has self times or paths, if any function was off.
pub fn write_legend(logs: &LogSet, out: &mut impl Write) -> io::Result<()> {
    if !logs.switched_off().any() {
        return Ok(());
    }
    writeln!(
        out,
        "\nFunctions were switched off. What is marked partial lacks calls. Any self time may include\n\
         those calls, and their callees count as their callers'."
    )
}
