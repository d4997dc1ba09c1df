//! Encodes a batch as a row group in memory, so that any worker can do it.
//!
//! The `parquet` crate could encode Arrow arrays for us, but its feature `arrow` adds 21 CPU-seconds to
//! the 146 of a debug build of `fdr`, or 14%.

use std::io::Write;
use std::ops::Range;

use bytes::Bytes;
use parquet::column::writer::{
    ColumnCloseResult, ColumnWriter, get_column_writer, get_typed_column_writer,
};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::tables::{Batch, Column, Strings, Values};

/// The rows that go to the encoder at a time, so that their copies stay in the cache.
const STRIDE: usize = 4096;

/// The pages of each column, and what the footer says of them.
pub(super) type RowGroup = Vec<(Bytes, ColumnCloseResult)>;

pub(super) fn encode(
    batch: Batch,
    columns: &[ColumnDescPtr],
    properties: &WriterPropertiesPtr,
) -> Result<RowGroup> {
    let encoded = batch
        .columns
        .into_iter()
        .zip(columns)
        .map(|(column, descriptor)| {
            let mut pages = TrackedWrite::new(Vec::new());
            let page_writer = Box::new(SerializedPageWriter::new(&mut pages));
            let writer = get_column_writer(descriptor.clone(), properties.clone(), page_writer);
            let closed = encode_column(column, batch.rows, writer)?;
            Ok((pages.into_inner()?.into(), closed))
        });
    encoded.collect()
}

pub(super) fn append(
    group: RowGroup,
    file: &mut SerializedFileWriter<impl Write + Send>,
) -> Result<()> {
    let mut writer = file.next_row_group()?;
    for (pages, closed) in group {
        writer.append_column(&pages, closed)?;
    }
    writer.close().map(drop)
}

/// How a column's rows relate to its items.
enum Shape<'a> {
    Required,
    Optional(&'a [bool]),
    Lists(&'a [i32]),
}

fn encode_column(
    column: Column,
    rows: usize,
    writer: ColumnWriter<'_>,
) -> Result<ColumnCloseResult> {
    let flat = column
        .valid
        .as_deref()
        .map_or(Shape::Required, Shape::Optional);
    match column.values {
        Values::Int(items) => write::<Int64Type>(writer, rows, flat, |item| items[item]),
        Values::Bool(items) => write::<BoolType>(writer, rows, flat, |item| items[item]),
        Values::Text(items) => write::<ByteArrayType>(writer, rows, flat, words(items)),
        Values::Bytes { offsets, items } => {
            let items = Bytes::from(items);
            write::<ByteArrayType>(writer, rows, flat, |row| {
                items.slice(span(&offsets, row)).into()
            })
        }
        Values::IntList { offsets, items } => {
            write::<Int64Type>(writer, rows, Shape::Lists(&offsets), |item| items[item])
        }
        Values::TextList { offsets, items } => {
            write::<ByteArrayType>(writer, rows, Shape::Lists(&offsets), words(items))
        }
    }
}

fn words(texts: Strings) -> impl Fn(usize) -> ByteArray {
    let words = Vec::from_iter(
        texts
            .words
            .into_iter()
            .map(|word| ByteArray::from(word.into_bytes())),
    );
    move |item| words[texts.codes[item] as usize].clone()
}

fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// Parquet stores no nulls. Definition levels say which rows have a value, and repetition levels where a
/// list continues.
fn write<T: DataType>(
    writer: ColumnWriter<'_>,
    rows: usize,
    shape: Shape<'_>,
    item: impl Fn(usize) -> T::T,
) -> Result<ColumnCloseResult> {
    let mut writer = get_typed_column_writer::<T>(writer);
    let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
    for start in (0..rows).step_by(STRIDE) {
        let stride = start..rows.min(start + STRIDE);
        match shape {
            Shape::Required => {
                values.extend(stride.map(&item));
                writer.write_batch(&values, None, None)?;
            }
            Shape::Optional(valid) => {
                definitions.extend(
                    valid[stride.clone()]
                        .iter()
                        .map(|&is_valid| i16::from(is_valid)),
                );
                values.extend(stride.filter(|&row| valid[row]).map(&item));
                writer.write_batch(&values, Some(&definitions), None)?;
            }
            Shape::Lists(offsets) => {
                for list in stride.map(|row| span(offsets, row)) {
                    definitions.push(i16::from(!list.is_empty()));
                    repetitions.push(0);
                    if !list.is_empty() {
                        definitions.resize(definitions.len() + list.len() - 1, 1);
                        repetitions.resize(definitions.len(), 1);
                        values.extend(list.map(&item));
                    }
                }
                writer.write_batch(&values, Some(&definitions), Some(&repetitions))?;
            }
        }
        values.clear();
        definitions.clear();
        repetitions.clear();
    }
    writer.close()
}
