//! A table's columns as plain vectors, which rows are appended to.
//!
//! The layouts are Arrow's, so a stream moves the vectors into arrays. The Parquet encoder reads them
//! directly.

/// The kind of a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Int,
    Bool,
    Text,
    Bytes,
    IntList,
    TextList,
}

/// The name and type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    /// Unique in its table.
    pub name: &'static str,
    /// The kind of its values.
    pub kind: Type,
    /// Whether a row may have none. Lists and their items are never null.
    pub nullable: bool,
}

impl Field {
    pub(super) const fn required(name: &'static str, kind: Type) -> Self {
        Self {
            name,
            kind,
            nullable: false,
        }
    }

    pub(super) const fn optional(name: &'static str, kind: Type) -> Self {
        Self {
            name,
            kind,
            nullable: true,
        }
    }
}

/// Consecutive rows of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Batch {
    /// The number of rows.
    pub rows: usize,
    /// One for each of the table's fields.
    pub columns: Vec<Column>,
}

/// One field of each row in a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Column {
    /// One for each row. A null is stored as zero, false or empty.
    pub values: Values,
    /// For each row, whether it has a value. `None` if the field is not nullable.
    pub valid: Option<Vec<bool>>,
}

/// A column's values. Where there are `offsets`, row `i` has the items `offsets[i]..offsets[i + 1]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Values {
    /// Numbers.
    Int(Vec<i64>),
    /// Flags.
    Bool(Vec<bool>),
    /// Names.
    Text(Strings),
    /// Any data.
    Bytes { offsets: Vec<i32>, items: Vec<u8> },
    /// Lists of numbers.
    IntList { offsets: Vec<i32>, items: Vec<i64> },
    /// Lists of names.
    TextList { offsets: Vec<i32>, items: Strings },
}

/// Dictionary-encoded strings. Each batch has a dictionary of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Strings {
    /// For each string, its index in `words`.
    pub codes: Vec<i32>,
    /// The dictionary: each distinct string once.
    pub words: Vec<String>,
}
