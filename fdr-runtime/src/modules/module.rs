//! Brings one module into a recording: its ids, the supervisor's choice of functions, and the patch.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use fdr_elf::{MAP_SECTION, Sled, Stamp};
use fdr_ring::Holder;
use fdr_writer::internal::{Recorder, process, warn};

use crate::loader::Image;
use crate::markers::GOLD_SECTION;
use crate::module_file::ModuleFile;
use crate::problem::Problem;
use crate::sleds::Sleds;

/// What is known of a loaded module.
#[derive(Default)]
pub struct Module {
    /// With the stamp of their file.
    sleds: Option<(Stamp, Sleds)>,
}

impl Module {
    pub fn has_sleds(&self) -> bool {
        self.sleds.is_some()
    }

    /// Patches its sleds, if it has any.
    ///
    /// `image` may be the module as before, or any other that has since been loaded in its place.
    pub fn record(
        &mut self,
        image: &Image,
        file: &ModuleFile,
        recorder: &Recorder,
    ) -> Result<(), Problem> {
        let before = self.sleds.take().filter(|(stamp, _)| *stamp == file.stamp);
        let Some(map) = file.loaded_section(MAP_SECTION, image)? else {
            let is_lost = file.elf()?.section(GOLD_SECTION).is_some() && image.shows_a_sled();
            return if is_lost {
                Err(Problem::MapDropped)
            } else {
                Ok(())
            };
        };
        let all = Sled::read_map(map, map.as_ptr() as u64).ok_or(Problem::DamagedMap)?;
        let first_id = register(
            image,
            file,
            Sled::by_function(&all).count(),
            false,
            recorder,
        )?;
        let sleds = Sleds::new(
            image,
            map,
            first_id,
            recorder.settings.events,
            before.map(|it| it.1),
        )?;
        let (_, sleds) = self.sleds.insert((file.stamp, sleds));
        sleds.patch(image, &all, recorder)
    }

    /// See [`Sleds::share`].
    pub fn share(
        &mut self,
        image: &Image,
        recorder: &Recorder,
        bytes: &Range<usize>,
        is_changing: bool,
    ) {
        if let Some((_, sleds)) = &mut self.sleds
            && let Err(problem) = sleds.share(image, recorder, bytes, is_changing)
        {
            problem.report(image);
        }
    }
}

/// Gives a module's functions the ids that its file had before, or new ones, and returns the first once they have
/// their flags.
pub fn register(
    image: &Image,
    file: &ModuleFile,
    functions: usize,
    has_hooks: bool,
    recorder: &Recorder,
) -> Result<u32, Problem> {
    let (build_id, own, path) = (file.elf()?.build_id(), process::identity(), file.path());
    // A stripped copy has the same build id and the same sleds, but its hooks know other functions.
    let needs_stamp = has_hooks || build_id.is_empty();
    let module = fdr_ring::Module {
        path: path.as_os_str().as_bytes(),
        build_id,
        stamp: if needs_stamp {
            file.stamp.as_bytes()
        } else {
            &[]
        },
        functions: u32::try_from(functions).or(Err(Problem::RingFull))?,
        has_hooks,
        is_executable: image.is_executable,
        holder: Holder {
            pid: own.pid,
            namespace: own.namespace,
            descriptor: file.descriptor() as u32,
        },
    };
    let entry = recorder
        .ring
        .register_module(&module)
        .ok_or(Problem::RingFull)?;
    recorder.admit(entry, |text| warn(format_args!("{text}")));
    Ok(entry.first_id())
}
