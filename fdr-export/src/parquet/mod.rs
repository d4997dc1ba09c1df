//! Parquet: one of the [tables](crate::tables) of any number of logs, in one file.
//!
//! Each batch is a row group. The worker that made it also encodes it.

mod row_group;
mod schema;

use std::io::{self, Write};
use std::sync::Arc;

use fdr_indexer::{Archive, Log};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;

use crate::Error;
use crate::tables::{self, Job, Jobs, Selection, Table};

/// Logs that together are smaller than this share a row group.
const SMALL_BYTES: u64 = 3 << 19;

/// Writes the rows of each log in turn, and returns their number. It sets [`Selection::log_number`] itself.
pub fn write_parquet(
    logs: &Archive<'_>,
    table: Table,
    selection: &Selection,
    out: &mut (dyn Write + Send),
) -> Result<u64, Error> {
    let fields = table.fields();
    let schema = schema::of(fields).map_err(failed)?;
    let properties = Arc::new(schema::properties(fields));
    let mut file =
        SerializedFileWriter::new(out, schema, Arc::clone(&properties)).map_err(failed)?;
    let columns = file.schema_descr().columns().to_vec();
    logs.read(|wave| {
        let mut chosen = Vec::new();
        for (index, log) in wave {
            if table != Table::Calls || logs.keep_if_pairable(*index, log)? {
                let selection = Selection {
                    log_number: *index as u32,
                    ..selection.clone()
                };
                chosen.push((&**log, selection));
            }
        }
        tables::run_jobs(
            jobs(table, &chosen),
            fields,
            rayon::current_num_threads(),
            |batch| row_group::encode(batch, &columns, &properties),
            |group| {
                group
                    .and_then(|group| row_group::append(group, &mut file))
                    .map_err(failed)
            },
        )
    })?;
    Ok(file.close().map_err(failed)?.file_metadata().num_rows() as u64)
}

fn jobs<'a>(table: Table, logs: &'a [(&'a Log, Selection)]) -> Jobs<'a> {
    let mut rest = logs.iter().peekable();
    let next_logs = move || {
        let first = rest.next()?;
        let (mut bytes, mut group) = (first.0.size(), vec![first]);
        while let Some(next) = rest.next_if(|(log, _)| bytes + log.size() <= SMALL_BYTES) {
            bytes += next.0.size();
            group.push(next);
        }
        if group.len() == 1 {
            return Some(table.jobs(first.0, &first.1));
        }
        let all: Job<'a> = Box::new(move |rows| {
            group.into_iter().try_for_each(|(log, selection)| {
                rows.forget_keys();
                table.jobs(log, selection).try_for_each(|job| job(rows))
            })
        });
        Some(Box::new(std::iter::once(all)) as Jobs<'a>)
    };
    Box::new(std::iter::from_fn(next_logs).flatten())
}

fn failed(error: ParquetError) -> Error {
    Error::Write(io::Error::other(error))
}
