//! Looks at each module of a process that has had nothing to record so far. Most never will, so this has to be quick.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fdr_elf::{MAP_SECTION, WRITER_SECTION};

use super::{Image, Loader, ModuleFile, addresses};
use crate::host;

/// How many modules had ever been loaded at the last look.
static LOADS: AtomicU64 = AtomicU64::new(0);
/// How many were loaded then. musl counts calls of `dlopen` in place of modules.
static COUNT: AtomicU64 = AtomicU64::new(0);

/// Whether a module that is new since the last call has something to record, or may have.
pub fn has_work() -> bool {
    let look = |loader: &Loader| {
        let loads = loader.changes().0;
        let newcomers = loads.wrapping_sub(LOADS.swap(loads, Relaxed));

        if newcomers == 0 && COUNT.load(Relaxed) != 0 {
            return false;
        }
        let (count, mut index) = (loader.count() as u64, 0);
        let newcomers = newcomers.max(count.saturating_sub(COUNT.swap(count, Relaxed)));
        loader.any_image(|image| {
            index += 1;
            index > count.saturating_sub(newcomers)
                && !is_of_system(image)
                && is_instrumented(image)
        })
    };
    let has_work = match COUNT.load(Relaxed) {
        // There is no other thread yet that could fork.
        0 => Loader::hold(look),
        _ => host::between_forks(|| Loader::hold(look)),
    };
    has_work.unwrap_or(false)
}

/// Whether it is the kernel's, the loader, the C library or this library.
fn is_of_system(image: &Image) -> bool {
    // SAFETY: getauxval only reads the auxiliary vector.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    let marks = [
        loader,
        libc::getauxval as *const () as usize,
        has_work as *const () as usize,
    ];
    image.is_vdso()
        || !image.is_executable && marks.iter().any(|mark| image.extent().contains(mark))
}

fn is_instrumented(image: &Image) -> bool {
    let look = |file: ModuleFile| {
        let elf = file.elf().ok()?;
        let has_section = [MAP_SECTION, WRITER_SECTION]
            .iter()
            .any(|name| elf.section(name).is_some());
        Some(has_section || addresses::calls_recorder(&file))
    };
    // If that cannot be told, the full look says why.
    ModuleFile::of(image).ok().and_then(look).unwrap_or(true)
}
