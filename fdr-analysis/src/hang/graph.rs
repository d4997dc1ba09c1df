//! Which thread each one waits for, and which of them are stuck.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fdr_indexer::{Clock, Wait, WaitKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::threads::{Ids, Threads};
use super::{ASKED_NS, HANG_NS, State, Tie};

/// A longer chain is cut.
const MAX_CHAIN: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Edge {
    to: Ids,
    pub tie: Tie,
    pub others: usize,
    is_gone: bool,
}

pub(super) struct Chain {
    pub threads: Vec<Ids>,
    pub cycle_start: Option<usize>,
    pub is_last_gone: bool,
}

pub(super) struct Graph {
    edges: FxHashMap<Ids, Edge>,
    /// With the keys by which they are ordered.
    stuck: FxHashMap<Ids, (bool, u64)>,
}

impl Graph {
    pub(super) fn new(threads: &Threads, clock: &Clock) -> Self {
        let evidence = Evidence::new(threads, clock.ticks(ASKED_NS));
        let edges = threads
            .all()
            .filter_map(|ids| Some((ids, evidence.edge(ids)?)));
        let mut graph = Self {
            edges: edges.collect(),
            stuck: FxHashMap::default(),
        };
        for ids in threads.all() {
            let Some(wait) = threads
                .record(ids)
                .filter(|_| graph.is_blocked(threads, ids))
            else {
                continue;
            };
            let chain = graph.chain(ids);
            let is_certain = |it: &Ids| graph.edge(*it).is_none_or(|it| it.tie == Tie::Known);
            let is_final = (chain.cycle_start.is_some() || chain.is_last_gone)
                && chain.threads.iter().all(is_certain);
            let is_long = wait.duration_ticks() >= clock.ticks(HANG_NS);
            if is_final || is_long && !evidence.takes_turns(ids, graph.edge(ids)) {
                graph.stuck.insert(ids, (!is_final, wait.start_tick));
            }
        }
        graph
    }

    /// Whether a thread waits for a lock, or is itself part of a cycle of joins. A thread that joins others does not
    /// hang, even if they do.
    fn is_blocked(&self, threads: &Threads, ids: Ids) -> bool {
        let kind = threads.wait(ids).map(|it| it.kind);
        is_lock(kind) || kind == Some(WaitKind::Join) && self.chain(ids).cycle_start == Some(0)
    }

    pub(super) fn edge(&self, ids: Ids) -> Option<Edge> {
        self.edges.get(&ids).copied()
    }

    pub(super) fn is_stuck(&self, ids: Ids) -> bool {
        self.stuck.contains_key(&ids)
    }

    /// Those that can never go on first, and then by the starts of their waits.
    pub(super) fn stuck(&self) -> Vec<Ids> {
        let mut stuck = Vec::from_iter(self.stuck.keys().copied());
        stuck.sort_by_key(|ids| (self.stuck[ids], *ids));
        stuck
    }

    pub(super) fn chain(&self, root: Ids) -> Chain {
        let mut chain = Chain {
            threads: vec![root],
            cycle_start: None,
            is_last_gone: false,
        };
        let (mut last, mut places) = (root, FxHashMap::from_iter([(root, 0)]));
        while let Some(edge) = self
            .edge(last)
            .filter(|_| !chain.is_last_gone && places.len() < MAX_CHAIN)
        {
            chain.cycle_start = places.get(&edge.to).copied();
            if chain.cycle_start.is_some() {
                break;
            }
            places.insert(edge.to, places.len());
            chain.threads.push(edge.to);
            (last, chain.is_last_gone) = (edge.to, edge.is_gone);
        }
        chain
    }
}

fn is_lock(kind: Option<WaitKind>) -> bool {
    matches!(kind, Some(WaitKind::Lock | WaitKind::FileLock))
}

/// Chooses among the threads that a wait may be for.
struct Evidence<'t, 'a> {
    threads: &'t Threads<'a>,
    /// For each process, the locks with long waits and no known holder, with a waiter of each.
    unowned: FxHashMap<u32, BTreeMap<u64, Ids>>,
    /// The processes in which any thread is known to run, or to wake again and again.
    busy: FxHashSet<u32>,
    /// The processes and functions in which threads wait for work.
    idle_places: FxHashSet<(u32, Option<u32>)>,
}

impl<'t, 'a> Evidence<'t, 'a> {
    fn new(threads: &'t Threads<'a>, long_ticks: u64) -> Self {
        let mut evidence = Self {
            threads,
            unowned: FxHashMap::default(),
            busy: FxHashSet::default(),
            idle_places: FxHashSet::default(),
        };
        for ids in threads.all() {
            let is_unowned = |it: &&Wait| it.holder.is_none() && it.duration_ticks() >= long_ticks;
            let place = evidence.is_idle(ids).then(|| threads.waits_in(ids));
            evidence.idle_places.extend(place);
            if threads.state(ids) != State::Waiting {
                evidence.busy.insert(ids.0);
            } else if let Some(wait) = evidence.lock_wait(ids).filter(is_unowned)
                && !threads.is_parked(ids)
            {
                let locks = evidence.unowned.entry(ids.0).or_default();
                locks.entry(wait.object).or_insert(ids);
            }
        }
        evidence
    }

