//! The positional arguments `LOG... [FUNCTION]`.

use std::path::{Path, PathBuf};

use clap::Args;
use fdr_report::input::is_dash;

/// Logs, and then perhaps a function.
#[derive(Args)]
pub struct TargetFlags {
    /// One or more logs (- is standard input), then the function, by name or id
    #[arg(value_name = "LOG... FUNCTION", required = true, num_args = 1.., hide = true)]
    words: Vec<PathBuf>,
}

impl TargetFlags {
    /// The logs, and the function if there is one.
    pub fn split(&self) -> (&[PathBuf], Option<&str>) {
        match self.words.split_last() {
            Some((last, logs)) if !logs.is_empty() && !is_log(last) => (logs, last.to_str()),
            _ => (&self.words, None),
        }
    }
}

/// A bare word is a function even if a file has that name, as a program and its function may.
fn is_log(word: &Path) -> bool {
    is_dash(word)
        || word
            .to_str()
            .is_none_or(|text| text.contains(['.', '/']) && word.exists())
}
