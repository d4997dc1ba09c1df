//! A flight recorder for programs that use the `tracing` crate.
//!
//! [`layer`] writes spans and events into [`fdr_writer`]'s ring. Each time that a span is entered is
//! a call on that thread, and its whole lifetime is recorded when it closes.
//!
//! ```
//! use tracing_subscriber::prelude::*;
//!
//! tracing_subscriber::registry().with(fdr_tracing::layer()).init();
//!
//! tracing::info_span!("handle", id = 7).in_scope(|| tracing::info!("cache miss"));
//!
//! let mut log = Vec::new();
//! if let Err(error) = fdr_tracing::snapshot_to(&mut log) {
//!     eprintln!("no log: {error}");
//! }
//! ```

#![forbid(unsafe_code)]
#![warn(unnameable_types, unreachable_pub)]

mod fields;
mod polls;
mod recorder;
mod table;

pub use fdr_writer::{Config, Error, snapshot, snapshot_to, stop};
pub use recorder::Layer;

/// Makes a layer, and starts recording with the default [`Config`] unless a recording is on.
pub fn layer() -> Layer {
    if !fdr_writer::is_recording() {
        fdr_writer::start();
    }
    Layer::default()
}

/// Makes a layer, and starts recording with `config`.
///
/// If that fails, the program runs on, and standard error is told why once.
pub fn layer_with(config: Config) -> Layer {
    config.start();
    Layer::default()
}

/// The Rust blocks of the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../docs/reference/tracing.md")]
    struct Tracing;
}
