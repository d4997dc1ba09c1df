//! What the calls that never ended were waiting for, when a snapshot was taken.
//!
//! Each thread stands in an open wait, or runs. A wait leads to the thread that holds its lock, so from a call that is
//! stuck there is a chain of threads. It ends at one that waits for no other, or comes round as a deadlock.

mod graph;
mod idleness;
mod threads;

use fdr_indexer::{Log, LogSet, Thread, WaitKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Error;
use crate::critical_path::{Basis, Blocking, Site, Track};
use crate::frames::{Lookup, MissingBinary};
use graph::Graph;
use idleness::Idleness;
use threads::{Ids, Threads};

/// A wait or a call that nothing else shows to be stuck has to last this long.
const HANG_NS: u64 = 1_000_000_000;
/// A call that the user has asked about has to be open this long.
const ASKED_NS: u64 = 100_000_000;
/// An open call stands out if it has taken this many times the longest complete one.
const UNUSUAL: u64 = 10;
const MAX_HANGS: usize = 64;

/// What a thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It was in one wait.
    Waiting,
    /// It spent most of the last second in waits that ended.
    Retrying,
    /// It ran.
    Running,
    /// It was off the CPU, in no recorded wait.
    Blocked,
    /// It has ended, or stayed in the parent of a `fork`.
    Gone,
    /// The log does not tell.
    Unknown,
}

/// Why a wait leads to the next thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tie {
    /// The lock or the kernel names it: an owner, a reader, a joined thread or a child.
    Known,
    /// The lock names no owner, and that thread has its address or has used it.
    Inferred,
    /// Nobody owns the object, and that thread was the last to signal it.
    LastWaker,
}

/// Where a thread stood.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stand {
    /// The thread.
    pub track: Track,
    /// What it was doing.
    pub state: State,
    /// Where.
    pub site: Site,
    /// How the site is known.
    pub basis: Basis,
    /// The wait that it was in, or kept returning to.
    pub wait: Option<Blocking>,
    /// How long the open wait had lasted.
    pub ticks: u64,
    /// `None` if no thread is known to be awaited.
    pub tie: Option<Tie>,
    /// How many threads besides the next one hold the lock, or may.
    pub other_holders: usize,
}

/// A call that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenCall {
    /// The function's id.
    pub function: u32,
    /// When it began.
    pub start_tick: u64,
    /// How long it had been open.
    pub ticks: u64,
}

/// A thread that is stuck, and the threads that it waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hang {
    /// The call that it is stuck in, if a rule, the user or its duration has singled one out.
    pub call: Option<OpenCall>,
    /// From that thread on. Each waits for the next. It is never empty.
    pub chain: Vec<Stand>,
    /// In a deadlock, the index of the thread that the last one waits for.
    pub cycle_start: Option<usize>,
    /// How many further stuck threads lead into the chain.
    pub threads_behind: usize,
}

impl Hang {
    /// The thread that the one at `index` in the chain waits for.
    pub fn awaited_by(&self, index: usize) -> Option<&Stand> {
        (self.chain.get(index + 1)).or_else(|| self.chain.get(self.cycle_start?))
    }

    /// Whether any link in the chain is an inference.
    pub fn is_inferred(&self) -> bool {
        (self.chain.iter()).any(|it| it.tie.is_some_and(|tie| tie != Tie::Known))
    }
}

/// Which open calls to look at, besides those of unfinished triggers.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Scope {
    /// Only threads that wait for locks.
    Locks,
    /// Those, and any call that stands out.
    Everything,
    /// The calls of one function, if they wait for locks.
    LocksIn(u32),
    /// The calls of one function.
    Function(u32),
}

/// The result of [`hangs`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hangs {
    /// The one that the snapshot was taken for first.
    pub hangs: Vec<Hang>,
    /// The other threads that are known to wait or to run, the longest wait first.
    pub others: Vec<Stand>,
    /// Whether the log has any wait.
    pub has_waits: bool,
    /// The modules without lines.
    pub missing: Vec<MissingBinary>,
}

/// Finds what hangs at the end of the first of `logs`.
pub fn hangs(logs: &LogSet, scope: Scope, lookup: &Lookup) -> Result<Hangs, Error> {
    let mut threads = Threads::of(logs, lookup)?;
    let graph = Graph::new(&threads, logs.clock());
    let mut roots = open_calls(logs, scope, &threads, &graph);
    if matches!(scope, Scope::Locks | Scope::Everything) || !roots.is_empty() {
        roots.extend(graph.stuck().into_iter().map(|thread| (thread, None)));
    }

    let mut found = Hangs::default();
    // For each thread that has been dealt with, the hang that it belongs to.
    let mut known = FxHashMap::<Ids, usize>::default();
    for (root, call) in roots {
        let chain = graph.chain(root);
        let shared = (chain.threads.iter()).find_map(|it| known.get(it).copied());
        let index = shared.unwrap_or(found.hangs.len());
        if let Some(hang) = found.hangs.get_mut(index) {
            hang.threads_behind += usize::from(!known.contains_key(&root));
        } else if index < MAX_HANGS {
            let stands = chain.threads.iter().map(|&thread| {
                let mut stand = threads.stand(thread);
                if let Some(edge) = graph.edge(thread) {
                    (stand.tie, stand.other_holders) = (Some(edge.tie), edge.others);
                }
                stand
            });
            let mut stands = Vec::from_iter(stands);
            if let Some(last) = stands.last_mut().filter(|_| chain.is_last_gone) {
                (last.state, last.wait, last.tie) = (State::Gone, None, None);
                last.site = Site::default();
            }
            found.hangs.push(Hang {
                call,
                chain: stands,
                cycle_start: chain.cycle_start,
                threads_behind: 0,
            });
        }
        known.extend(chain.threads.into_iter().map(|thread| (thread, index)));
    }
    let others = threads.all().filter(|it| !known.contains_key(it));
    let others = Vec::from_iter(others.filter(|&it| threads.state(it) != State::Unknown));
    found.others = others.into_iter().map(|it| threads.stand(it)).collect();
    (found.others).sort_by_key(|it| (std::cmp::Reverse(it.ticks), it.track));
    (found.has_waits, found.missing) = (threads.has_waits, threads.missing().to_vec());
    Ok(found)
}

