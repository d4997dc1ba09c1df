//! The backend of the spans of `fdr-tracing`. Nothing here locks or allocates.

use crate::abi;
use crate::abi::spans::SpanTable;
use crate::types::spans::{Beginning, Description, Lifetime, Poll};

pub use crate::state::site::SpanSite;

#[inline]
fn table() -> &'static SpanTable {
    abi::primary().map_or(&SpanTable::OWN, |primary| primary.spans)
}

/// Begins a span. It writes no record.
#[inline]
pub fn begin(site: &SpanSite, description: &Description) -> Beginning {
    (table().begin)(site, description)
}

/// Records the entry of a poll, if the recording `epoch` is still on.
#[inline]
pub fn enter(site: &SpanSite, epoch: u32, number: u64) -> Poll {
    (table().enter)(site, epoch, number)
}

/// Records the exit of a poll, on the thread that entered it, and returns how many ticks it took.
#[inline]
pub fn exit(poll: Poll) -> u64 {
    (table().exit)(poll)
}

/// Records a span's lifetime, and applies its rule.
#[inline]
pub fn end(site: &SpanSite, lifetime: &Lifetime) {
    (table().end)(site, lifetime);
}

/// Counts an event that the caller could not keep.
pub fn count_dropped() {
    (table().count_dropped)();
}
