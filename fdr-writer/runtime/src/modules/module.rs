//! Brings one module into a recording: ids, names, the choice of functions, and the patch.

use std::cell::LazyCell;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use fdr_writer::internal::{self, Recording, hooks};

use super::file::{ModuleFile, Stamp, path_of};
use super::image::Image;
use super::symbols::Symbols;
use crate::choice::Chooser;
use crate::problem::Problem;
use crate::sleds::{Map, Patcher, Sled, Wishes};

/// On any CPU.
const LONGEST_SLED: usize = 32;
pub const MAP_SECTION: &str = "xray_instr_map";
/// Marks a module that embeds `fdr-writer`.
pub const WRITER_SECTION: &str = "fdr_writer";

/// What is known of a loaded module.
#[derive(Default)]
pub struct Module {
    /// Where its map is in memory, if it has sleds to record.
    map: Option<Range<usize>>,
    /// The operand of each function that the settings admit.
    chosen: Vec<Option<u32>>,
    /// What the switchboard has made of those.
    wishes: Wishes,
    patcher: Patcher,
    /// Tells which file the patcher has worked on.
    stamp: Stamp,
}

impl Module {
    /// Whether `image` is this very loading, which only a patch can prove.
    pub fn is_patched_in(&self, image: &Image) -> bool {
        self.patcher.has_patched(image)
    }

    pub fn has_sleds(&self) -> bool {
        self.map.is_some()
    }

    /// Patches its sleds, if it has any, or says why it cannot.
    ///
    /// `image` may be the module as before, or any other that has since been loaded in its place.
    pub fn record(&mut self, image: &Image, recording: Recording) {
        report(self.try_to_record(image, recording), image, recording);
    }

    /// Makes its sleds agree with the switchboard.
    pub fn follow(&mut self, image: &Image, recording: Recording) {
        let operands = self.switched();
        if operands != self.wishes.operands
            && let Some(map) = self.map_in(image)
        {
            self.wishes.operands = operands;
            let result = (self.patcher).apply(image, &map, &self.wishes, &image.extent());
            report(result, image, recording);
        }
    }

    fn switched(&self) -> Vec<Option<u32>> {
        let chosen = self.chosen.iter();
        chosen
            .map(|operand| operand.and_then(hooks::switched))
            .collect()
    }

    fn map_in<'a>(&self, image: &Image<'a>) -> Option<Map<'a>> {
        let map = self.map.as_ref()?;
        let section =
            image.constant(map.start.wrapping_sub(image.bias) as u64, map.len() as u64)?;
        Map::new(section, image).ok()
    }

    /// Leaves the sleds in `bytes` as LLVM's runtime expects them while it `is_changing` them, and then joins in.
    pub fn share(
        &mut self,
        image: &Image,
        recording: Recording,
        bytes: &Range<usize>,
        is_changing: bool,
    ) {
        let Some(map) = self.map_in(image) else {
            return;
        };
        // LLVM's range ends in or just after a sled. Anyone else may keep the pages writable for good.
        let ends_range =
            |sled: &Sled| (sled.address() + 1..=sled.address() + LONGEST_SLED).contains(&bytes.end);
        if map.sleds().iter().any(ends_range) {
            let wishes = if is_changing {
                &Wishes::default()
            } else {
                &self.wishes
            };
            report(
                self.patcher.apply(image, &map, wishes, bytes),
                image,
                recording,
            );
        }
    }

    fn try_to_record(&mut self, image: &Image, recording: Recording) -> Result<(), Problem> {
        self.map = None;
        let file = ModuleFile::of(image)?;
        if std::mem::replace(&mut self.stamp, file.stamp) != file.stamp
            && !self.is_patched_in(image)
        {
            self.patcher = Patcher::default();
        }
        let Some(section) = file.loaded_section(MAP_SECTION, image)? else {
            return Ok(());
        };
        let map = Map::new(section, image)?;
        let addresses: Vec<u64> = map
            .functions()
            .map(|sleds| sleds[0].function().wrapping_sub(image.bias) as u64)
            .collect();

        let embeds_writer = file.loaded_section(WRITER_SECTION, image)?.is_some();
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
            if embeds_writer && is_of_writer(&symbols.name(address)) {
                return None;
            }
            let id = first_id.wrapping_add(index);
            let has_rule = chooser.as_ref().map_or(Some(false), |chooser| {
                chooser.admit(id, &symbols.name(address))
            })?;
            Some(hooks::operand(id, has_rule))
        };
        self.chosen = addresses.iter().zip(0..).map(operand).collect();
        self.wishes = Wishes {
            operands: self.switched(),
            events: recording.settings().events,
        };
        self.map = Some(section.as_ptr() as usize..section.as_ptr() as usize + section.len());
        self.patcher
            .apply(image, &map, &self.wishes, &image.extent())
    }
}

fn report(result: Result<(), Problem>, image: &Image, recording: Recording) {
    if let Err(problem) = result {
        problem.report(recording, &path_of(image));
    }
}

/// `RUSTFLAGS` gives sleds to an embedded writer too, and to the function that names each of its sites.
fn is_of_writer(raw: &str) -> bool {
    raw.contains("fdr_writer") || raw.contains("5__fdr") || raw.contains("5___fdr")
}
