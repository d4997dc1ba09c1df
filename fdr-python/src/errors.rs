//! Chooses the exception for an error.

use std::io;

use fdr_indexer::InputError;
use fdr_report::{Error, Usage};
use pyo3::exceptions::{PyIsADirectoryError, PyValueError};
use pyo3::prelude::*;

pyo3::import_exception!(fdr_trace._errors, FdrError);
pyo3::import_exception!(fdr_trace._errors, FormatError);
pyo3::import_exception!(fdr_trace._errors, FunctionError);

/// The exception, with the message that `fdr` would print, unless that is about flags.
pub fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    let os_error = |cause: &io::Error| io::Error::new(cause.kind(), message.clone()).into();
    match error {
        Error::Usage(usage) => PyValueError::new_err(in_arguments(&usage)),
        Error::Read(fdr_indexer::Error::Input { cause, .. }) => match cause {
            InputError::Io(cause) => os_error(&cause),
            InputError::Folder => PyIsADirectoryError::new_err(message),
            _ => FormatError::new_err(message),
        },
        Error::Map {
            cause: fdr_symbols::Error::Io(cause),
            ..
        } => os_error(&cause),
        Error::Map { .. } => FormatError::new_err(message),
        Error::Function { .. }
        | Error::AnalysisOf {
            cause: fdr_analysis::Error::Function(_),
            ..
        } => FunctionError::new_err(message),
        _ => FdrError::new_err(message),
    }
}

/// The exception for an error that has no type of its own.
pub fn raise_other(error: impl ToString) -> PyErr {
    FdrError::new_err(error.to_string())
}

/// What is wrong, in the names of Python's arguments.
fn in_arguments(usage: &Usage) -> String {
    match usage {
        Usage::NoLog => usage.to_string(),
        Usage::FromAfterTo => "start is later than end; both count from the log's start".into(),
        Usage::NoFunction { why } => {
            format!("name the function to explain ({why}); slowest() shows the slow ones")
        }
        Usage::StackOptionsForCalls => {
            "classes, root, lines and keep_allocator are for samples and allocs; \
             cut(function=...) narrows a tree of calls"
                .into()
        }
    }
}