/// The open calls that count as stuck, with their threads.
fn open_calls(
    logs: &LogSet,
    scope: Scope,
    threads: &Threads,
    graph: &Graph,
) -> Vec<(Ids, Option<OpenCall>)> {
    let (log, clock) = (&logs.logs()[0], logs.clock());
    let asked = match scope {
        Scope::Function(id) | Scope::LocksIn(id) => Some(id),
        _ => None,
    };
    let is_asked = |function| asked.is_none_or(|it| it == function);
    let call = |function, start_tick: u64| OpenCall {
        function,
        start_tick,
        ticks: threads.now.saturating_sub(start_tick),
    };
    let triggers = log.snapshot().into_iter().flat_map(|it| &it.triggers);
    let triggers = triggers.filter(|it| it.unfinished && is_asked(it.function));
    let mut calls =
        Vec::from_iter(triggers.map(|it| ((it.pid, it.tid), call(it.function, it.start_tick))));
    let is_triggered = !calls.is_empty();
    // One may have ended between its trigger and the snapshot.
    let mut starts = FxHashMap::<Ids, FxHashSet<u64>>::default();
    calls.retain(|&(ids, call)| {
        let open = || {
            threads
                .open_calls(ids)
                .iter()
                .map(|it| it.start_tick)
                .collect()
        };
        starts
            .entry(ids)
            .or_insert_with(open)
            .contains(&call.start_tick)
    });
    if !is_triggered && !matches!(scope, Scope::Locks) {
        let min_ticks = clock.ticks(if asked.is_some() { ASKED_NS } else { HANG_NS });
        let mut open = Vec::new();
        for ids in threads.all() {
            let is_wanted = matches!(
                (scope, threads.state(ids)),
                (Scope::Function(_), _) | (Scope::Everything, State::Running | State::Waiting)
            );
            let is_stuck = graph.is_stuck(ids);
            if is_wanted || is_stuck {
                let own = threads.open_calls(ids).into_iter();
                let own = own.map(|it| (ids, call(it.function, it.start_tick), is_stuck));
                open.extend(
                    own.filter(|(_, it, _)| is_asked(it.function) && it.ticks >= min_ticks),
                );
            }
        }
        let longest = longest_calls(log, open.iter().map(|it| it.1.function).collect());
        open.retain(|&(_, call, is_stuck)| match longest.get(&call.function) {
            _ if is_stuck && asked.is_some() => true,
            Some(&ticks) if asked.is_some() && call.ticks >= clock.ticks(HANG_NS) => {
                call.ticks > ticks
            }
            Some(&ticks) => call.ticks / UNUSUAL > ticks,
            // Without being asked for, it may be a thread's main loop.
            None => asked.is_some(),
        });
        let mut idleness = None;
        open.retain(|&(ids, call, is_stuck)| {
            let may_be_idle = threads.state(ids) == State::Waiting
                && threads.wait(ids).is_some_and(|it| !is_for_output(it));
            let mut is_work = || {
                let idleness = idleness.get_or_insert_with(|| Idleness::of(log));
                threads
                    .calls(ids)
                    .is_some_and(|it| idleness.is_work(it, call.function))
            };
            asked.is_some() || is_stuck || !may_be_idle || is_work()
        });
        calls.extend(open.into_iter().map(|(ids, call, _)| (ids, call)));
    }
    calls.sort_by_key(|&(ids, call)| (!graph.is_stuck(ids), call.start_tick, ids));
    (calls.into_iter().map(|(ids, call)| (ids, Some(call)))).collect()
}

/// No thread waits like this for its next piece of work.
fn is_for_output(wait: &Blocking) -> bool {
    matches!(wait.kind, WaitKind::Write | WaitKind::Sync)
}

/// The duration of the longest complete call of each of `functions` that has one.
fn longest_calls(log: &Log, functions: FxHashSet<u32>) -> FxHashMap<u32, u64> {
    let mut longest = FxHashMap::default();
    let threads = log.threads().iter().filter(|_| !functions.is_empty());
    for call in threads.flat_map(Thread::calls) {
        if let Some(ticks) = call
            .duration_ticks()
            .filter(|_| functions.contains(&call.function))
        {
            let known: &mut u64 = longest.entry(call.function).or_default();
            *known = ticks.max(*known);
        }
    }
    longest
}
