//! Keeps track of the process's executable and shared objects, and has their sleds patched.

mod addresses;
mod binding;
mod file;
mod gprof;
mod hooked;
mod image;
mod imports;
mod llvm;
mod module;
#[cfg(not(fdr_archive))]
mod namespaces;
#[cfg(not(fdr_archive))]
mod unannounced;
mod waiting;

use std::collections::BTreeMap;
use std::sync::Mutex;

use fdr_writer::internal::{Recorder, active_recorder};

use crate::host;
use crate::problem::Problem;
pub use file::{ModuleFile, path_of};
pub use gprof::unexport_gmon_start;
use hooked::Hooked;
pub use image::{Image, Loader, Segment};
pub use imports::{Import, imports};
use module::Module;
#[cfg(not(fdr_archive))]
pub use namespaces::report_other_namespace;
#[cfg(not(fdr_archive))]
pub use unannounced::catch_up;
pub use waiting::has_work;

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
    /// The loader's counts at the last look.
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

/// Runs `work` under the loader's lock, at a moment when every listed module has its imports.
pub fn when_relocated(work: impl Fn(&Loader)) {
    const TRIES: usize = 100;
    let try_once = || {
        // The loader lists a module before it has filled in its imports, and they must be left alone till then.
        let listed = Loader::hold(|loader| loader.changes().0);
        Loader::wait_for_dlopen();
        let run = |loader: &Loader| {
            (listed == Some(loader.changes().0))
                .then(|| work(loader))
                .is_some()
        };
        host::between_forks(|| Loader::hold(run)) != Some(false)
    };
    host::unnoticed(|| (0..TRIES).any(|_| try_once()));
}

/// Brings the list up to date, and runs `work` on it.
fn with_modules<T>(work: impl FnOnce(&mut Modules, &Loader, &Recorder) -> Option<T>) -> Option<T> {
    let recorder = active_recorder()?;
    let locked = |loader: &Loader| {
        let mut modules = MODULES.try_lock().ok()?;
        modules.update(loader, recorder, false);
        work(&mut modules, loader, recorder)
    };
    host::unnoticed(|| host::between_forks(|| Loader::hold(locked)))??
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
        // A module that was loaded since the last look is among the last, and may lie where another did.
        let newcomers = if unloads == self.changes.1 {
            0
        } else {
            loads.wrapping_sub(self.changes.0)
        };
        let settled = images.len().saturating_sub(newcomers as usize);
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
                            && (module.has_sleds() || addresses::calls_hooks(image, &file))
                            && file.has_own_constructors();
                        if is_missed {
                            Err(Problem::ConstructorsMissed)
                        } else {
                            Ok(())
                        }
                    }),
                    Err(_) if waiting::is_cleared(index) => Ok(()),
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
        self.hooked.settle();
        (self.changes, self.epoch) = ((loads, unloads), epoch);
    }
}
