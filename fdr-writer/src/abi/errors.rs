//! Errors as C sees them: a number, and a text for each thread.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use crate::Error;

const ERROR_BYTES: usize = 512;

thread_local! {
    // It has no destructor, so it can be used at any time in a thread's life.
    static ERROR: Cell<[u8; ERROR_BYTES]> = const { Cell::new([0; _]) };
}

/// The text of this thread's last error.
pub extern "C" fn error() -> *const c_char {
    ERROR.with(Cell::as_ptr).cast()
}

/// Keeps the text of an error, and returns its number.
pub(crate) fn report(result: Result<(), Error>) -> c_int {
    let Err(error) = result else { return 0 };
    let text = error.to_string();
    set_last_error(&text.as_bytes()[..text.floor_char_boundary(ERROR_BYTES - 1)]);
    code_of(&error)
}

/// Sets what [`error`] returns on this thread.
pub(crate) fn set_last_error(text: &[u8]) {
    let (length, mut kept) = (text.len().min(ERROR_BYTES - 1), [0; ERROR_BYTES]);
    kept[..length].copy_from_slice(&text[..length]);
    ERROR.set(kept);
}

/// The error number that stands for `error` in a [`Table`](super::Table) and in the C API.
fn code_of(error: &Error) -> c_int {
    match error {
        Error::AlreadyStarted => libc::EALREADY,
        Error::NotStarted => libc::ENODATA,
        Error::File { cause, .. } | Error::Io { cause, .. } => {
            cause.raw_os_error().unwrap_or(match cause.kind() {
                std::io::ErrorKind::InvalidInput => libc::EINVAL,
                std::io::ErrorKind::ArgumentListTooLong => libc::E2BIG,
                _ => libc::EIO,
            })
        }
        _ => libc::EINVAL,
    }
}
