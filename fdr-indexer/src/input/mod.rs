//! Turns a path or a reader into the bytes of an FDR log.
//!
//! A plain file is mapped; anything else is first copied to a [`Spool`]. Basic-mode and YAML logs are
//! then transcoded into FDR blocks, so that one reader serves every format.

mod bus_error;
mod bytes;
mod identify;
mod mapped_file;
mod mapping;
mod prefetch;
mod source;
mod spool;
mod stream;
#[cfg(test)]
mod tests;
mod transcode;

pub use bus_error::catch_bus_errors;
pub(crate) use bytes::Bytes;
pub use mapped_file::Watch;
pub(crate) use prefetch::prefetch;
pub(crate) use source::Source;
pub use source::SourceFormat;
pub(crate) use spool::Spool;
