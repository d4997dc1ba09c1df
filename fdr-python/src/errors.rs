//! Chooses the exception for an error.

use std::io;

use fdr_indexer::{Error, InputError};
use pyo3::exceptions::{PyIsADirectoryError, PyValueError};
use pyo3::prelude::*;

pyo3::import_exception!(fdr_trace._errors, FdrError);
pyo3::import_exception!(fdr_trace._errors, FormatError);
pyo3::import_exception!(fdr_trace._errors, FunctionError);

/// The exception, with the message that `fdr` would print.
pub fn raise(error: anyhow::Error) -> PyErr {
    let message = format!("{error:#}");
    let os_error = |cause: &io::Error| io::Error::new(cause.kind(), message.clone()).into();
    if let Some(Error::Input { cause, .. }) = error.downcast_ref() {
        return match cause {
            InputError::Io(cause) => os_error(cause),
            InputError::Folder => PyIsADirectoryError::new_err(message),
            _ => FormatError::new_err(message),
        };
    }
    if let Some(fdr_symbols::Error::Io(cause)) = error.downcast_ref() {
        os_error(cause)
    } else if error.is::<fdr_symbols::LookupError>() {
        FunctionError::new_err(message)
    } else if error.is::<fdr_symbols::Error>() {
        FormatError::new_err(message)
    } else if let Some(usage) = fdr_cli::embed::wrong_usage(&error) {
        PyValueError::new_err(usage)
    } else {
        FdrError::new_err(message)
    }
}
