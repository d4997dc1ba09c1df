//! Tables as Arrow record batches. `consumers/` has the tests in pyarrow, polars, DuckDB and Spark.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use fdr_export::tables::{Selection, Stream, Table, stream};
use fdr_fixtures::logs::{self, SQLITE};
use fdr_indexer::Log;
use pretty_assertions::assert_eq;

use crate::support::open;

fn rows_of(log: Log, table: Table) -> Stream {
    stream(log.into(), table, Selection::default())
}

fn numbers<'b>(batch: &'b RecordBatch, column: &str) -> &'b [i64] {
    batch[column].as_primitive::<Int64Type>().values()
}

#[test]
fn every_table_has_rows_of_its_schema() {
    for (table, file) in [
        (Table::Calls, "spans-v1.fdr"),
        (Table::Events, "spans-v1.fdr"),
        (Table::Samples, "samples-v1.fdr"),
        (Table::Phases, "phases-v1.fdr"),
        (Table::Blocks, "phases-v1.fdr"),
    ] {
        let log = Log::open(logs::checkout().join("testdata/formats").join(file)).unwrap();
        let batch = rows_of(log, table).next().unwrap().unwrap();
        assert_eq!(*batch.schema(), table.schema());
        assert!(batch.num_rows() > 0);
    }
}

#[test]
fn a_projection_has_its_columns_in_its_order() {
    let calls = || rows_of(open(&logs::two_threads()), Table::Calls);
    let indices = ["duration_ns", "tid"].map(|name| Table::Calls.schema().index_of(name).unwrap());
    let batch = calls().project(&indices).next().unwrap().unwrap();
    assert_eq!(
        batch,
        calls().next().unwrap().unwrap().project(&indices).unwrap()
    );
    assert_eq!(numbers(&batch, "duration_ns"), [1_000_000; 6]);
    assert_eq!(numbers(&batch, "tid"), [10, 10, 10, 20, 20, 20]);
    assert_eq!(calls().project(&[]).next().unwrap().unwrap().num_rows(), 6);
}

#[test]
fn the_batches_of_a_large_table_are_in_order() {
    let (mut times, mut batches) = (Vec::<i64>::new(), 0);
    for batch in rows_of(open(&logs::read(SQLITE)), Table::Events) {
        times.extend(numbers(&batch.unwrap(), "time_ns"));
        batches += 1;
    }
    assert!(batches > 2 && times.is_sorted());
    assert_eq!(times.len(), 1_168_846);
}
