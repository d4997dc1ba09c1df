//! Starts and stops this copy's recorder, and takes its snapshots.

pub mod attach;
mod snapshot;
mod start;

pub use snapshot::{snapshot, snapshot_to};
pub use start::{start, stop};
