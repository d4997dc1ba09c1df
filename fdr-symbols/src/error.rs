//! Why a map or a binary gives no names.

use std::io;

/// Why a map or a binary gives no names. The text leaves out the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be read or decompressed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is neither an ELF binary nor a YAML map.
    #[error(
        "this is {found}; a map is an instrumented ELF binary or the YAML that `llvm-xray extract` writes"
    )]
    #[non_exhaustive]
    NotAMap {
        /// What the file is instead.
        found: &'static str,
    },
    /// The binary has no sleds.
    #[error(
        "this binary has no XRay instrumentation map; build it with `clang -fxray-instrument \
         -fxray-instruction-threshold=1` or `rustc -Zinstrument-xray=always`, and do not link it with \
         gold's --gc-sections"
    )]
    NotInstrumented,
    /// Addresses cannot be looked up in this file.
    #[error("this is no plain ELF file")]
    NotElf,
    /// The binary is damaged.
    #[error("damaged ELF file: {cause}; pass the binary as the linker wrote it")]
    #[non_exhaustive]
    DamagedElf {
        /// What is wrong with it.
        cause: String,
    },
    /// The YAML is not a valid map.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    Yaml {
        /// The line, counted from 1.
        line: u64,
        /// What is wrong there.
        cause: String,
    },
    /// The binary cannot name the functions that were stripped when they were recorded.
    #[error("{cause}; pass the recorded binary as it was before stripping, or its debug file")]
    #[non_exhaustive]
    WrongBinary {
        /// How it differs from the one that is needed.
        cause: String,
    },
    /// The file was written to meanwhile.
    #[error("it changed while it was being read; try again, or read a copy")]
    Changed,
    /// Compressed data expands far more than any real map does.
    #[error(
        "the data expands beyond the limit of {} MiB plus {ratio} times its size; if it is a real map, decompress it first",
        allowance >> 20
    )]
    #[non_exhaustive]
    ExpandsTooFar {
        /// How many bytes may come out in any case.
        allowance: u64,
        /// How many more may come out for each compressed byte.
        ratio: u64,
    },
    /// YAML, or piped or compressed input, is too large to hold in memory.
    #[error("the map passes the limit of {} GiB; pass the binary, as a plain file", limit >> 30)]
    #[non_exhaustive]
    TooLarge {
        /// The limit in bytes.
        limit: u64,
    },
}
