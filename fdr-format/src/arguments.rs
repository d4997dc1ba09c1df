//! The logged arguments of a call.

use std::fmt;

use byteorder::{ByteOrder, LE};

use crate::record::{Record, RecordKind};

/// The logged arguments of one call, read where they lie in the log.
#[derive(Clone, Copy, Default)]
pub struct Arguments<'a> {
    /// Starts at the first value.
    bytes: &'a [u8],
    /// Whether the values lie in CallArgument records, and not side by side.
    in_records: bool,
}

impl<'a> Arguments<'a> {
    /// The values of the whole CallArgument records that `input` starts with, and the bytes after them.
    #[inline]
    pub fn split_records(input: &'a [u8]) -> (Self, &'a [u8]) {
        let (records, _) = input.as_chunks::<{ Record::METADATA_SIZE }>();
        let count = records
            .iter()
            .take_while(|record| record[0] == RecordKind::CallArgument.tag())
            .count();
        let (records, rest) = input.split_at(count * Record::METADATA_SIZE);
        (
            Self {
                bytes: records.get(1..).unwrap_or_default(),
                in_records: true,
            },
            rest,
        )
    }

    /// Little-endian values that lie side by side.
    pub fn packed(values: &'a [[u8; 8]]) -> Self {
        Self {
            bytes: values.as_flattened(),
            in_records: false,
        }
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = u64> + use<'a> {
        self.bytes
            .chunks(if self.in_records {
                Record::METADATA_SIZE
            } else {
                8
            })
            .map(LE::read_u64)
    }
}

impl PartialEq for Arguments<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Arguments<'_> {}

impl fmt::Debug for Arguments<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
