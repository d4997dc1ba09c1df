//! Splits the time of each slow or typical call by path.

use std::collections::BTreeMap;

use fdr_indexer::{
    Call, CallStatus, CallVisitor, Entry, EntryOrigin, Event, EventCost, LogSet, Thread,
};
use rustc_hash::FxHashMap;

use super::CallKey;
use super::population::{Class, Population};
use super::profile::{Profile, SlowestProfiles, Sums, Usage};
use crate::merge_functions::{MergeFunctions, functions_to_merge};
use crate::paths::Paths;
use crate::{Error, TimedCall};

/// Deeper calls count as their caller's.
const MAX_PATH_LENGTH: usize = 256;
const MAX_PATHS: usize = 1 << 20;
/// The node of everything outside the calls that count.
const OUTSIDE: u32 = 0;

/// The profiles of all calls, by class.
pub(super) struct Tally {
    pub paths: Paths,
    pub typical: Sums,
    pub slow: Sums,
    pub slowest: SlowestProfiles,
    /// How many of the slow calls lack their first records.
    pub cut_short_calls: u64,
    cost: EventCost,
}

pub(super) fn tally(logs: &LogSet, population: &Population) -> Result<Tally, Error> {
    let cost = logs.event_cost();
    let mut all = Tally::new(cost);
    // Joins the pieces of calls that span several parts of the log.
    let mut pieces = BTreeMap::<CallKey, BTreeMap<u32, Usage>>::new();
    // The silence after a tail exit may end in the next part.
    let mut tail_caller = None;
    let new_profiler = |log| Profiler::new(population, log, cost);
    let merged = functions_to_merge(logs, &[population.roots.function]);
    let profilers = if merged.is_empty() {
        logs.fold_calls(new_profiler)?
    } else {
        let merging = logs.fold_calls(|log| MergeFunctions::new(new_profiler(log), &merged))?;
        merging.into_iter().map(|merging| merging.visitor).collect()
    };
    for mut profiler in profilers {
        if let Some(key) = profiler.open_call {
            let usage = profiler.current.take().collect();
            profiler.fragments.push(Fragment {
                key,
                usage,
                end: None,
            });
        }
        let nodes = all.merge(profiler.tally);
        if profiler.is_full || all.paths.len() > MAX_PATHS {
            return Err(Error::TooMany {
                what: "call paths under the function",
                limit: MAX_PATHS,
            });
        }
        if let (Some(function), Some((key, node, silence))) = (tail_caller, profiler.first_silence)
        {
            let usage = pieces
                .entry(key)
                .or_default()
                .entry(nodes[node as usize])
                .or_default();
            usage.after_tail_exit = usage.after_tail_exit.max((silence, function));
        }
        tail_caller = match profiler.last_record {
            LastRecord::TailExit(function) => Some(function),
            LastRecord::Unseen => tail_caller,
            LastRecord::Other => None,
        };
        for Fragment { key, usage, end } in profiler.fragments {
            let piece = pieces.entry(key).or_default();
            usage.iter().for_each(|(node, usage)| {
                piece.entry(nodes[*node as usize]).or_default().join(usage)
            });
            if let Some((thread, call)) = end {
                all.add(
                    population,
                    key.0,
                    thread,
                    &call,
                    std::mem::take(piece).into_iter(),
                );
            }
        }
    }
    Ok(all)
}

impl Tally {
    fn new(cost: EventCost) -> Self {
        Self {
            cost,
            paths: Paths::new(),
            typical: Sums::default(),
            slow: Sums::default(),
            slowest: SlowestProfiles::default(),
            cut_short_calls: 0,
        }
    }

    /// Uses up `usage`, whatever the call's class.
    #[inline]
    fn add(
        &mut self,
        population: &Population,
        log: usize,
        thread: (u32, u32),
        call: &Call<'_>,
        usage: impl Iterator<Item = (u32, Usage)>,
    ) {
        let (ticks, cost) = (call.elapsed_ticks(), self.cost);
        let usage = usage.map(|(node, usage)| (node, usage.without(cost)));
        let (sums, slowest) = match population.classify(log, call) {
            Class::Typical => return self.typical.add_call(ticks, usage),
            Class::Neither => return usage.for_each(drop),
            Class::Slow => (&mut self.slow, &mut self.slowest),
        };
        self.cut_short_calls += u64::from(call.cut_short);
        if slowest.wants(ticks) {
            let usage: Vec<_> = usage.collect();
            sums.add_call(ticks, usage.iter().copied());
            slowest.insert(Profile {
                call: TimedCall::new(log, thread, call),
                usage,
            });
        } else {
            sums.add_call(ticks, usage);
        }
    }

