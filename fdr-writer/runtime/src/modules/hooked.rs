//! Brings modules that were built with `-finstrument-functions` into a recording.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;

use fdr_writer::internal::{self, Recording, hooks};

use super::addresses;
use super::file::ModuleFile;
use super::image::Image;
use super::module::MAP_SECTION;
use super::symbols::Symbols;
use crate::choice::Chooser;
use crate::hooks::directory::{Editor, LEFT_OUT};
use crate::problem::Problem;
use crate::sleds::Map;

/// The name of every function that neither a symbol nor a table for unwinding tells of.
const UNKNOWN: &str = "(unknown function)";

/// Keeps the hooks' directory in step with the loader.
pub struct Hooked {
    directory: Editor,
    epoch: u32,
    /// By its start, the end and the file's stamp of each module that was last seen at its addresses.
    seen: BTreeMap<usize, (usize, [u64; 5])>,
    /// They wait until their own modules have had their turn. It is `None` unless a new module calls the hooks.
    imports: Option<Vec<(usize, String)>>,
    has_unknown: bool,
}

impl Hooked {
    pub const fn new() -> Self {
        Self {
            directory: Editor::new(),
            epoch: 0,
            seen: BTreeMap::new(),
            imports: None,
            has_unknown: false,
        }
    }

    /// Takes in a module that may be new. Call [`Self::settle`] after the last.
    pub fn notice(&mut self, image: &Image, recording: Recording) {
        if self.epoch != recording.epoch() {
            self.directory.set_unknown(LEFT_OUT);
            self.directory.forget(0..usize::MAX);
            self.seen.clear();
            (self.epoch, self.has_unknown) = (recording.epoch(), false);
        }
        // The search for sleds has told the user of a file that cannot be read.
        let file = ModuleFile::of(image).ok();
        let (extent, stamp) = (
            image.extent(),
            file.as_ref().map_or([0; _], |file| file.stamp),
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
        let Some(file) = file.filter(|file| addresses::calls_hooks(image, file)) else {
            return;
        };
        // Even if it is back where it was, what it imports may have moved.
        self.imports
            .get_or_insert_default()
            .extend(addresses::imported_functions(image, &file));
        let path = file.path.clone();
        if !is_known && let Err(problem) = self.add_functions(image, file, recording) {
            problem.report(recording, &path);
        }
    }

    fn add_functions(
        &mut self,
        image: &Image,
        file: ModuleFile,
        recording: Recording,
    ) -> Result<(), Problem> {
        let symbols = Symbols::read(file);
        let file = &symbols.file;
        // A function that has sleds is recorded through those.
        let map = file
            .loaded_section(MAP_SECTION, image)
            .ok()
            .flatten()
            .and_then(|map| Map::new(map, image).ok());
        let mut with_sleds: Vec<usize> = map
            .iter()
            .flat_map(Map::functions)
            .map(|sleds| sleds[0].function())
            .collect();
        with_sleds.sort_unstable();
        let loaded = |address: u64| image.bias.wrapping_add(address as usize);
        let mut functions: Vec<u64> = symbols
            .addresses()
            .chain(addresses::unwound_functions(image, file))
            .collect();
        functions.sort_unstable();
        functions.dedup();
        functions.retain(|&address| {
            with_sleds.binary_search(&loaded(address)).is_err() && !is_rust(&symbols.name(address))
        });

        // A stripped copy has the same build id, but other functions.
        let stamp = [b"hooks", file.stamp.map(u64::to_le_bytes).as_flattened()].concat();
        let module = internal::Module {
            path: file.path.as_os_str().as_bytes(),
            build_id: file.build_id().unwrap_or_default(),
            stamp: &stamp,
            functions: u32::try_from(functions.len()).or(Err(Problem::RingFull))?,
            is_executable: false,
        };
        let entry = recording
            .register_module(&module)
            .ok_or(Problem::RingFull)?;
        let id = |index: usize| entry.first_id().wrapping_add(index as u32);
        for index in entry
            .unnamed()
            .map(|index| index as usize)
            .filter(|&index| index < functions.len())
        {
            recording.add_name(id(index), &symbols.name(functions[index]));
        }
        let chooser = Chooser::new(recording.settings());
        self.directory
            .set_all(functions.iter().enumerate().map(|(index, &address)| {
                (
                    loaded(address),
                    operand(&chooser, id(index), || symbols.name(address)),
                )
            }));
        self.directory
            .set_all(with_sleds.into_iter().map(|address| (address, LEFT_OUT)));
        Ok(())
    }

    /// Names the functions that the new modules know by addresses outside their own code.
    pub fn settle(&mut self, recording: Recording) {
        let Some(mut imports) = self.imports.take() else {
            return;
        };
        imports.retain(|&(address, _)| !self.directory.knows(address));
        imports.sort_unstable();
        imports.dedup_by_key(|&mut (address, _)| address);
        let chooser = LazyCell::new(|| Chooser::new(recording.settings()));
        let unknown = (!std::mem::replace(&mut self.has_unknown, true)).then_some(UNKNOWN);
        let names: Vec<&str> = imports
            .iter()
            .map(|(_, name)| name.as_str())
            .chain(unknown)
            .collect();
        let mut operands = recording
            .ids_of(&names)
            .into_iter()
            .zip(&names)
            .map(|(id, name)| id.map_or(LEFT_OUT, |id| operand(&chooser, id, || name)));
        self.directory.set_all(
            imports
                .iter()
                .map(|&(address, _)| (address, operands.next().unwrap_or(LEFT_OUT))),
        );
        if let Some(operand) = operands.next() {
            self.directory.set_unknown(operand);
        }
    }
}

fn operand<Name: AsRef<str>>(
    chooser: &Option<Chooser>,
    id: u32,
    name: impl FnOnce() -> Name,
) -> u32 {
    let has_rule = chooser
        .as_ref()
        .map_or(Some(false), |chooser| chooser.admit(id, name().as_ref()));
    has_rule.map_or(LEFT_OUT, |has_rule| hooks::operand(id, has_rule))
}

/// Rust has no such hooks, and our archive brings thousands of its functions into a program.
fn is_rust(raw: &str) -> bool {
    let has_hash = || {
        raw.rsplit_once("17h").is_some_and(|(_, hash)| {
            hash.len() > 16
                && hash.bytes().take(16).all(|byte| byte.is_ascii_hexdigit())
                && hash.as_bytes()[16] == b'E'
        })
    };
    raw.starts_with("_RN") || raw.starts_with("_RI") || raw.starts_with("_ZN") && has_hash()
}
