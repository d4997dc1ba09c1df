//! Sums calls by path, on all cores.

use std::sync::atomic::{AtomicUsize, Ordering};

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, EntryOrigin, LogSet, Thread};
use rustc_hash::FxHashMap;

use super::{Mark, Options, Timed};
use crate::Error;
use crate::paths::Paths;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct NodeSums {
    /// Indexed by whether the call was a leaf.
    pub timed: [Timed; 2],
    pub self_ticks: u64,
}

#[derive(Debug, Default)]
pub(super) struct Sums {
    pub paths: Paths,
    /// By node. It grows only when a call ends, so it may be shorter than `paths` while gathering.
    pub nodes: Vec<NodeSums>,
    pub marks: FxHashMap<(u32, Mark), u64>,
}

impl Sums {
    fn merge(&mut self, other: Self) {
        let here = self.paths.merge(&other.paths);
        self.cover_all_paths();
        for (sums, &node) in other.nodes.iter().zip(&here) {
            let node = &mut self.nodes[node as usize];
            node.self_ticks = node.self_ticks.saturating_add(sums.self_ticks);
            node.timed[0].add(sums.timed[0]);
            node.timed[1].add(sums.timed[1]);
        }
        drop((other.paths, other.nodes));
        for ((node, mark), calls) in other.marks {
            *self.marks.entry((here[node as usize], mark)).or_default() += calls;
        }
    }

    #[cold]
    fn cover_all_paths(&mut self) {
        self.nodes.resize(self.paths.len(), NodeSums::default());
    }
}

/// Threads of several logs are one thread if this is equal.
pub(super) fn identity(thread: &Thread) -> (u32, u32, u64) {
    (thread.pid(), thread.tid(), thread.incarnation())
}

/// Sums the calls under a node for each of `threads`, which are sorted, or under one for all.
pub(super) fn gather(
    logs: &LogSet,
    threads: &[&Thread],
    options: Options,
    limit: usize,
) -> Result<Sums, Error> {
    let used = AtomicUsize::new(0);
    let is_full = || used.load(Ordering::Relaxed) > limit;
    let new_gatherer = || Gatherer {
        sums: Sums::default(),
        is_leaf: None,
        first_call: None,
        threads,
        options,
        used: &used,
        limit,
    };
    let mut parts = logs.fold_calls(|_| new_gatherer())?;
    if is_full() && parts.len() > 1 {
        // The parts repeat each other's paths, so the tree itself may still fit.
        parts.clear();
        used.store(0, Ordering::Relaxed);
        let mut indices = 0..logs.logs().len();
        parts.push(indices.try_fold(new_gatherer(), |all, index| logs.visit_calls(index, all))?);
    }
    if is_full() {
        let what = if options.per_thread {
            "call paths in separate threads"
        } else {
            "call paths"
        };
        return Err(Error::TooMany { what, limit });
    }

    let (mut all, mut is_leaf) = (None::<Sums>, false);
    for mut part in parts {
        if let Some((node, timed)) = part.first_call {
            part.sums.nodes[node as usize].timed[usize::from(is_leaf)].add(timed);
        }
        is_leaf = part.is_leaf.unwrap_or(is_leaf);
        match &mut all {
            Some(all) => all.merge(part.sums),
            None => all = Some(part.sums),
        }
    }
    let mut all = all.unwrap_or_default();
    all.cover_all_paths();
    Ok(all)
}

struct Gatherer<'g> {
    sums: Sums,
    /// Whether the innermost open call has had no callee so far. `None` at the start of a part, since only
    /// the previous part knows.
    is_leaf: Option<bool>,
    /// The call that ended while `is_leaf` was `None`.
    first_call: Option<(u32, Timed)>,
    threads: &'g [&'g Thread],
    options: Options,
    /// The nodes of all gatherers together.
    used: &'g AtomicUsize,
    limit: usize,
}

impl Gatherer<'_> {
    #[inline]
    fn child(&mut self, parent: u32, function: u32) -> u32 {
        self.sums
            .paths
            .get(parent, function)
            .unwrap_or_else(|| self.add(parent, function))
    }

    /// Beyond the limit the sums are thrown away, so any node will do.
    #[cold]
    fn add(&mut self, parent: u32, function: u32) -> u32 {
        if self.used.load(Ordering::Relaxed) > self.limit
            || self.used.fetch_add(1, Ordering::Relaxed) >= self.limit
        {
            return Paths::ROOT;
        }
        self.sums.paths.child(parent, function)
    }

    /// Counts the call's marks, and returns whether its duration is measured.
    #[cold]
    fn mark(
        &mut self,
        node: u32,
        status: CallStatus,
        cut_short: bool,
        uncertain_parent: bool,
    ) -> bool {
        let incomplete = match status {
            CallStatus::Complete => None,
            CallStatus::Unwound => Some(Mark::Unwound),
            CallStatus::EntryLost => Some(Mark::EntryLost),
            CallStatus::Unfinished => Some(Mark::Unfinished),
            _ => Some(Mark::Untrusted),
        };
        let marks = [
            incomplete,
            cut_short.then_some(Mark::CutShort),
            uncertain_parent.then_some(Mark::UncertainParent),
        ];
        for mark in marks.into_iter().flatten() {
            *self.sums.marks.entry((node, mark)).or_default() += 1;
        }
        incomplete.is_none_or(|mark| mark == Mark::Unwound && self.options.time_unwound)
    }
}

impl<'a> CallVisitor<'a> for Gatherer<'_> {
    type Frame = u32;

    fn begin_thread(&mut self, thread: &'a Thread) -> u32 {
        let index = self
            .threads
            .partition_point(|other| identity(other) < identity(thread));
        self.child(Paths::ROOT, index as u32)
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut u32) -> u32 {
        if entry.origin != EntryOrigin::Resumed {
            self.is_leaf = Some(true);
        }
        self.child(*parent, entry.function)
    }

    #[inline(always)]
    fn leave(&mut self, call: &Call<'a>, node: u32, _: &mut u32) {
        if node as usize >= self.sums.nodes.len() {
            self.sums.cover_all_paths();
        }
        let is_ordinary = call.status == CallStatus::Complete && !call.cut_short;
        let is_timed = is_ordinary
            || !call.continued
                && self.mark(node, call.status, call.cut_short, call.uncertain_parent);
        let timed = if is_timed {
            Timed {
                calls: 1,
                ticks: call.elapsed_ticks(),
            }
        } else {
            Timed::default()
        };
        let sums = &mut self.sums.nodes[node as usize];
        sums.self_ticks = sums.self_ticks.saturating_add(call.self_ticks);
        match self.is_leaf.replace(false) {
            Some(is_leaf) => sums.timed[usize::from(is_leaf)].add(timed),
            None => self.first_call = Some((node, timed)),
        }
    }
}

#[cfg(test)]
mod tests {
    use fdr_generator::{Recipe, generate};
    use fdr_indexer::Log;

    use super::*;

    #[test]
    fn the_limit_is_on_the_tree_and_not_on_its_parts() {
        let log = Log::from_bytes("log", generate(&Recipe::plain(1)).bytes).unwrap();
        let logs = LogSet::new(log.clone(), [log.clone(), log]);
        let within = |limit| gather(&logs, &[], Options::default(), limit);
        let whole = within(usize::MAX).unwrap();
        let needed = whole.paths.len() - 1;
        assert_eq!(within(needed).unwrap().nodes, whole.nodes);
        assert!(matches!(within(needed - 1), Err(Error::TooMany { .. })));
    }
}
