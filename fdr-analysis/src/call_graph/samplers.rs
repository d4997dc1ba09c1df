//! Sorts calls into the edges and vertices of a graph.

use std::hash::{Hash, Hasher};

use fdr_indexer::{Call, CallStatus, Entry, Thread};
use rustc_hash::FxHashSet;

use crate::statistics::Sampler;

/// A key for the calls along one edge: either the measured ones, or the incomplete ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Link {
    pub callee: u32,
    pub caller: Option<u32>,
    pub counts: bool,
}

impl Hash for Link {
    /// One word is hashed in place of four, since this is done for every call.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.caller.unwrap_or(0)) << 32 | u64::from(self.callee));
    }
}

#[inline]
fn counts(call: &Call<'_>, include_unwound: bool) -> bool {
    call.status == CallStatus::Complete || include_unwound && call.status == CallStatus::Unwound
}

pub(super) struct ByEdge {
    pub include_unwound: bool,
}

impl Sampler for ByEdge {
    type Key = Link;
    type Frame = Option<u32>;

    fn root(&self, _: usize, _: &Thread) -> Option<u32> {
        None
    }

    #[inline]
    fn enter(&self, entry: &Entry<'_>, _: &Option<u32>) -> Option<u32> {
        Some(entry.function)
    }

    #[inline]
    fn sample(
        &self,
        call: &Call<'_>,
        _: &Option<u32>,
        &caller: &Option<u32>,
    ) -> Option<(Link, u64)> {
        let counts = counts(call, self.include_unwound);
        let link = Link {
            callee: call.function,
            caller,
            counts,
        };
        (call.status != CallStatus::EntryLost && !call.continued)
            .then(|| (link, if counts { call.elapsed_ticks() } else { 0 }))
    }
}

/// [`ByEdge`], but the callees of the merged functions count as their callers'.
pub(super) struct ByEdgeMerging<'h> {
    pub edges: ByEdge,
    pub merged: &'h FxHashSet<u32>,
}

impl Sampler for ByEdgeMerging<'_> {
    type Key = Link;
    type Frame = Option<u32>;

    fn root(&self, _: usize, _: &Thread) -> Option<u32> {
        None
    }

    #[inline]
    fn enter(&self, entry: &Entry<'_>, &caller: &Option<u32>) -> Option<u32> {
        if self.merged.contains(&entry.function) {
            caller
        } else {
            Some(entry.function)
        }
    }

    #[inline]
    fn sample(
        &self,
        call: &Call<'_>,
        frame: &Option<u32>,
        caller: &Option<u32>,
    ) -> Option<(Link, u64)> {
        let is_kept = *frame == Some(call.function);
        self.edges.sample(call, frame, caller).filter(|_| is_kept)
    }
}

pub(super) struct ByFunction {
    pub include_unwound: bool,
    /// Calls of the others are left out.
    pub functions: FxHashSet<u32>,
}

impl Sampler for ByFunction {
    type Key = u32;
    type Frame = ();

    fn root(&self, _: usize, _: &Thread) {}

    #[inline]
    fn enter(&self, _: &Entry<'_>, (): &()) {}

    #[inline]
    fn sample(&self, call: &Call<'_>, (): &(), (): &()) -> Option<(u32, u64)> {
        let is_wanted =
            counts(call, self.include_unwound) && self.functions.contains(&call.function);
        is_wanted.then(|| (call.function, call.elapsed_ticks()))
    }
}
