//! Redirects each module's calls of `malloc` and related functions through the sampler of allocations.
//!
//! This library defines no `malloc`. Once sampling is first switched on, it changes the addresses that
//! the loader has given to each module. So it costs nothing before, and sits above whichever
//! allocator the loader chose, in any order of preloading.

mod allocator;
mod wrappers;

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use fdr_writer::internal::abi::AllocationTable;
use fdr_writer::internal::allocations;
use fdr_writer::internal::got::GotEntry;

use crate::host;
use crate::loader::{Image, Loader, when_relocated};
use crate::problem::Problem;
use allocator::Allocator;
use wrappers::{FUNCTIONS, REAL};

pub static TABLE: AllocationTable = AllocationTable {
    switch_all,
    switch_class,
    ..AllocationTable::OWN
};

static IS_WANTED: AtomicBool = AtomicBool::new(false);
/// How many modules came with the program. They are never unloaded, and all look symbols up alike.
static FIRST_MODULES: AtomicUsize = AtomicUsize::new(0);
/// Only touched under the loader's lock, so nobody ever waits for this one.
static PROGRESS: Mutex<Progress> = Mutex::new(Progress {
    allocator: None,
    modules: 0,
    unloads: 0,
});

struct Progress {
    /// The outer `None` stands until the search; the inner one if that failed.
    allocator: Option<Option<Allocator>>,
    /// How many of the loader's modules are done.
    modules: usize,
    /// The loader's count at that time.
    unloads: u64,
}

extern "C" fn switch_all(is_on: bool) {
    prepare(is_on);
    allocations::switch_all(is_on);
}

extern "C" fn switch_class(class: u32, is_on: bool) {
    prepare(is_on);
    allocations::switch_class(class, is_on);
}

/// Runs once, as the process begins.
pub fn start_up() {
    let modules = host::transparently(|| Loader::hold(|loader| loader.count()));
    FIRST_MODULES.store(modules.flatten().unwrap_or(0), Relaxed);
    prepare(allocations::is_any_on());
}

fn prepare(is_on: bool) {
    if is_on {
        IS_WANTED.store(true, Relaxed);
        notice_modules();
    }
}

/// Redirects the modules that have been loaded since the last call, if sampling has ever been on.
pub fn notice_modules() {
    if IS_WANTED.load(Relaxed) {
        when_relocated(|loader| {
            if let Ok(mut progress) = PROGRESS.try_lock() {
                progress.update(loader);
            }
        });
    }
}

impl Progress {
    fn update(&mut self, loader: &Loader) {
        let (images, first_modules) = (loader.images(), FIRST_MODULES.load(Relaxed));
        let found = self
            .allocator
            .get_or_insert_with(|| Allocator::find(&images));
        let Some(allocator) = found else { return };
        let unloads = loader.changes().1;
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.modules = self.modules.min(first_modules);
        }
        let first_new = std::mem::replace(&mut self.modules, images.len());
        let new = || {
            let all = images.iter().enumerate().skip(first_new);
            all.filter(|(_, image)| !image.is_vdso())
        };
        new().for_each(|(_, image)| allocator.notice_competitor(image));
        for (index, image) in new() {
            let binds_as_usual = index < first_modules || !allocator.has_competitor;
            if let Err(problem) = redirect(image, binds_as_usual) {
                problem.report(image);
            }
        }
    }
}

/// An import that the loader has yet to look up is redirected only if the module `binds_as_usual`.
/// With `RTLD_DEEPBIND` it may get another allocator, whose `free` must not be given our blocks.
fn redirect(image: &Image, binds_as_usual: bool) -> Result<(), Problem> {
    let mut result = Ok(());
    for import in image.got().entries() {
        let Some((real, wrapper)) = addresses_of(&import) else {
            continue;
        };
        let target = import.target();
        if target == real || binds_as_usual && import.is_unresolved() {
            // SAFETY: the wrapper does what the real function does.
            unsafe { import.redirect(wrapper) }.map_err(Problem::ImportsProtected)?;
        } else if target != wrapper && import.is_call() {
            result = Err(Problem::OtherAllocator);
        }
    }
    result
}

/// Where the function that `import` names really is, and where its wrapper is.
fn addresses_of(import: &GotEntry) -> Option<(usize, usize)> {
    let name = import.name().to_bytes();
    let index = FUNCTIONS
        .iter()
        .position(|function| function.name.as_bytes() == name)?;
    let real = REAL[index].load(Relaxed);
    (real != 0).then_some((real, FUNCTIONS[index].wrapper as usize))
}
