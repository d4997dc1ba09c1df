//! Brings modules that were built with `-finstrument-functions` into a recording.

use std::collections::BTreeMap;

use fdr_elf::Stamp;
use fdr_writer::internal::Recorder;

use super::{binding, hook_calls, module};
use crate::hooks::directory::{Editor, LEFT_OUT};
use crate::loader::Image;
use crate::module_file::ModuleFile;
use crate::problem::Problem;

/// Keeps the hooks' directory in step with the loader.
pub struct Hooked {
    directory: Editor,
    epoch: u32,
    /// By its start, the end and the file's stamp of each module that was last seen at its addresses.
    seen: BTreeMap<usize, (usize, Stamp)>,
    /// Addresses that the new modules have from the loader, with ids. They wait until their own modules have had their turn.
    imports: Vec<(usize, u32)>,
    has_unknown: bool,
    /// The starts of new modules whose calls of the hooks may not reach ours.
    pub to_rebind: Vec<usize>,
}

impl Hooked {
    pub const fn new() -> Self {
        Self {
            directory: Editor::new(),
            epoch: 0,
            seen: BTreeMap::new(),
            imports: Vec::new(),
            has_unknown: false,
            to_rebind: Vec::new(),
        }
    }

    /// Takes in a module that may be new, with its file if that can be read. Call [`Self::assign_imports`] after the last.
    pub fn notice(
        &mut self,
        image: &Image,
        file: Option<&ModuleFile>,
        recorder: &Recorder,
    ) -> Result<(), Problem> {
        if self.epoch != recorder.epoch {
            self.directory.set_unknown(LEFT_OUT);
            self.directory.forget(0..usize::MAX);
            self.seen.clear();
            (self.epoch, self.has_unknown) = (recorder.epoch, false);
        }
        let (extent, stamp) = (
            image.extent(),
            file.map(|file| file.stamp).unwrap_or_default(),
        );
        let is_known = self.seen.get(&extent.start) == Some(&(extent.end, stamp));
        if !is_known {
            for (start, (end, _)) in self
                .seen
                .extract_if(..extent.end, |_, (end, _)| *end > extent.start)
            {
                self.directory.forget(start..end);
            }
            self.seen.insert(extent.start, (extent.end, stamp));
        }
        let Some(file) = file.filter(|file| hook_calls::calls_hooks(image, file)) else {
            return Ok(());
        };
        if binding::may_bind_elsewhere(image) {
            self.to_rebind.push(extent.start);
        }
        let functions = file.elf()?.hooked_functions();
        let first = module::register(image, file, functions.ids(), true, recorder)?;
        let (first_import, unknown) = (
            first + functions.own.len() as u32,
            first + functions.ids() as u32 - 1,
        );
        let loaded = |&address: &u64| image.bias.wrapping_add(address as usize);
        if !is_known {
            (self.directory).set_all(functions.own.iter().map(loaded).zip(first..first_import));
            (self.directory).set_all(functions.with_sleds.iter().map(|it| (loaded(it), LEFT_OUT)));
        }
        // Even if it is back where it was, what it imports may have moved.
        for (&(entry, _), id) in functions.imported.iter().zip(first_import..) {
            let address = image.constant(entry, 8).and_then(<[u8]>::first_chunk);
            self.imports
                .extend(address.map(|&bytes| (usize::from_ne_bytes(bytes), id)));
        }
        let stubs = functions.stubs.iter().map(|(address, _)| loaded(address));
        let first_stub = first_import + functions.imported.len() as u32;
        self.imports.extend(stubs.zip(first_stub..));
        if !std::mem::replace(&mut self.has_unknown, true) {
            self.directory.set_unknown(unknown);
        }
        Ok(())
    }

    /// Gives ids to the functions that the new modules know by addresses outside their own code.
    pub fn assign_imports(&mut self) {
        for import in std::mem::take(&mut self.imports) {
            if !self.directory.knows(import.0) {
                self.directory.set_all([import].into_iter());
            }
        }
    }
}