    fn kind(&self, ids: Ids) -> Option<WaitKind> {
        self.threads.wait(ids).map(|it| it.kind)
    }

    fn lock_wait(&self, ids: Ids) -> Option<&'t Wait<'a>> {
        (self.threads.record(ids)).filter(|_| self.kind(ids) == Some(WaitKind::Lock))
    }

    /// Whether a thread is in the kind of wait in which threads wait for work.
    fn is_idle(&self, ids: Ids) -> bool {
        use WaitKind::{Barrier, Condition, Futex, Join, Poll, Semaphore};
        matches!(
            self.kind(ids),
            Some(Barrier | Condition | Futex | Join | Poll | Semaphore)
        ) || self
            .threads
            .wait(ids)
            .is_some_and(|it| it.call.starts_with("accept"))
    }

    /// In some pools, one thread waits for work with a lock held, and the others wait for that lock in the same function.
    fn takes_turns(&self, ids: Ids, edge: Option<Edge>) -> bool {
        let place = self.threads.waits_in(ids);
        match edge.filter(|it| it.tie == Tie::Known) {
            Some(edge) => self.is_idle(edge.to) && self.threads.waits_in(edge.to) == place,
            None => self.idle_places.contains(&place),
        }
    }

    fn edge(&self, ids: Ids) -> Option<Edge> {
        let wait = self.threads.record(ids)?;
        let edge = |to, tie, others| Edge {
            to,
            tie,
            others,
            is_gone: wait.holder_is_gone,
        };
        if let Some(holder) = wait.holders().min_by_key(|&it| self.rank(ids, wait, it)) {
            let tie = if wait.holder_is_inferred {
                Tie::Inferred
            } else {
                Tie::Known
            };
            return Some(edge(holder, tie, wait.other_holders.len()));
        }
        let is_alike = |other| {
            self.threads
                .record(other)
                .is_some_and(|it| it.object == wait.object)
        };
        let is_known =
            |other| other != ids && !is_alike(other) && self.threads.state(other) != State::Unknown;
        let wakers = (self.threads.wakers(wait.object)).filter(|it| is_known(it.0));
        let last_waker = wakers.max_by_key(|&(ids, tick)| (tick, ids)).map(|it| it.0);
        match self.kind(ids)? {
            WaitKind::Lock => Some(edge(self.unnamed_holder(ids, wait)?, Tie::Inferred, 0)),
            WaitKind::FileLock | WaitKind::Poll | WaitKind::Join | WaitKind::Child => None,
            _ => Some(edge(last_waker?, Tie::LastWaker, 0)),
        }
    }

    /// For a lock that no other thread is seen to know.
    fn unnamed_holder(&self, ids: Ids, wait: &Wait) -> Option<Ids> {
        let locks = self
            .unowned
            .get(&ids.0)
            .filter(|it| it.contains_key(&wait.object));
        // Two locks that stay taken, and a thread stuck at each.
        let other = locks.filter(|it| it.len() == 2).into_iter().flatten();
        let other = other
            .into_iter()
            .find(|(object, _)| **object != wait.object);
        // All other threads have been searched.
        let is_alone = wait.holder_is_inferred && !self.busy.contains(&ids.0);
        other.map(|(_, &thread)| thread).or(is_alone.then_some(ids))
    }

    /// The lower, the likelier `holder` is to be what keeps the `wait` of `ids` from ending.
    fn rank(&self, ids: Ids, wait: &Wait, holder: Ids) -> (u8, bool, Reverse<u64>) {
        let is_main = holder.0 == holder.1;
        let ticks = self.threads.record(holder).map_or(0, Wait::duration_ticks);
        let is_active = |it: Ids| it.0 != it.1 && self.lock_wait(it).is_none() && !self.is_idle(it);
        let class = match self.lock_wait(holder) {
            Some(_) if !wait.holder_is_inferred => 0,
            // A third thread that knows both locks may hold both.
            Some(own)
                if own.holders().any(|it| {
                    it != ids && is_active(it) && wait.holders().any(|other| other == it)
                }) =>
            {
                2
            }
            Some(own) if own.holders().any(|it| self.lock_wait(it).is_some()) => 0,
            Some(_) => 2,
            None if self.is_idle(holder) => 3,
            None if is_main && self.threads.state(holder) == State::Waiting => 2,
            None => 1,
        };
        (class, is_main, Reverse(ticks))
    }
}
