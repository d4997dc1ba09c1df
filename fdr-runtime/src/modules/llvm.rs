//! Detects when LLVM's own runtime, which is linked into the executable, changes sleds.
//!
//! Its functions are hidden, but it brackets each change with calls of `mprotect`. So the
//! executable's import of that, and nobody else's, is redirected here.

use std::ffi::{c_int, c_void};

use object::LittleEndian as LE;

use super::with_modules;
use crate::loader::Image;
use crate::memory::{self, CODE};
use crate::module_file::ModuleFile;

/// Starts listening, if the executable may have LLVM's runtime.
pub fn listen(executable: &Image) -> Option<()> {
    let file = ModuleFile::of(executable).ok()?;
    let sections = file.sections().ok()?;
    // The runtime starts from there, and little else does.
    sections.section_by_name(LE, b".preinit_array")?;
    for import in executable
        .got()
        .entries()
        .filter(|import| import.name() == c"mprotect")
    {
        // SAFETY: our `mprotect` has the signature and the effects of the C library's.
        let _ = unsafe { import.redirect(mprotect as *const () as usize) };
    }
    Some(())
}

unsafe extern "C" fn mprotect(start: *mut c_void, length: usize, access: c_int) -> c_int {
    let bytes = start as usize..(start as usize).wrapping_add(length);
    let tell = |is_changing| {
        with_modules(|modules, loader, recorder| {
            let (image, module) = modules.at(loader, bytes.start)?;
            module.share(&image, recorder, &bytes, is_changing);
            Some(())
        })
    };
    if access == CODE | libc::PROT_WRITE {
        tell(true);
    }
    // SAFETY: the range and the protection are those of the program's own call.
    let result = unsafe { memory::protect(&bytes, access) };
    if access == CODE && result.is_ok() {
        tell(false);
    }
    let Err(error) = result else { return 0 };
    // SAFETY: errno's location is valid on this thread.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EINVAL) };
    -1
}
