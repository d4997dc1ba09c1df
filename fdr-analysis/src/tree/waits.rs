//! The distinct stacks of waits. Each ends in a leaf that names the libc call.

use std::collections::BTreeMap;

use fdr_indexer::LogSet;
use rustc_hash::FxHashMap;

use super::stacks::{Amounts, Recorded};
use super::{Amount, ThreadKey};

/// A call with more targets, as a server's `read` has with its clients, is one leaf without any.
const MAX_TARGETS: usize = 8;

/// Sums the waits by stack and by index into `threads`. Returns the names of the leaves too.
pub(super) fn distinct<'a>(logs: &'a LogSet, threads: &[ThreadKey]) -> (Amounts<'a>, Vec<String>) {
    let waits = || {
        let logs = (0..).zip(logs.logs());
        logs.flat_map(|(index, log)| {
            log.distinct_waits()
                .map(move |wait| (index, log.clock(), wait))
        })
    };
    // A call is told by its caller's address, so that it has one leaf in all stacks.
    let mut targets = FxHashMap::<_, Vec<&[u8]>>::default();
    for (_, _, wait) in waits() {
        let known = targets.entry((wait.call, wait.frames.get(0))).or_default();
        if known.len() <= MAX_TARGETS && !known.contains(&wait.target) {
            known.push(wait.target);
        }
    }

    let (mut amounts, mut leaves, mut names) = (Amounts::default(), BTreeMap::new(), Vec::new());
    for (log, clock, wait) in waits() {
        let known = targets.get(&(wait.call, wait.frames.get(0)));
        let has_few = known.is_some_and(|known| known.len() <= MAX_TARGETS);
        let target = if has_few { wait.target } else { b"" };
        let leaf = *leaves.entry((wait.call, target)).or_insert_with(|| {
            let on: &[u8] = if target.is_empty() { b"" } else { b" on " };
            names.push(String::from_utf8_lossy(&[wait.call, on, target].concat()).into_owned());
            names.len() as u32 - 1
        });
        let recorded = Recorded {
            frames: wait.frames,
            log,
            is_cut: wait.cut,
            leaf: Some(leaf),
        };
        let thread = threads.binary_search(&(wait.pid, wait.tid, wait.incarnation));
        *amounts
            .entry((recorded, thread.unwrap_or(0) as u32))
            .or_default() += Amount {
            count: 1,
            value: clock.nanoseconds(wait.duration_ticks()),
        };
    }
    (amounts, names)
}
