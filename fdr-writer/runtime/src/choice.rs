//! Decides by a function's name whether it is recorded.

use fdr_writer::internal::{self, Settings};

pub struct Chooser;

impl Chooser {
    /// None is needed if nothing depends on names.
    pub fn new(settings: &Settings) -> Option<Self> {
        settings.has_patterns().then_some(Self)
    }

    /// `None` if the function with this raw name is left out, or else whether it has a rule.
    pub fn admit(&self, id: u32, raw: &str) -> Option<bool> {
        internal::admit(id, &[raw])
    }
}
