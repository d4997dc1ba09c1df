//! Decides whether a new program can load this library, and says why it will not be recorded.

use std::ffi::{CStr, c_int};
use std::fmt::{self, Display, Write};

use fdr_writer::internal::{on_side_stack, warn};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::StringArray;
use super::environment::Preload;
use super::program::{Kind, Program, Target};
use crate::raw_file::File;

/// Calls `start` with `environment`, or with a copy that does not preload this library.
///
/// # Safety
/// `target` and `environment` must be valid for `exec`.
pub unsafe fn with_environment(
    target: Target,
    environment: StringArray,
    start: &dyn Fn(StringArray) -> c_int,
) -> c_int {
    // SAFETY: `target` and `environment` are valid for `exec`.
    match unsafe { to_remove(target, environment) } {
        Some(preload) => preload.without(start),
        None => start(environment),
    }
}

/// The `LD_PRELOAD` of `environment`, if `target` cannot load this library, or has no use for it. It keeps `errno`.
///
/// # Safety
/// `target` and `environment` must be valid for `exec`, and outlive the result.
#[inline(never)]
pub unsafe fn to_remove<'a>(target: Target, environment: StringArray) -> Option<Preload<'a>> {
    // SAFETY: `environment` and its strings outlive the result.
    let preload = unsafe { Preload::find(environment) }?;
    // SAFETY: `target` holds the arguments of an `exec`, and outlives the call.
    let is_kept = on_side_stack(|| Some(unsafe { keeps_preload(target, &preload) }))?;
    (!is_kept).then_some(preload)
}

unsafe fn keeps_preload(target: Target, preload: &Preload) -> bool {
    // SAFETY: the target is valid for `exec`.
    let (program, library) = (unsafe { Program::find(target) }, preload.library);
    if preload.is_only_for_calls()
        && preload.is_short()
        && program.as_ref().is_some_and(Program::is_plain_tool)
    {
        return false;
    }
    let obstacle = obstacle(library);
    let Some(program) = program else {
        // A shell tries each folder of its path in turn, and only the last try deserves a warning.
        return obstacle.is_none();
    };
    // SAFETY: the kernel has found a file by this name, so it is a terminated string.
    let name = Lossy(unsafe { target.name() });
    if let Some(obstacle) = obstacle {
        let library = Lossy(library.to_bytes());
        warn(format_args!(
            "{name} and its children are not recorded: {library} {obstacle}"
        ));
        return false;
    }
    match program.kind() {
        Kind::Foreign => {
            warn(format_args!(
                "{name} and its children are not recorded: it is a 32-bit program, or for another CPU"
            ));
            return false;
        }
        Kind::Static if program.instrumentation().is_some_and(|it| !it.has_recorder) => {
            warn(format_args!(
                "{name} is not recorded: it is linked statically, so nothing can be preloaded; link it without -static, \
             or link the recorder in with libfdr_runtime.a"
            ))
        }
        Kind::Dynamic if program.changes_identity() && program.instrumentation().is_some() => {
            warn(format_args!(
                "{name} is not recorded: it is setuid or setgid, so the loader ignores LD_PRELOAD; run a plain copy of it"
            ))
        }
        _ => {}
    }
    true
}

/// What would keep the next program's loader from opening the library.
fn obstacle(library: &CStr) -> Option<&'static str> {
    // `access` leaves out the capabilities that a process keeps from a change of user until its `exec`. Only `open`
    // asks sandboxes such as Landlock.
    let opened =
        access(library, Access::READ_OK).and_then(|()| File::open(libc::AT_FDCWD, library));
    match opened.err()? {
        Errno::NOENT | Errno::NOTDIR | Errno::LOOP => Some(
            "does not exist for it, as after a chroot or in another mount namespace; mount its folder there",
        ),
        Errno::ACCESS => Some(
            "may not be read by its user or in its sandbox; set XDG_CACHE_HOME to a folder that may",
        ),
        // A lack of descriptors may end with the `exec`, and a filter may refuse only our way of asking.
        _ => None,
    }
}

/// Shows a path without allocating.
struct Lossy<'a>(&'a [u8]);

impl Display for Lossy<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            out.write_str(chunk.valid())?;
            (chunk.invalid().iter()).try_for_each(|_| out.write_char(char::REPLACEMENT_CHARACTER))
        })
    }
}
