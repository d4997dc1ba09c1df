//! Gathers spans' polls from all threads, and splits their lifetimes into parts.

use std::collections::{BTreeMap, BTreeSet};

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, LogSet, Span, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Activity, Wait};
use crate::merge_functions::{functions_to_merge, visit_calls_merging};
use crate::{Error, TimedCall};

/// Deeper calls count toward the path that ends here.
const MAX_PATH_LENGTH: usize = 64;

/// A function and, for a poll, its span's number.
type Frame = (u32, Option<u64>);
/// The ticks of each activity and path.
type Parts = BTreeMap<(Activity, Vec<u32>), u64>;

#[derive(Default)]
struct Poll {
    start_tick: u64,
    end_tick: u64,
    tid: u32,
    /// The path to each span that was polled within it.
    inner: BTreeSet<Vec<Frame>>,
}

impl Poll {
    /// The chain of nested spans that both polls entered. It ends where they share none, or several.
    fn path_shared_with(&self, other: &Self) -> Vec<u32> {
        let mut path: &[Frame] = &[];
        loop {
            let shared = self.inner.intersection(&other.inner);
            let mut next =
                shared.filter(|way| way.len() == path.len() + 1 && way.starts_with(path));
            match (next.next(), next.next()) {
                (Some(only), None) => path = only,
                _ => return path.iter().map(|frame| frame.0).collect(),
            }
        }
    }
}

pub(super) struct Lifetime<'c> {
    pub call: &'c TimedCall,
    pub span: Span,
    /// By their starts.
    polls: Vec<Poll>,
    running: Parts,
}

impl Lifetime<'_> {
    pub(super) fn polls_found(&self) -> u64 {
        self.polls.len() as u64
    }

    pub(super) fn is_whole(&self) -> bool {
        self.polls_found() == self.span.polls
    }

    /// Each time without a poll, with the polls around it. Polls on different threads may overlap.
    fn waits(&self) -> impl Iterator<Item = (Wait, Option<&Poll>, Option<&Poll>)> {
        let mut latest = None::<&Poll>;
        let polls = self.polls.iter().map(Some).chain([None]);
        polls.filter_map(move |after| {
            let before = latest;
            latest = before
                .into_iter()
                .chain(after)
                .max_by_key(|poll| poll.end_tick);
            let start_tick = before.map_or(self.span.start_tick, |poll| poll.end_tick);
            let end_tick = after.map_or(self.span.end_tick, |poll| poll.start_tick);
            let wait = Wait {
                start_tick,
                ticks: end_tick.checked_sub(start_tick)?,
                from_tid: before.map(|poll| poll.tid),
                to_tid: after.map(|poll| poll.tid),
                blocking_poll: None,
            };
            Some((wait, before, after))
        })
    }

    pub(super) fn longest_wait(&self) -> Option<Wait> {
        self.waits()
            .map(|(wait, ..)| wait)
            .max_by_key(|wait| wait.ticks)
    }

    pub(super) fn parts(&self) -> Parts {
        let mut parts = self.running.clone();
        for (wait, before, after) in self.waits() {
            let part = match (before, after) {
                (None, _) => (Activity::NotStarted, Vec::new()),
                (_, None) => (Activity::Held, Vec::new()),
                (Some(before), Some(after)) => (Activity::Waiting, before.path_shared_with(after)),
            };
            add(&mut parts, part, wait.ticks);
        }
        parts
    }
}

fn add(parts: &mut Parts, part: (Activity, Vec<u32>), ticks: u64) {
    let sum = parts.entry(part).or_default();
    *sum = sum.saturating_add(ticks);
}

/// The lifetimes of `spans`, in their order. `functions` are all that have spans.
pub(super) fn gather<'c>(
    logs: &LogSet,
    spans: impl Iterator<Item = &'c TimedCall>,
    functions: &FxHashSet<u32>,
) -> Result<Vec<Lifetime<'c>>, Error> {
    let lifetime = |call: &'c TimedCall| {
        Some(Lifetime {
            call,
            span: call.span?,
            polls: Vec::new(),
            running: Parts::new(),
        })
    };
    let mut lifetimes: Vec<_> = spans.filter_map(lifetime).collect();
    let merged = functions_to_merge(logs, &Vec::from_iter(functions.iter().copied()));
    for log in 0..logs.logs().len() {
        let mut wanted = FxHashMap::<_, Vec<usize>>::default();
        for (index, Lifetime { call, span, .. }) in lifetimes.iter().enumerate() {
            if call.log == log {
                let key = (call.pid, (span.function, Some(span.number)));
                wanted.entry(key).or_default().push(index);
            }
        }
        if !wanted.is_empty() {
            let gatherer = Gatherer {
                functions,
                wanted,
                lifetimes: &mut lifetimes,
                thread: (0, 0),
                stack: Vec::new(),
                open: Vec::new(),
            };
            visit_calls_merging(logs, log, gatherer, &merged)?;
        }
    }
    for lifetime in &mut lifetimes {
        lifetime.polls.sort_by_key(|poll| poll.start_tick);
    }
    Ok(lifetimes)
}

struct OpenPoll {
    lifetime: usize,
    /// The height of the stack, including its own frame.
    depth: usize,
    poll: Poll,
}

struct Gatherer<'g, 'c> {
    functions: &'g FxHashSet<u32>,
    /// By pid and frame. A number recurs after an `exec`.
    wanted: FxHashMap<(u32, Frame), Vec<usize>>,
    lifetimes: &'g mut [Lifetime<'c>],
    thread: (u32, u32),
    stack: Vec<Frame>,
    open: Vec<OpenPoll>,
}

impl<'a> CallVisitor<'a> for Gatherer<'_, '_> {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.thread = (thread.pid(), thread.tid());
    }

    fn enter(&mut self, entry: &Entry<'a>, (): &mut ()) {
        let is_poll = self.functions.contains(&entry.function);
        let frame = (
            entry.function,
            entry.arguments.iter().next().filter(|_| is_poll),
        );
        self.stack.push(frame);
        let mut candidates = self
            .wanted
            .get(&(self.thread.0, frame))
            .into_iter()
            .flatten();
        let found = candidates.find(|&&index| {
            let span = &self.lifetimes[index].span;
            (span.start_tick..=span.end_tick).contains(&entry.tick)
                && self.open.iter().all(|open| open.lifetime != index)
        });
        if let Some(&lifetime) = found {
            self.open.push(OpenPoll {
                lifetime,
                depth: self.stack.len(),
                poll: Poll::default(),
            });
        }
    }

    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        for open in &mut self.open {
            let way = &self.stack[open.depth..self.stack.len().min(open.depth + MAX_PATH_LENGTH)];
            let path = way.iter().map(|frame| frame.0).collect();
            let running = &mut self.lifetimes[open.lifetime].running;
            add(running, (Activity::Running, path), call.self_ticks);
            if way.last().is_some_and(|frame| frame.1.is_some()) {
                let spans = way.iter().filter(|frame| frame.1.is_some());
                open.poll.inner.insert(spans.copied().collect());
            }
        }
        let depth = self.stack.len();
        self.stack.pop();
        if let Some(open) = self.open.pop_if(|open| open.depth == depth)
            && call.status == CallStatus::Complete
            && !call.cut_short
        {
            self.lifetimes[open.lifetime].polls.push(Poll {
                start_tick: call.start_tick,
                end_tick: call.end_tick,
                tid: self.thread.1,
                ..open.poll
            });
        }
    }
}
