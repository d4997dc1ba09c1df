//! Internal: decompression, text decoding and YAML, which logs and instrumentation maps share.
//!
//! Input passes through the three in that order. [`Compression`] recognises gzip and zstd and gives a [`Decoder`],
//! [`decode_text`] turns text into UTF-8, and a [`YamlReader`] parses that as it goes. [`YamlKind`] tells a YAML log
//! from a map by its first bytes.

#![forbid(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

mod compression;
mod text;
mod yaml;

pub use compression::{Compression, Decoder, zlib_section, zstd_section};
pub use text::decode_text;
pub use yaml::{MAP_KEYS, Scalar, YamlError, YamlKind, YamlReader};
