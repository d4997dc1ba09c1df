//! The recording that is on, as the code that finds and names functions sees it.

use crate::recorder::{self, Recorder};
use crate::ring::{Module, ModuleEntry};
use crate::settings::Settings;

/// A recording of this process.
#[derive(Clone, Copy)]
pub struct Recording(&'static Recorder);

impl Recording {
    /// The one that is on.
    pub fn active() -> Option<Self> {
        recorder::active().map(Self)
    }

    /// Differs for each recording of the process, and is never 0.
    pub fn epoch(self) -> u32 {
        self.0.epoch
    }

    /// What it records.
    pub fn settings(self) -> &'static Settings {
        &self.0.settings
    }

    /// Gives a module the ids that its file had before, or new ones. Fails if ids or room have run out.
    pub fn register_module(self, module: &Module) -> Option<ModuleEntry<'static>> {
        self.0.ring.register_module(module)
    }

    /// Names a function, or counts that the name did not fit.
    pub fn add_name(self, id: u32, name: &str) {
        self.0.ring.add_name(id, name, "", 0);
    }
}
