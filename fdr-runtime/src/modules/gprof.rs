//! Keeps an executable that was linked with `-pg` from taking the calls of `__gmon_start__` that announce plugins.
//!
//! gprof's definition works once, when the executable's own start-up code calls it, which needs no lookup. So the
//! loader can be made to pass over it, as it does over any symbol whose value is 0.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::loader::{Image, Loader};
use crate::markers;
use crate::memory::Writable;

/// If this fails, plugins are still found once `dlopen` has returned.
pub fn unexport_gmon_start() {
    Loader::hold(|loader| {
        loader.any_image(|executable| {
            unexport(executable);
            true
        })
    });
}

fn unexport(executable: &Image) -> Option<()> {
    let symbols = executable.symbols()?;
    let value = symbols.place_of_value(c"__gmon_start__")?;
    (!markers::lacks(symbols.names()?, &["__monstartup"])).then_some(())?;
    let bytes = value..value + size_of::<usize>();
    let access = executable.segment_with(&bytes)?.access;
    // SAFETY: the protection is the one that the loader gave. The word is aligned, and writable until the end.
    unsafe {
        let _writable = Writable::new(bytes, access).ok()?;
        AtomicUsize::from_ptr(value as *mut usize).store(0, Relaxed);
    }
    Some(())
}
