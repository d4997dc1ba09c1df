//! What only the kernel knows of a module's file: its absolute path, and the stamp of one without a build id.
//!
//! It is asked when the module is loaded, because a sandbox may forbid that by the time of a sample.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::OnceLock;
use std::{fs, iter};

use super::image::Module;

/// The list only grows, so a signal handler can read it.
static FIRST: OnceLock<Box<Origin>> = OnceLock::new();

struct Origin {
    file_fingerprint: u64,
    path: CString,
    stamp: Option<fdr_elf::Stamp>,
    next: OnceLock<Box<Origin>>,
}

fn all() -> impl Iterator<Item = &'static Origin> {
    iter::successors(FIRST.get(), |origin| origin.next.get()).map(Box::as_ref)
}

/// The path and the stamp, if they have been learnt. It is async-signal-safe.
pub fn of(file_fingerprint: u64) -> Option<(&'static CStr, &'static [u8])> {
    let origin = all().find(|origin| origin.file_fingerprint == file_fingerprint)?;
    let stamp = origin.stamp.as_ref();
    Some((&origin.path, stamp.map_or(&[], |it| it.as_flattened())))
}

/// Calls take turns, under the loader's lock.
pub fn learn(module: &Module) {
    let is_absolute = module.name.to_bytes().starts_with(b"/");
    let (has_build_id, file_fingerprint) =
        (module.image.build_id().is_some(), module.file_fingerprint());
    if is_absolute && has_build_id || of(file_fingerprint).is_some() {
        return;
    }
    let found = (!is_absolute).then(|| absolute_path(module)).flatten();
    let path = found.unwrap_or_else(|| module.name.into());
    let origin = Origin {
        file_fingerprint,
        stamp: (!has_build_id).then(|| stamp(&path)).flatten(),
        path,
        next: OnceLock::new(),
    };
    _ = all()
        .last()
        .map_or(&FIRST, |it| &it.next)
        .set(origin.into());
}

fn absolute_path(module: &Module) -> Option<CString> {
    let first = module.image.spans().next()?;
    // SAFETY: getauxval only reads the auxiliary vector.
    let page = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    let (start, end) = (first.start & !(page - 1), first.end.next_multiple_of(page));
    let program = || fs::read_link("/proc/self/exe").ok();
    let path = (fs::read_link(format!("/proc/self/map_files/{start:x}-{end:x}")).ok())
        .or_else(|| module.name.is_empty().then(program).flatten())?;
    CString::new(path.into_os_string().into_vec()).ok()
}

fn stamp(path: &CStr) -> Option<fdr_elf::Stamp> {
    let status = fs::metadata(OsStr::from_bytes(path.to_bytes())).ok()?;
    Some(fdr_elf::stamp(&status))
}
