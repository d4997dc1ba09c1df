//! Why a file cannot be read as a log.

use std::io;

/// Why a file cannot be read as a log. The text is one line, and leaves out the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// Reading the file, or keeping a temporary copy, failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The path is a folder's.
    #[error("this is a folder; pass a log in it")]
    Folder,
    /// There are no bytes at all.
    #[error("the file is empty; check that the program flushed its log before it ended")]
    Empty,
    /// The file ends inside the header.
    #[error(
        "the file ends at byte {len}, and a log's header alone has 32; check that it was written and copied whole"
    )]
    #[non_exhaustive]
    TooShort {
        /// The file's length.
        len: u64,
    },
    /// The file is something else.
    #[error("at byte 0: this is {found}, not an XRay log; {advice}")]
    #[non_exhaustive]
    NotALog {
        /// What it is.
        found: &'static str,
        /// What to try.
        advice: &'static str,
    },
    /// The header is that of a log, in a version that this release does not know.
    #[error(
        "at byte 0: the log has version {version}, and this fdr reads versions 1 to {newest} of its mode; try a newer fdr"
    )]
    #[non_exhaustive]
    UnsupportedVersion {
        /// The log's version.
        version: u16,
        /// The newest known version of the log's mode.
        newest: u16,
    },
    /// Compressed data fails before any of the log has come out.
    #[error("at byte {offset}: cannot decompress: {cause}; check the file with `{format} -t`")]
    #[non_exhaustive]
    Compression {
        /// `gzip` or `zstd`.
        format: &'static str,
        /// How far the compressed data had been read.
        offset: u64,
        /// What the decompressor said.
        cause: String,
    },
    /// Compressed data expands far more than any real log does.
    #[error(
        "at byte {offset}: the data expands beyond the limit of {} MiB plus {ratio} times its size; if it is a real log, decompress it first",
        allowance >> 20
    )]
    #[non_exhaustive]
    ExpandsTooFar {
        /// How far the compressed data had been read.
        offset: u64,
        /// How many bytes may come out in any case.
        allowance: u64,
        /// How many more may come out for each compressed byte.
        ratio: u64,
    },
    /// Piped or compressed input does not end.
    #[error(
        "at byte {limit}: piped or compressed input passes the limit of {} GiB; pass the log as a plain file",
        limit >> 30
    )]
    #[non_exhaustive]
    TooLong {
        /// The limit in bytes.
        limit: u64,
    },
    /// A basic-mode or YAML log names more threads than the limit.
    #[error(
        "at byte {offset}: the log passes the limit of {limit} threads; if it is a real log, split it"
    )]
    #[non_exhaustive]
    TooManyThreads {
        /// Where the first record of one thread too many lies.
        offset: u64,
        /// The limit.
        limit: usize,
    },
    /// A YAML log has a mistake.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Yaml {
        /// The line, counted from 1.
        line: u64,
        /// What is wrong there.
        cause: String,
    },
}
