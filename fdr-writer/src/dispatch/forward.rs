//! The Rust API, in terms of another copy's [`Table`].

use std::any::Any;
use std::ffi::{CStr, CString, c_int, c_void};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use fdr_ring::Settings;

use crate::Error;
use crate::abi::{Options, Table};

/// Where a log goes, and why it stopped going there.
struct Destination<'a> {
    out: &'a mut dyn Write,
    outcome: Result<io::Result<()>, Box<dyn Any + Send>>,
}

impl Table {
    pub(crate) fn forward_event(&self, payload: &[u8]) {
        // SAFETY: the pointer and the length come from one slice.
        unsafe { (self.event)(payload.as_ptr(), payload.len()) }
    }

    pub(crate) fn forward_start(&self, settings: &Settings) -> Result<(), Error> {
        // SAFETY: the options are valid for the call.
        match Options::with(settings, |options| unsafe { (self.start)(options) })? {
            0 => Ok(()),
            libc::EALREADY => Err(Error::AlreadyStarted),
            code => {
                // SAFETY: the text lasts until this thread's next failure.
                let text = unsafe { CStr::from_ptr((self.error)()) }.to_string_lossy();
                Err(Error::Io {
                    action: "start libfdr_runtime",
                    cause: io::Error::new(io::Error::from_raw_os_error(code).kind(), text),
                })
            }
        }
    }

    pub(crate) fn forward_snapshot(
        &self,
        path: &Path,
        reason: &str,
    ) -> Result<io::Result<()>, Error> {
        match CString::new(path.as_os_str().as_bytes()) {
            Ok(path) => {
                // SAFETY: both strings are terminated.
                outcome(unsafe { (self.snapshot)(path.as_ptr(), terminated(reason).as_ptr()) })
            }
            Err(error) => Ok(Err(error.into())),
        }
    }

    pub(crate) fn forward_snapshot_to(
        &self,
        out: &mut dyn Write,
        reason: &str,
    ) -> Result<io::Result<()>, Error> {
        let mut destination = Destination {
            out,
            outcome: Ok(Ok(())),
        };
        // SAFETY: `write` gets the destination, which outlives the call.
        let code = unsafe {
            (self.snapshot_to)(
                write,
                (&raw mut destination).cast(),
                terminated(reason).as_ptr(),
            )
        };
        match destination.outcome {
            Ok(Ok(())) => Ok(outcome(code)?.and_then(|()| destination.out.flush())),
            Ok(failed) => Ok(failed),
            Err(panic) => panic::resume_unwind(panic),
        }
    }
}

/// Keeps an error or a panic of the program's writer in the [`Destination`], since neither can pass through C.
unsafe extern "C" fn write(destination: *mut c_void, bytes: *const u8, count: usize) -> c_int {
    // SAFETY: the context is the `Destination` that `forward_snapshot_to` gave, and `bytes` points to `count` bytes.
    let (destination, bytes) = unsafe {
        (
            &mut *destination.cast::<Destination>(),
            std::slice::from_raw_parts(bytes, count),
        )
    };
    if let Ok(Ok(())) = destination.outcome {
        destination.outcome =
            panic::catch_unwind(AssertUnwindSafe(|| destination.out.write_all(bytes)));
    }
    if let Ok(Ok(())) = destination.outcome {
        0
    } else {
        libc::EIO
    }
}

fn outcome(code: c_int) -> Result<io::Result<()>, Error> {
    match code {
        0 => Ok(Ok(())),
        libc::ENODATA => Err(Error::NotStarted),
        code => Ok(Err(io::Error::from_raw_os_error(code))),
    }
}

fn terminated(reason: &str) -> CString {
    CString::new(reason.replace('\0', " ")).unwrap_or_default()
}
