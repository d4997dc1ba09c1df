//! Brings one module into a recording: ids, names, the choice of functions, and the patch.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use fdr_writer::internal::{self, Recording, hooks};

use super::file::{ModuleFile, mapped_path};
use super::image::Image;
use super::symbols::Symbols;
use crate::choice::Chooser;
use crate::problem::Problem;
use crate::sleds::{Map, Patcher, Wishes};

const MAP_SECTION: &str = "xray_instr_map";

/// What is known of a loaded module.
#[derive(Default)]
pub struct Module {
    patcher: Patcher,
    /// Read at the first question about an address.
    symbols: Option<Option<Symbols>>,
}

impl Module {
    /// Whether `image` is this very loading, which only a patch can prove.
    pub fn is_patched_in(&self, image: &Image) -> bool {
        self.patcher.has_patched(image)
    }

    pub fn symbols(&mut self, image: &Image) -> Option<&Symbols> {
        self.symbols
            .get_or_insert_with(|| ModuleFile::of(image).ok().map(Symbols::read))
            .as_ref()
    }

    /// Patches its sleds, if it has any, or says why it cannot.
    pub fn record(&mut self, image: &Image, recording: Recording) {
        if let Err(problem) = self.try_to_record(image, recording) {
            let path = mapped_path(image)
                .unwrap_or_else(|| OsStr::from_bytes(image.name.to_bytes()).into());
            problem.report(recording, &path);
        }
    }

    fn try_to_record(&mut self, image: &Image, recording: Recording) -> Result<(), Problem> {
        let file = ModuleFile::of(image)?;
        let Some(section) = file.loaded_section(MAP_SECTION, image)? else {
            return Ok(());
        };
        let map = Map::new(section, image)?;
        let addresses: Vec<u64> = map
            .functions()
            .map(|sleds| sleds[0].function().wrapping_sub(image.bias) as u64)
            .collect();

        let stamp = file.stamp.map(u64::to_le_bytes);
        let module = internal::Module {
            path: file.path.as_os_str().as_bytes(),
            build_id: file.build_id().unwrap_or_default(),
            stamp: if file.build_id().is_some() {
                &[]
            } else {
                stamp.as_flattened()
            },
            functions: u32::try_from(addresses.len()).or(Err(Problem::RingFull))?,
            is_executable: image.is_executable,
        };
        let entry = recording
            .register_module(&module)
            .ok_or(Problem::RingFull)?;
        let first_id = entry.first_id();

        // A file that the ring knows needs no symbols, unless there are patterns.
        let symbols = LazyCell::new(|| Symbols::read(file));
        for (index, &address) in entry
            .unnamed()
            .filter_map(|index| Some((index, addresses.get(index as usize)?)))
        {
            recording.add_name(first_id.wrapping_add(index), &symbols.name(address));
        }
        let chooser = Chooser::new(recording.settings());
        let operand = |(&address, index): (&u64, u32)| {
            let id = first_id.wrapping_add(index);
            let has_rule = chooser.as_ref().map_or(Some(false), |chooser| {
                chooser.admit(id, &symbols.name(address))
            })?;
            Some(hooks::operand(id, has_rule))
        };
        let operands = addresses.iter().zip(0..).map(operand).collect();
        self.patcher.apply(
            image,
            &map,
            &Wishes {
                operands,
                events: recording.settings().events,
            },
        )
    }
}
