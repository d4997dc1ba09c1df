//! This copy's recorder, as the functions of a [`Table`](super::Table).

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::io::{self, BufWriter, Write as _};
use std::os::unix::ffi::OsStrExt;

use super::{Options, Write, front, table::code_of};
pub use crate::samples::backtrace;
use crate::site::Site;
use crate::{Error, recorder, thread};
use fdr_ring::os;

const ERROR_BYTES: usize = 512;

thread_local! {
    // It has no destructor, so it can be used at any time in a thread's life.
    static ERROR: Cell<[u8; ERROR_BYTES]> = const { Cell::new([0; _]) };
}

/// See [`Table`](super::Table).
pub extern "C" fn enter(site: &Site) -> u64 {
    thread::enter_forwarded(site, None)
}

/// See [`Table`](super::Table).
pub extern "C" fn enter_with(site: &Site, argument: u64) -> u64 {
    thread::enter_forwarded(site, Some(argument))
}

/// See [`Table`](super::Table).
pub extern "C" fn exit(token: u64) {
    thread::exit_forwarded(token);
}

/// # Safety
/// `bytes` must be null, or point to `count` bytes.
pub unsafe extern "C" fn event(bytes: *const u8, count: usize) {
    if bytes.is_null() {
        return thread::event(&[]);
    }
    // SAFETY: the caller says so.
    thread::event(unsafe { std::slice::from_raw_parts(bytes, count) });
}

/// See [`Table`](super::Table).
pub extern "C" fn is_recording() -> bool {
    recorder::active_epoch() != 0
}

/// Starts recording, and runs `then` if there is a new ring.
///
/// # Safety
/// `options` must be null, or as `fdr.h` describes them.
pub unsafe fn start(options: *const Options, then: impl FnOnce()) -> c_int {
    os::keeping_errno(|| {
        let before = recorder::active_epoch();
        // SAFETY: the caller says so.
        let started = unsafe { Options::read(options) }.and_then(front::start);
        if started.is_ok() && recorder::active_epoch() != before {
            then();
        }
        report(started)
    })
}

/// See [`Table`](super::Table).
pub extern "C" fn stop() {
    os::keeping_errno(recorder::stop);
}

/// # Safety
/// `path` must be null or terminated, and `reason` terminated.
pub unsafe extern "C" fn snapshot(path: *const c_char, reason: *const c_char) -> c_int {
    if path.is_null() {
        let cause = io::Error::new(io::ErrorKind::InvalidInput, "its path is NULL");
        return report(Err(Error::Io {
            action: "write the log",
            cause,
        }));
    }
    // SAFETY: the caller says so.
    let (path, reason) = unsafe { (CStr::from_ptr(path), CStr::from_ptr(reason)) };
    let path = OsStr::from_bytes(path.to_bytes()).as_ref();
    os::keeping_errno(|| report(recorder::snapshot(path, &reason.to_string_lossy())))
}

/// # Safety
/// `write` must accept `context`, and `reason` must be terminated.
pub unsafe extern "C" fn snapshot_to(
    write: Write,
    context: *mut c_void,
    reason: *const c_char,
) -> c_int {
    // SAFETY: the caller says so.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    let mut out = BufWriter::with_capacity(256 << 10, Callback { write, context });
    let written = recorder::snapshot_to(&mut out, &reason);
    report(written.and_then(|()| {
        out.flush().map_err(|cause| Error::Io {
            action: "write the log",
            cause,
        })
    }))
}

/// See [`Table`](super::Table).
pub extern "C" fn error() -> *const c_char {
    ERROR.with(Cell::as_ptr).cast()
}

/// # Safety
/// `bytes` must point to `count` bytes.
pub unsafe extern "C" fn warn(bytes: *const u8, count: usize) {
    // SAFETY: they are the parts of a slice.
    let text = str::from_utf8(unsafe { std::slice::from_raw_parts(bytes, count) });
    os::keeping_errno(|| front::warn(text.unwrap_or_default()));
}

/// Keeps the text of an error, and returns its number.
pub(crate) fn report(result: Result<(), Error>) -> c_int {
    let Err(error) = result else { return 0 };
    let text = error.to_string();
    keep_error(&text.as_bytes()[..text.floor_char_boundary(ERROR_BYTES - 1)]);
    code_of(&error)
}

/// Sets what [`error`] returns on this thread.
pub(crate) fn keep_error(text: &[u8]) {
    let (length, mut kept) = (text.len().min(ERROR_BYTES - 1), [0; ERROR_BYTES]);
    kept[..length].copy_from_slice(&text[..length]);
    ERROR.set(kept);
}

struct Callback {
    write: Write,
    context: *mut c_void,
}

impl io::Write for Callback {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the function accepts its context, and the parts of a slice.
        match unsafe { (self.write)(self.context, bytes.as_ptr(), bytes.len()) } {
            0 => Ok(bytes.len()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
