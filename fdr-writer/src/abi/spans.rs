//! The table for spans.

use crate::state::site::SpanSite;
use crate::types::spans::{Beginning, Description, Lifetime, Poll};

/// One recorder's functions for spans. It is part of a [`Table`](super::Table), so it cannot change.
#[repr(C)]
pub struct SpanTable {
    pub(crate) begin: extern "C" fn(&SpanSite, &Description) -> Beginning,
    pub(crate) enter: extern "C" fn(&SpanSite, u32, u64) -> Poll,
    pub(crate) exit: extern "C" fn(Poll) -> u64,
    pub(crate) end: extern "C" fn(&SpanSite, &Lifetime),
    pub(crate) count_dropped: extern "C" fn(),
}
