//! Python's arguments as the parts of a query. Times are nanoseconds.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::time::Duration;

use fdr_analysis::tree::Subject;
use fdr_report::explain::Choice;
use fdr_report::input::{self, SUBJECTS};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The nanoseconds in `text`, which is the value of the argument `name`.
#[pyfunction]
pub fn parse_time(name: &str, text: &str) -> PyResult<u64> {
    let time = fdr_units::parse_duration(text).map_err(|advice| invalid(name, text, advice))?;
    Ok(time.as_nanos().try_into().unwrap_or(u64::MAX))
}

fn invalid(name: &str, value: &str, advice: impl Display) -> PyErr {
    PyValueError::new_err(format!("invalid value '{value}' for {name}: {advice}"))
}

/// The part of a log to keep.
#[pyclass(frozen, module = "fdr_trace._native")]
pub struct Cut(pub input::Cut);

#[pymethods]
impl Cut {
    #[new]
    #[pyo3(signature = (*, threads=None, start=None, end=None, functions=None, min_duration=None))]
    fn new(
        threads: Option<Vec<u32>>,
        start: Option<u64>,
        end: Option<u64>,
        functions: Option<Vec<String>>,
        min_duration: Option<u64>,
    ) -> Self {
        Self(input::Cut {
            threads: threads.unwrap_or_default(),
            from: start.map(Duration::from_nanos),
            to: end.map(Duration::from_nanos),
            functions: functions.unwrap_or_default(),
            min_duration: min_duration.map(Duration::from_nanos),
        })
    }
}

/// The value of `above`.
#[derive(FromPyObject)]
pub enum Limit {
    Nanoseconds(u64),
    Text(String),
}

/// The calls to explain. At most one of the arguments may be given.
pub fn choice(
    above: Option<Limit>,
    call: Option<NonZeroUsize>,
    arg: Option<u64>,
    at: Option<u64>,
) -> PyResult<Choice> {
    let above = above.map(|limit| match limit {
        Limit::Nanoseconds(time) => Ok(Choice::Above(Duration::from_nanos(time))),
        Limit::Text(text) => Choice::above(&text).map_err(|advice| invalid("above", &text, advice)),
    });
    let choices = [
        ("above", above.transpose()?),
        ("call", call.map(Choice::Rank)),
        ("arg", arg.map(Choice::Argument)),
        ("at", at.map(Duration::from_nanos).map(Choice::At)),
    ];
    let mut given = choices
        .into_iter()
        .filter_map(|(name, choice)| Some((name, choice?)));
    match (given.next(), given.next()) {
        (Some((first, _)), Some((second, _))) => Err(PyValueError::new_err(format!(
            "{first} cannot be used with {second}"
        ))),
        (only, _) => Ok(only.map(|(_, choice)| choice).unwrap_or_default()),
    }
}

/// The value of `of`.
pub fn subject(name: &str) -> PyResult<Subject> {
    let found = SUBJECTS.iter().find(|(_, known)| *known == name);
    found.map(|&(subject, _)| subject).ok_or_else(|| {
        let known = SUBJECTS.map(|(_, name)| name).join(", ");
        invalid("of", name, format!("give one of {known}"))
    })
}