    /// Adds `other`, and returns what each of its nodes is here.
    fn merge(&mut self, other: Self) -> Vec<u32> {
        let nodes = self.paths.merge(&other.paths);
        self.typical.merge(other.typical, &nodes);
        self.slow.merge(other.slow, &nodes);
        self.cut_short_calls += other.cut_short_calls;
        self.slowest.merge(other.slowest, &nodes);
        nodes
    }
}

/// The part of a call that one visitor saw, with the call itself if it ended there.
struct Fragment<'a> {
    key: CallKey,
    usage: Vec<(u32, Usage)>,
    end: Option<((u32, u32), Call<'a>)>,
}

/// The usage of the call that is being followed.
#[derive(Default)]
struct Current {
    by_node: Vec<(bool, Usage)>,
    touched: Vec<u32>,
}

impl Current {
    #[inline]
    fn touch(&mut self, node: u32) -> &mut Usage {
        if node as usize >= self.by_node.len() {
            self.by_node.resize(node as usize + 1, Default::default());
        }
        let (is_touched, usage) = &mut self.by_node[node as usize];
        if !std::mem::replace(is_touched, true) {
            self.touched.push(node);
        }
        usage
    }

    /// Hands over the usage, and leaves it empty for the next call.
    #[inline]
    fn take(&mut self) -> impl Iterator<Item = (u32, Usage)> {
        self.touched
            .drain(..)
            .map(|node| (node, std::mem::take(&mut self.by_node[node as usize]).1))
    }
}

/// What began the present silence.
#[derive(Clone, Copy)]
enum LastRecord {
    /// A record in an earlier part.
    Unseen,
    TailExit(u32),
    Other,
}

struct Profiler<'a, 'p> {
    population: &'p Population,
    log: usize,
    thread: (u32, u32),
    tally: Tally,
    /// Calls that are recursive or too deep get no node of their own. By parent and function: the node that
    /// they count toward, and whether they are recursive.
    folded: FxHashMap<(u32, u32), (u32, bool)>,
    /// The last node found to be at [`MAX_PATH_LENGTH`], with the node of each function on its path. This
    /// cache saves walking that path for each call under it.
    longest: Option<(u32, FxHashMap<u32, u32>)>,
    is_full: bool,
    open_call: Option<CallKey>,
    is_resumed: bool,
    current: Current,
    /// The innermost call's node, and since when its time has not been counted.
    node: u32,
    tick: u64,
    last_record: LastRecord,
    /// The call, node and length of the silence that an unseen record began.
    first_silence: Option<(CallKey, u32, u64)>,
    fragments: Vec<Fragment<'a>>,
}

