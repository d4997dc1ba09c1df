//! The recording that is on, as the code that finds and names functions sees it.

use std::collections::HashMap;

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

    /// Ids for functions that have only their raw names: those that the names have already, or new ones.
    pub fn ids_of(self, names: &[&str]) -> Vec<Option<u32>> {
        let ring = &self.0.ring;
        let mut ids: HashMap<&[u8], Option<u32>> =
            names.iter().map(|name| (name.as_bytes(), None)).collect();
        if !names.is_empty() {
            for function in ring.names() {
                if let Some(id) = ids.get_mut(&function.name[..]) {
                    id.get_or_insert(function.id);
                }
            }
        }
        let id_of = |name: &&str| {
            ids[name.as_bytes()]
                .or_else(|| ring.allocate_ids(1).inspect(|&id| self.add_name(id, name)))
        };
        names.iter().map(id_of).collect()
    }

    /// Names a function, or counts that the name did not fit.
    pub fn add_name(self, id: u32, name: &str) {
        self.0.ring.add_name(id, name, "", 0);
    }
}
