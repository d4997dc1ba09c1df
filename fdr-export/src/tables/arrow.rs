//! Fields and columns as Arrow's types. Vectors of values are moved, not copied.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, DictionaryArray, Int32Array, Int64Array, ListArray,
    StringArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};

use super::{Column, Strings, Type, Values};

pub(super) fn field(field: &super::Field) -> Field {
    Field::new(field.name, data_type(field.kind), field.nullable)
}

fn data_type(kind: Type) -> DataType {
    match kind {
        Type::Int => DataType::Int64,
        Type::Bool => DataType::Boolean,
        Type::Text => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
        Type::Bytes => DataType::Binary,
        Type::IntList => DataType::List(item(Type::Int)),
        Type::TextList => DataType::List(item(Type::Text)),
    }
}

fn item(kind: Type) -> FieldRef {
    Field::new_list_field(data_type(kind), true).into()
}

pub(super) fn array(column: Column) -> Result<ArrayRef, ArrowError> {
    let nulls = column
        .valid
        .filter(|valid| !valid.iter().fold(true, |all, &one| all & one));
    let nulls = nulls.map(|valid| NullBuffer::new(bits(&valid)));
    let bounds = |offsets: Vec<i32>| OffsetBuffer::new(offsets.into());
    Ok(match column.values {
        Values::Int(numbers) => Arc::new(Int64Array::try_new(numbers.into(), nulls)?),
        Values::Bool(flags) => Arc::new(BooleanArray::new(bits(&flags), nulls)),
        Values::Text(texts) => dictionary(texts, nulls)?,
        Values::Bytes { offsets, items } => Arc::new(BinaryArray::try_new(
            bounds(offsets),
            Buffer::from_vec(items),
            nulls,
        )?),
        Values::IntList { offsets, items } => {
            let items = Arc::new(Int64Array::from(items));
            Arc::new(ListArray::try_new(
                item(Type::Int),
                bounds(offsets),
                items,
                nulls,
            )?)
        }
        Values::TextList { offsets, items } => {
            let items = dictionary(items, None)?;
            Arc::new(ListArray::try_new(
                item(Type::Text),
                bounds(offsets),
                items,
                nulls,
            )?)
        }
    })
}

fn bits(flags: &[bool]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(flags.len(), |index| flags[index])
}

fn dictionary(mut texts: Strings, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
    // A null has code 0, which a reader may look up before it masks it.
    if texts.words.is_empty() && !texts.codes.is_empty() {
        texts.words.push(String::new());
    }
    let codes = Int32Array::try_new(texts.codes.into(), nulls)?;
    let words = Arc::new(StringArray::from(texts.words));
    Ok(Arc::new(DictionaryArray::try_new(codes, words)?))
}
