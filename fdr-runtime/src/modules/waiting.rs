//! Looks at each module of a process that has had nothing to record so far. Most never will, so this has to be quick.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use fdr_elf::FileHeader;

use super::{Image, Loader};
use crate::raw_file::File;
use crate::{host, marks};

/// How many modules had ever been loaded at the last look.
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
        0 => Loader::hold(look).inspect(|&has_work| {
            if !has_work {
                CLEARED.store(COUNT.load(Relaxed) as usize, Relaxed)
            }
        }),
        _ => host::between_forks(|| Loader::hold(look)),
    };
    has_work.unwrap_or(false)
}

/// [`has_work`], for one who holds the loader's lock.
pub fn look(loader: &Loader) -> bool {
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
            && lacks_marks(image) != Some(true)
    })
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

/// `None` if that cannot be told. The full look then says why.
fn lacks_marks(image: &Image) -> Option<bool> {
    let start = image.extent().start.wrapping_sub(image.bias) as u64;
    let loaded = image.constant(start, size_of::<FileHeader>() as u64)?;
    let file = File::open(libc::AT_FDCWD, image.path().as_ptr())?;
    let [header] = file.read::<FileHeader, 1>(0, 0)?;
    (object::bytes_of(&header) == loaded).then_some(())?;
    let imports = image.symbols().and_then(|symbols| symbols.names());
    Some(
        marks::lacks(imports.unwrap_or_default(), &marks::IMPORTS)
            && (marks::lacks_sections(&file, &header, &marks::SECTIONS_OR_GOLD)?
                || marks::lacks_sections(&file, &header, &marks::SECTIONS)?
                    && !image.shows_a_sled()),
    )
}
