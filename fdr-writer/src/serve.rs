//! This copy's recorder, as the functions of a [`Table`](crate::abi::Table).

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::io::{self, BufWriter, Write as _};
use std::os::unix::ffi::OsStrExt;

use fdr_ring::os;

use crate::abi::errors::report;
use crate::abi::{Options, Write};
use crate::state::recorder;
use crate::state::site::Site;
use crate::{Error, control, dispatch, thread, warning};

pub use crate::abi::errors::error;
pub use crate::unwind::backtrace;

/// See [`Table`](crate::abi::Table).
pub extern "C" fn enter(site: &Site) -> u64 {
    thread::enter_forwarded(site, None)
}

/// See [`Table`](crate::abi::Table).
pub extern "C" fn enter_with(site: &Site, argument: u64) -> u64 {
    thread::enter_forwarded(site, Some(argument))
}

/// See [`Table`](crate::abi::Table).
pub extern "C" fn exit(token: u64) {
    thread::exit_forwarded(token);
}

/// # Safety
/// `bytes` must be null, or point to `count` bytes.
pub unsafe extern "C" fn event(bytes: *const u8, count: usize) {
    if bytes.is_null() {
        return thread::event(&[]);
    }
    // SAFETY: `bytes` is not null, so it points to `count` readable bytes.
    thread::event(unsafe { std::slice::from_raw_parts(bytes, count) });
}

/// See [`Table`](crate::abi::Table).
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
        // SAFETY: `options` is null or points to a valid `fdr_options`.
        let started = unsafe { Options::read(options) }
            .and_then(|(settings, at_exit)| dispatch::start(&settings, at_exit.as_deref(), None));
        if started.is_ok() && recorder::active_epoch() != before {
            then();
        }
        report(started)
    })
}

/// See [`Table`](crate::abi::Table).
pub extern "C" fn stop() {
    os::keeping_errno(control::stop);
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
    // SAFETY: `path` is not null, so both strings are terminated.
    let (path, reason) = unsafe { (CStr::from_ptr(path), CStr::from_ptr(reason)) };
    let path = OsStr::from_bytes(path.to_bytes()).as_ref();
    os::keeping_errno(|| report(control::snapshot(path, &reason.to_string_lossy())))
}

/// # Safety
/// `write` must accept `context`, and `reason` must be terminated.
pub unsafe extern "C" fn snapshot_to(
    write: Write,
    context: *mut c_void,
    reason: *const c_char,
) -> c_int {
    // SAFETY: `reason` is a terminated string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    let mut out = BufWriter::with_capacity(256 << 10, Callback { write, context });
    let written = control::snapshot_to(&mut out, &reason);
    report(written.and_then(|()| {
        out.flush().map_err(|cause| Error::Io {
            action: "write the log",
            cause,
        })
    }))
}

/// # Safety
/// `bytes` must point to `count` bytes.
pub unsafe extern "C" fn warn(bytes: *const u8, count: usize) {
    // SAFETY: `bytes` points to `count` readable bytes.
    let text = str::from_utf8(unsafe { std::slice::from_raw_parts(bytes, count) });
    os::keeping_errno(|| warning::deliver(text.unwrap_or_default()));
}

struct Callback {
    write: Write,
    context: *mut c_void,
}

impl io::Write for Callback {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: `context` was given for this function, and the pointer and the length come from one slice.
        match unsafe { (self.write)(self.context, bytes.as_ptr(), bytes.len()) } {
            0 => Ok(bytes.len()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
