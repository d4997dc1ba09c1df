//! The bytes of LLVM XRay logs: parsers, encoders, and the extensions that `fdr` adds.
//!
//! A log is a [`Header`] and then records: [`Record`]s in FDR mode, [`BasicRecord`]s in basic mode.
//! Parsed records borrow from the input. [`visit_records`] hands those of a byte slice to a
//! [`RecordVisitor`], such as the [`BlockVerifier`]. What XRay has no record for travels in custom
//! events, as an [`Extension`].
//!
//! Nearly all of a log is function records, so a [`FunctionRun`] decodes those in bulk.
//!
//! To write, a [`BlockWriter`] makes one block from events with absolute ticks, and a [`SideWriter`]
//! packs samples and phases into blocks of their own. A [`LogBuilder`] makes a whole log of any version,
//! record by record, and suits tests. Nothing here does any I/O.
//!
//! ```
//! use fdr_format::{BlockVerifier, Header, LogBuilder, visit_records};
//!
//! let mut builder = LogBuilder::new(Header::fdr(5, 1_000_000_000, 4096));
//! builder.begin_block(1, 2, 1000).enter(7, 0).exit(7, 25);
//! let log = builder.finish();
//!
//! let header = Header::parse(&log)?;
//! let mut verifier = BlockVerifier::new(header.version);
//! visit_records(&log[Header::SIZE..], Header::SIZE as u64, header.version, &mut verifier)?;
//! assert!(verifier.finish().is_empty());
//! # Ok::<(), fdr_format::ParseError>(())
//! ```

#![forbid(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

mod arguments;
mod basic;
mod block_writer;
mod builder;
mod encode;
mod error;
pub mod extension;
mod header;
mod parse;
mod record;
mod run;
mod side_writer;
mod verify;
mod visitor;

pub use arguments::Arguments;
pub use basic::BasicRecord;
pub use block_writer::{BlockWriter, Preamble};
pub use builder::LogBuilder;
pub use error::ParseError;
pub use extension::Extension;
pub use header::{Header, Mode};
pub use record::{EventTime, FunctionKind, FunctionRecord, Record, RecordKind, Wallclock};
pub use run::{FunctionRun, FunctionWord};
pub use side_writer::SideWriter;
pub use verify::{BlockVerifier, OrderFault};
pub use visitor::{RecordVisitor, visit_records};