impl<'p> Profiler<'_, 'p> {
    fn new(population: &'p Population, log: usize, cost: EventCost) -> Self {
        Self {
            population,
            log,
            thread: (0, 0),
            tally: Tally::new(cost),
            folded: FxHashMap::default(),
            longest: None,
            is_full: false,
            open_call: None,
            is_resumed: false,
            current: Current::default(),
            node: OUTSIDE,
            tick: 0,
            last_record: LastRecord::Unseen,
            first_silence: None,
            fragments: Vec::new(),
        }
    }

    /// Counts the time up to `tick` as the innermost call's.
    #[inline]
    fn pass_time(&mut self, tick: u64) {
        let silence = tick.saturating_sub(std::mem::replace(&mut self.tick, tick));
        // Entering the node has made room for it.
        let (_, usage) = &mut self.current.by_node[self.node as usize];
        usage.self_ticks = usage.self_ticks.saturating_add(silence);
        usage.steps += 1;
        usage.longest_silence = usage.longest_silence.max(silence);
        match std::mem::replace(&mut self.last_record, LastRecord::Other) {
            LastRecord::Other => {}
            LastRecord::TailExit(function) => {
                usage.after_tail_exit = usage.after_tail_exit.max((silence, function));
            }
            LastRecord::Unseen => {
                self.first_silence = self.open_call.map(|key| (key, self.node, silence));
            }
        }
    }

    #[inline]
    fn child(&mut self, parent: u32, function: u32) -> (u32, bool) {
        let known = self
            .tally
            .paths
            .get(parent, function)
            .map(|node| (node, false));
        known
            .or_else(|| self.folded.get(&(parent, function)).copied())
            .unwrap_or_else(|| self.new_child(parent, function))
    }

    #[cold]
    fn new_child(&mut self, parent: u32, function: u32) -> (u32, bool) {
        if let Some((_, running)) = self.longest.as_ref().filter(|(node, _)| *node == parent) {
            return running
                .get(&function)
                .map_or((parent, false), |&node| (node, true));
        }
        let paths = &mut self.tally.paths;
        self.is_full |= paths.len() > MAX_PATHS;
        let ancestors = || {
            std::iter::successors(Some(parent), |&node| Some(paths.parent(node)))
                .take_while(|&node| node != OUTSIDE)
        };
        let folded = match ancestors().find(|&node| paths.function(node) == function) {
            Some(running) => (running, true),
            None if self.is_full => (parent, false),
            None if ancestors().count() >= MAX_PATH_LENGTH => {
                let running = ancestors().map(|node| (paths.function(node), node));
                self.longest = Some((parent, running.collect()));
                (parent, false)
            }
            None => return (paths.child(parent, function), false),
        };
        if self.folded.len() < MAX_PATHS {
            self.folded.insert((parent, function), folded);
        }
        folded
    }
}

impl<'a> CallVisitor<'a> for Profiler<'a, '_> {
    /// The call's node.
    type Frame = u32;

    fn begin_thread(&mut self, thread: &'a Thread) -> u32 {
        self.thread = (thread.pid(), thread.tid());
        OUTSIDE
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, &mut parent: &mut u32) -> u32 {
        if parent != OUTSIDE {
            if entry.origin != EntryOrigin::Resumed {
                self.pass_time(entry.seen_tick);
            }
        } else if self.population.roots.begin_at(self.log, entry) {
            self.open_call = Some((self.log, entry.id));
            (self.is_resumed, self.tick) = (entry.origin == EntryOrigin::Resumed, entry.seen_tick);
            if !self.is_resumed {
                self.last_record = LastRecord::Other;
            }
        } else {
            return OUTSIDE;
        }
        let (node, recurs) = self.child(parent, entry.function);
        let is_new = matches!(entry.origin, EntryOrigin::Recorded | EntryOrigin::Listed);
        let usage = self.current.touch(node);
        usage.calls += u64::from(is_new);
        usage.recursive_calls += u64::from(is_new && recurs);
        if entry.origin == EntryOrigin::Listed {
            let open_ticks = entry.seen_tick.saturating_sub(entry.tick);
            usage.overwritten_ticks = usage.overwritten_ticks.max(open_ticks);
        }
        self.node = node;
        node
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, node: u32, &mut parent: &mut u32) {
        if node == OUTSIDE {
            return;
        }
        self.pass_time(call.end_tick);
        let (_, usage) = &mut self.current.by_node[node as usize];
        usage.unwound |= call.status == CallStatus::Unwound;
        if call.tail_exit {
            self.last_record = LastRecord::TailExit(call.function);
        }
        self.node = parent;
        if parent == OUTSIDE {
            self.open_call = None;
            if self.is_resumed {
                let usage = self.current.take().collect();
                self.fragments.push(Fragment {
                    key: (self.log, call.id),
                    usage,
                    end: Some((self.thread, *call)),
                });
            } else {
                self.tally.add(
                    self.population,
                    self.log,
                    self.thread,
                    call,
                    self.current.take(),
                );
            }
        }
    }

    fn user_event(&mut self, event: &Event<'a>) {
        if self.node != OUTSIDE && event.tick >= self.tick {
            self.pass_time(event.tick);
        }
    }
}
