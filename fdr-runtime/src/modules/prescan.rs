//! A quick check of each new module, in a process that has had nothing to record so far. Most processes never will.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use fdr_elf::FileHeader;

use crate::loader::{Image, Loader};
use crate::raw_file::File;
use crate::{host, markers};

/// How many modules had ever been loaded at the last scan.
static LOADS: AtomicU64 = AtomicU64::new(0);
/// How many were loaded then. musl counts calls of `dlopen` in place of modules.
static COUNT: AtomicU64 = AtomicU64::new(0);

/// How many came with the program, if none of them had anything to record. Those are never unloaded.
static CLEARED: AtomicUsize = AtomicUsize::new(0);

/// Whether the module with this index is known to have nothing to record.
pub fn is_cleared(index: usize) -> bool {
    index < CLEARED.load(Relaxed)
}

/// Whether a module that is new since the last call has something to record, or may have.
pub fn has_work() -> bool {
    let has_work = match COUNT.load(Relaxed) {
        // There is no other thread yet that could fork.
        0 => Loader::hold(scan).inspect(|&has_work| {
            if !has_work {
                CLEARED.store(COUNT.load(Relaxed) as usize, Relaxed)
            }
        }),
        _ => host::without_forks(|| Loader::hold(scan)),
    };
    has_work.unwrap_or(false)
}

/// [`has_work`], for a caller that holds the loader's lock.
pub fn scan(loader: &Loader) -> bool {
    let loads = loader.changes().0;
    let new_count = loads.wrapping_sub(LOADS.swap(loads, Relaxed));

    if new_count == 0 && COUNT.load(Relaxed) != 0 {
        return false;
    }
    let (count, mut index) = (loader.count() as u64, 0);
    let new_count = new_count.max(count.saturating_sub(COUNT.swap(count, Relaxed)));
    loader.any_image(|image| {
        index += 1;
        index > count.saturating_sub(new_count)
            && !is_of_system(image)
            && lacks_markers(image) != Some(true)
    })
}

/// Whether it is the kernel's, the loader, the C library or this library.
fn is_of_system(image: &Image) -> bool {
    // SAFETY: getauxval only reads the auxiliary vector.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    let addresses = [
        loader,
        libc::getauxval as *const () as usize,
        has_work as *const () as usize,
    ];
    image.is_vdso()
        || !image.is_executable
            && addresses
                .iter()
                .any(|address| image.extent().contains(address))
}

/// `None` if that cannot be told. The full reading of the module then reports why.
fn lacks_markers(image: &Image) -> Option<bool> {
    let start = image.extent().start.wrapping_sub(image.bias) as u64;
    let loaded = image.constant(start, size_of::<FileHeader>() as u64)?;
    let file = File::open(libc::AT_FDCWD, image.path()).ok()?;
    let [header] = file.read::<FileHeader, 1>(0, 0)?;
    (object::bytes_of(&header) == loaded).then_some(())?;
    let imports = image.symbols().and_then(|symbols| symbols.names());
    Some(
        markers::lacks(imports.unwrap_or_default(), &markers::IMPORTS)
            && (markers::lacks_sections(&file, &header, &markers::SECTIONS_OR_GOLD)?
                || markers::lacks_sections(&file, &header, &markers::SECTIONS)?
                    && !image.shows_a_sled()),
    )
}
