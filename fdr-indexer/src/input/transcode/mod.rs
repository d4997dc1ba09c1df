//! Turns basic-mode and YAML logs into FDR blocks.

pub(super) mod basic;
pub(super) mod transcoder;
pub(super) mod yaml;
mod yaml_record;

pub(super) use transcoder::Transcoded;

use crate::diagnostics::{Warning, WarningKind};

/// Adds a warning, or counts it if there already is one of its kind.
fn warn(warnings: &mut Vec<Warning>, kind: WarningKind, at: u64, message: impl FnOnce() -> String) {
    match warnings.iter_mut().find(|warning| warning.kind == kind) {
        Some(first) => first.count += 1,
        None => warnings.push(Warning::new(kind, Some(at), message())),
    }
}
