//! Tables behind Arrow's PyCapsule interface.

use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, Schema, SchemaRef};
use fdr_export::tables::{self, Selection};
use fdr_indexer::Log;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::raise_other;
use crate::pool;

fn table_named(name: &str) -> PyResult<tables::Table> {
    Ok(match name {
        "calls" => tables::Table::Calls,
        "events" => tables::Table::Events,
        "samples" => tables::Table::Samples,
        "phases" => tables::Table::Phases,
        "waits" => tables::Table::Waits,
        "blocks" => tables::Table::Blocks,
        _ => return Err(PyValueError::new_err(format!("there is no table `{name}`"))),
    })
}

fn schema_capsule<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    let schema = FFI_ArrowSchema::try_from(schema)
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    PyCapsule::new_with_value(py, schema, c"arrow_schema")
}

/// The schema of the table `name`, which is the same for all logs.
#[pyfunction]
pub fn schema<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyCapsule>> {
    schema_capsule(py, &table_named(name)?.schema())
}

/// Rows that polars, pandas, DuckDB and pyarrow read in batches. Each reader starts from the first.
#[pyclass(frozen, module = "fdr_trace")]
pub struct Table(Arc<Source>);

struct Source {
    log: Arc<Log>,
    table: tables::Table,
    selection: Selection,
    /// For each field of `schema`, its place among the table's. None is there twice.
    places: Vec<usize>,
    schema: SchemaRef,
    /// Called after the last batch, when the log's warnings are complete.
    on_end: Py<PyAny>,
}

impl Table {
    pub fn new(
        log: Arc<Log>,
        name: &str,
        columns: Option<Vec<String>>,
        selection: Selection,
        on_end: Py<PyAny>,
    ) -> PyResult<Self> {
        let table = table_named(name)?;
        let all = table.schema();
        let known: Vec<_> = all
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect();
        let mut places = Vec::new();
        for column in columns.unwrap_or_else(|| known.iter().map(|&name| name.into()).collect()) {
            let message = match known.iter().position(|&name| name == column) {
                Some(place) if !places.contains(&place) => {
                    places.push(place);
                    continue;
                }
                Some(_) => format!("the column `{column}` is named twice"),
                None => format!(
                    "{name} have no column `{column}`; they have {}",
                    known.join(", ")
                ),
            };
            return Err(PyValueError::new_err(message));
        }
        let fields = places.iter().map(|&place| all.field(place).clone());
        let schema = Schema::new(Vec::from_iter(fields)).into();
        Ok(Self(Arc::new(Source {
            log,
            table,
            selection,
            places,
            schema,
            on_end,
        })))
    }
}

#[pymethods]
impl Table {
    /// The columns' names.
    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.0
            .schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect()
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        schema_capsule(py, &self.0.schema)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer keep its own schema; the reader then casts.
        drop(requested_schema);
        let reader = Reader {
            source: Arc::clone(&self.0),
            batches: None,
        };
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }

    fn __repr__(&self) -> String {
        format!(
            "<fdr_trace.Table of {}: {}>",
            self.0.log.name(),
            self.columns().join(", ")
        )
    }
}

struct Reader {
    source: Arc<Source>,
    /// Started by the first read, since some readers open a stream only for its schema.
    batches: Option<tables::Stream>,
}

impl Reader {
    fn read(&mut self, py: Python<'_>) -> PyResult<Option<RecordBatch>> {
        py.check_signals()?;
        let source = &*self.source;
        let pool = pool::get(py)?;
        let next = py.detach(|| {
            let batches = self.batches.get_or_insert_with(|| {
                tables::stream_in(
                    pool,
                    Arc::clone(&source.log),
                    source.table,
                    source.selection.clone(),
                )
                .project(&source.places)
            });
            batches.next().map(|batch| batch.map_err(raise_other))
        });
        if next.is_none() {
            source.on_end.call0(py)?;
        }
        next.transpose()
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    /// Some readers hold the GIL here and some do not. Taking it first lets us release it for both.
    fn next(&mut self) -> Option<Self::Item> {
        // The message becomes a C string.
        let read = Python::try_attach(|py| {
            self.read(py)
                .map_err(|error| error.to_string().replace('\0', "\\0"))
        });
        read.unwrap_or_else(|| Err("Python is shutting down".into()))
            .map_err(|message| ArrowError::ExternalError(message.into()))
            .transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.source.schema)
    }
}
