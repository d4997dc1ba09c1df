//! Keeps track of the process's executable and shared objects, and has their sleds patched.

mod binding;
mod gprof;
mod hook_calls;
mod hooked;
#[cfg(not(fdr_archive))]
mod late;
mod llvm;
mod module;
#[cfg(not(fdr_archive))]
mod namespaces;
mod prescan;

use std::collections::BTreeMap;
use std::sync::Mutex;

use fdr_writer::internal::{Recorder, active_recorder};

use crate::host;
use crate::loader::{Image, Loader, when_relocated};
use crate::module_file::ModuleFile;
use crate::problem::Problem;
use hooked::Hooked;
use module::Module;

pub use gprof::unexport_gmon_start;
pub use prescan::has_work;

#[cfg(not(fdr_archive))]
pub use late::catch_up;
#[cfg(not(fdr_archive))]
pub use namespaces::report_other_namespace;

/// Only touched under the loader's lock, so nobody ever waits for this one.
static MODULES: Mutex<Modules> = Mutex::new(Modules {
    by_start: BTreeMap::new(),
    changes: (0, 0),
    epoch: 0,
    is_listening: false,
    hooked: Hooked::new(),
});

struct Modules {
    by_start: BTreeMap<usize, Module>,
    /// The loader's counts at the last update.
    changes: (u64, u64),
    /// The recording whose ids the sleds hold.
    epoch: u32,
    /// Whether LLVM's runtime has been looked for.
    is_listening: bool,
    hooked: Hooked,
}

/// Patches whatever is loaded and is not yet in the recording that is on, if one is.
///
/// Call it after a start. Modules that are loaded later are found without it.
pub fn patch_loaded() {
    let starts = with_modules(|modules, _, _| Some(std::mem::take(&mut modules.hooked.to_rebind)));
    if let Some(starts) = starts.filter(|it| !it.is_empty()) {
        when_relocated(|loader| binding::rebind(loader, &starts));
    }
}

/// Has the modules' blocking calls recorded, if waits are.
pub fn wrap_waits() {
    if active_recorder().is_some_and(|recorder| recorder.settings.waits) {
        host::transparently(|| host::without_forks(fdr_writer::internal::wrap_new_modules));
    }
}

/// Brings the list up to date, and runs `work` on it.
fn with_modules<T>(work: impl FnOnce(&mut Modules, &Loader, &Recorder) -> Option<T>) -> Option<T> {
    let recorder = active_recorder()?;
    let locked = |loader: &Loader| {
        let mut modules = MODULES.try_lock().ok()?;
        modules.update(loader, recorder, false);
        work(&mut modules, loader, recorder)
    };
    host::transparently(|| host::without_forks(|| Loader::hold(locked)))??
}

impl Modules {
    fn at<'a>(&mut self, loader: &'a Loader, address: usize) -> Option<(Image<'a>, &mut Module)> {
        let image = loader
            .images()
            .into_iter()
            .find(|image| image.extent().contains(&address))?;
        let module = self.by_start.get_mut(&image.extent().start)?;
        Some((image, module))
    }

    /// It `is_late` if the constructors of the new modules have run.
    fn update(&mut self, loader: &Loader, recorder: &Recorder, is_late: bool) {
        let ((loads, unloads), epoch) = (loader.changes(), recorder.epoch);
        if (loads, unloads) == self.changes && epoch == self.epoch {
            return;
        }
        fdr_writer::internal::notice_modules();
        let images = loader.images();
        // A module that was loaded since the last update is among the last, and may lie where another did.
        let new_count = if unloads == self.changes.1 {
            0
        } else {
            loads.wrapping_sub(self.changes.0)
        };
        let settled = images.len().saturating_sub(new_count as usize);
        let mut before = std::mem::take(&mut self.by_start);
        for (index, image) in images
            .iter()
            .enumerate()
            .filter(|(_, image)| !image.is_vdso())
        {
            let start = image.extent().start;
            let known = before.remove(&start);
            let is_current = epoch == self.epoch && known.is_some() && index < settled;
            let mut module = known.unwrap_or_default();
            if !is_current {
                let file = ModuleFile::of(image);
                let hooked = self.hooked.notice(image, file.as_ref().ok(), recorder);
                let patched = match file {
                    Ok(file) => module.record(image, &file, recorder).and_then(|()| {
                        let is_missed = is_late
                            && (module.has_sleds() || hook_calls::calls_hooks(image, &file))
                            && file.has_own_constructors();
                        if is_missed {
                            Err(Problem::ConstructorsMissed)
                        } else {
                            Ok(())
                        }
                    }),
                    Err(_) if prescan::is_cleared(index) => Ok(()),
                    Err(problem) => Err(problem),
                };
                hooked
                    .and(patched)
                    .unwrap_or_else(|problem| problem.report(image));
            }
            self.by_start.insert(start, module);
        }
        if !self.is_listening && self.by_start.values().any(Module::has_sleds) {
            self.is_listening = true;
            images.first().and_then(llvm::listen);
        }
        self.hooked.assign_imports();
        (self.changes, self.epoch) = ((loads, unloads), epoch);
    }
}
