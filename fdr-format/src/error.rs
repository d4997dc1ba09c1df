//! Why bytes could not be parsed.

/// A header or record that cannot be parsed. Offsets count from the start of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "the messages describe the variants and their fields"
)]
pub enum ParseError {
    #[error("the data ends inside the record at byte {offset}")]
    Cut { offset: u64 },
    #[error("the header names mode {mode}, which is neither basic (0) nor FDR (1)")]
    UnknownMode { mode: u16 },
    #[error("the header names version {version}; this mode has versions 1 to {newest}")]
    UnsupportedVersion { version: u16, newest: u16 },
    #[error("the record at byte {offset} has the unknown kind {kind}")]
    UnknownKind { offset: u64, kind: u16 },
    #[error("the record at byte {offset} has kind {kind}, which version {version} does not have")]
    KindNotInVersion { offset: u64, kind: u8, version: u16 },
    #[error("the event at byte {offset} has the negative size {size}")]
    NegativeSize { offset: u64, size: i32 },
    #[error("there are zeros in place of a record at byte {offset}")]
    Zeros { offset: u64 },
}

/// The result of nom's field parsers, which fail only when the input ends.
pub(crate) type Fields<'a, T> = nom::IResult<&'a [u8], T, ()>;

/// Names the record whose fields ran past the end of the input.
pub(crate) fn or_truncated<T>(
    fields: Fields<'_, T>,
    offset: u64,
) -> Result<(&[u8], T), ParseError> {
    fields.map_err(|_| ParseError::Cut { offset })
}
