//! What only the kernel knows of a module's file: its absolute path, and the stamp of one without a build id.
//!
//! The kernel is asked when the module is loaded, because a sandbox may forbid that by the time of a sample. If the recorder
//! was not told of the load, the module's first sample asks.

use std::ffi::{CStr, CString};
use std::io::Write;
use std::iter;
use std::sync::OnceLock;

use fdr_elf::Stamp;

use super::module::Module;

const PATH_BYTES: usize = libc::PATH_MAX as usize;

/// The list only grows, so a signal handler can read it.
static FIRST: OnceLock<Box<FileInfo>> = OnceLock::new();

struct FileInfo {
    file_fingerprint: u64,
    path: CString,
    stamp: Option<Stamp>,
    next: OnceLock<Box<FileInfo>>,
}

fn all() -> impl Iterator<Item = &'static FileInfo> {
    iter::successors(FIRST.get(), |info| info.next.get()).map(Box::as_ref)
}

fn known(module: &Module) -> Option<&'static FileInfo> {
    let file_fingerprint = module.file_fingerprint();
    all().find(|info| info.file_fingerprint == file_fingerprint)
}

fn needs_kernel(module: &Module) -> bool {
    !module.name.to_bytes().starts_with(b"/") || module.image.build_id().is_none()
}

/// Gives `work` the module's path, and its stamp if it needs one. It is async-signal-safe.
pub fn with<T>(module: &Module, work: impl FnOnce(&CStr, Option<Stamp>) -> T) -> T {
    match known(module) {
        Some(info) => work(&info.path, info.stamp),
        None if module.name == fdr_supervisor::VDSO || !needs_kernel(module) => {
            work(module.name, None)
        }
        // By now another file may have the loader's path, so only the kernel's is stamped.
        None => match mapped_path(module, &mut [0; PATH_BYTES]) {
            Some(path) => work(path, stamp(module, path)),
            None => work(module.name, None),
        },
    }
}

/// Adds the module to the list, if it needs that. The loader's lock must be held.
pub fn learn(module: &Module) {
    if !needs_kernel(module) || known(module).is_some() {
        return;
    }
    let buffer = &mut vec![0; PATH_BYTES];
    let is_absolute = module.name.to_bytes().starts_with(b"/");
    let found = (!is_absolute)
        .then(|| mapped_path(module, buffer))
        .flatten();
    let path = found.unwrap_or(module.name);
    let info = FileInfo {
        file_fingerprint: module.file_fingerprint(),
        stamp: stamp(module, path),
        path: path.into(),
        next: OnceLock::new(),
    };
    _ = all().last().map_or(&FIRST, |it| &it.next).set(info.into());
}

fn mapped_path<'a>(module: &Module, buffer: &'a mut [u8]) -> Option<&'a CStr> {
    let first = module.image.spans().next()?;
    // SAFETY: getauxval only reads the auxiliary vector.
    let page = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    let (start, end) = (first.start & !(page - 1), first.end.next_multiple_of(page));
    let mut link = [0; 64];
    write!(&mut link[..], "/proc/self/map_files/{start:x}-{end:x}").ok()?;
    let mut read = |link: &CStr| {
        // SAFETY: the link's name is terminated, and the call writes only within the buffer.
        let length =
            unsafe { libc::readlink(link.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len()) };
        usize::try_from(length).ok()
    };
    let length = read(CStr::from_bytes_until_nul(&link).ok()?)
        .or_else(|| module.name.is_empty().then(|| read(c"/proc/self/exe"))?)?;
    *buffer.get_mut(length)? = 0;
    CStr::from_bytes_until_nul(buffer).ok()
}

/// What [`Stamp::of`] gives for the file of a module without a build id. `std::fs` may allocate.
#[allow(clippy::unnecessary_cast, reason = "the types depend on the target")]
fn stamp(module: &Module, path: &CStr) -> Option<Stamp> {
    module.image.build_id().is_none().then_some(())?;
    let file = rustix::fs::stat(path).ok()?;
    let modified = (file.st_mtime as i64, file.st_mtime_nsec as i64);
    Some(Stamp::new(
        file.st_dev as u64,
        file.st_ino as u64,
        file.st_size as u64,
        modified,
    ))
}
