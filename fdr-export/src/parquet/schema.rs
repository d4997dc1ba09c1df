//! A table's fields as Parquet's types and encodings.

use std::sync::Arc;

use parquet::basic::{Compression, Encoding};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnPath, TypePtr};

use crate::tables::{Field, Type};

pub(super) fn of(fields: &[Field]) -> Result<TypePtr> {
    let declare = |&Field {
                       name,
                       kind,
                       nullable,
                   }: &Field| {
        let presence = if nullable { "optional" } else { "required" };
        let list = |element| {
            format!(
                "required group {name} (LIST) {{ repeated group list {{ required {element}; }} }}"
            )
        };
        match kind {
            Type::Int => format!("{presence} int64 {name};"),
            Type::Bool => format!("{presence} boolean {name};"),
            Type::Text => format!("{presence} binary {name} (STRING);"),
            Type::Bytes => format!("{presence} binary {name};"),
            Type::IntList => list("int64 element"),
            Type::TextList => list("binary element (STRING)"),
        }
    };
    let fields = Vec::from_iter(fields.iter().map(declare)).join("\n");
    parse_message_type(&format!("message fdr {{ {fields} }}")).map(Arc::new)
}

/// Times and ids rise in small steps, so they are stored as differences. Their ranges let a query skip row groups.
pub(super) fn properties(fields: &[Field]) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_created_by(concat!("fdr version ", env!("CARGO_PKG_VERSION")).into())
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_data_page_row_count_limit(usize::MAX)
        .set_write_batch_size(8192);
    for field in fields.iter().filter(|field| field.kind == Type::Int) {
        let path = || ColumnPath::from(field.name);
        properties = properties
            .set_column_dictionary_enabled(path(), false)
            .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED)
            .set_column_statistics_enabled(path(), EnabledStatistics::Chunk);
    }
    properties.build()
}
