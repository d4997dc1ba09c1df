//! The threads on a call's critical path, with their calls, their waits and the wake-ups between them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fdr_analysis::TimedCall;
use fdr_analysis::critical_path::{Activity, Segment};
use fdr_analysis::tree::ThreadKey;
use fdr_analysis::wakes::Wakes;
use fdr_indexer::{CallStatus, Log, Wait};
use serde_json::{Value, json};

use super::draft::Draft;
use crate::text::{Printable, counted};

/// With the call's own.
const MAX_THREADS: usize = 9;
/// A time is long if it is at least one of so many parts of the call.
const LONG_PARTS: u64 = 20;
/// Of each thread's calls, of its waits, and of the path's segments.
const MAX_BARS: usize = 200;
/// Of the calls that last throughout, only so many inner ones say something.
const MAX_ENCLOSING: u32 = 3;

/// The time of the call.
#[derive(Clone, Copy)]
struct Window<'a> {
    log: &'a Log,
    start: u64,
    end: u64,
}

impl Window<'_> {
    fn offset(self, tick: u64) -> u64 {
        (self.log.clock()).nanoseconds(tick.clamp(self.start, self.end) - self.start)
    }

    /// How many ticks of an interval lie inside.
    fn overlap(self, (start, end): (u64, u64)) -> u64 {
        end.min(self.end).saturating_sub(start.max(self.start))
    }

    /// The start and the width of an interval's bar.
    fn bar(self, (start, end): (u64, u64)) -> [u64; 2] {
        [
            self.offset(start),
            self.offset(end).saturating_sub(self.offset(start)),
        ]
    }

    /// The [`MAX_BARS`] items with the most time inside, and how many others have some.
    fn longest<T>(
        self,
        items: impl Iterator<Item = T>,
        interval: impl Fn(&T) -> (u64, u64),
    ) -> (Vec<T>, u64) {
        let (mut kept, mut count) = (Vec::new(), 0);
        let trim = |kept: &mut Vec<T>| {
            kept.sort_by_key(|item| Reverse(self.overlap(interval(item))));
            kept.truncate(MAX_BARS);
        };
        for item in items.filter(|item| self.overlap(interval(item)) > 0) {
            kept.push(item);
            count += 1;
            if kept.len() == 2 * MAX_BARS {
                trim(&mut kept);
            }
        }
        trim(&mut kept);
        let others = count - kept.len() as u64;
        (kept, others)
    }
}

/// The threads, of which the call's own is the first, and the path over them. What does not fit is told in `left_out`.
pub fn to_json(
    draft: &mut Draft<'_>,
    call: &TimedCall,
    segments: &[Segment],
    left_out: &mut Vec<String>,
) -> (Value, Value) {
    let (log, start) = (draft.log, call.start_tick);
    let window = Window {
        log,
        start,
        end: start.saturating_add(call.duration_ticks),
    };
    let wakes = Wakes::new(log.wakes_in(window.start..=window.end), log.waits());
    let mut ids = choose_threads(call, segments, window, &wakes);
    if let Some(more @ 1..) = ids.len().checked_sub(MAX_THREADS) {
        left_out.push(format!(
            "lacks {} of the critical path",
            counted(more as u64, "thread")
        ));
        ids.truncate(MAX_THREADS);
    }
    let index_of = |id| ids.iter().position(|&it| it == id);

    let (mut threads, mut hidden) = (Vec::new(), 0);
    for (index, &(pid, tid)) in ids.iter().enumerate() {
        let on_path = segments
            .iter()
            .find(|it| (it.track.pid, it.track.tid) == (pid, tid));
        let key = (pid, tid, on_path.map_or(0, |it| it.track.incarnation));
        let waits = log.waits().filter(|it| (it.pid, it.tid) == (pid, tid));
        let (waits, more_waits) = window.longest(waits, |it| (it.start_tick, it.end_tick));
        let last_wait_tick = waits.iter().map(|it| it.end_tick).max().unwrap_or(0);
        let waits = Vec::from_iter(waits.iter().map(|wait| {
            let wake = wakes
                .ending(wait)
                .filter(|_| (window.start..=window.end).contains(&wait.end_tick))
                .map(|wake| {
                    let call = draft.name(&Printable(wake.call).to_string());
                    json!([
                        index_of((wake.pid, wake.tid)),
                        wake.tid,
                        call,
                        window.offset(wake.tick)
                    ])
                });
            wait_to_json(draft, window, wait, wake)
        }));
        let (spans, more_calls) = if index == 0 {
            (Vec::new(), 0)
        } else {
            calls(draft, window, key, last_wait_tick)
        };
        hidden += more_waits + more_calls;
        let name = log
            .thread_name(key.0, key.1, key.2)
            .map(|name| draft.name(name));
        threads.push(json!({ "tid": tid, "name": name, "spans": spans, "waits": waits }));
    }

    // A path that never leaves the thread adds nothing to its calls and waits.
    let drawn = Vec::from_iter(
        segments
            .iter()
            .copied()
            .filter(|it| index_of((it.track.pid, it.track.tid)).is_some()),
    );
    let turns = drawn
        .chunk_by(|a, b| a.track == b.track)
        .filter(|_| ids.len() > 1);
    let ends = |turn: &&[Segment]| (turn[0].start_tick, turn[turn.len() - 1].end_tick);
    let (turns, more) = window.longest(turns, ends);
    let path = turns.iter().filter_map(|turn| {
        let thread = index_of((turn[0].track.pid, turn[0].track.tid))?;
        let [start, size] = window.bar(ends(turn));
        let mut activities = BTreeMap::<_, u64>::new();
        for segment in *turn {
            *activities.entry(in_words(segment.activity)).or_default() +=
                window.bar((segment.start_tick, segment.end_tick))[1];
        }
        Some(json!([thread, start, size, activities]))
    });
    if hidden + more > 0 {
        left_out.push(format!(
            "lacks the {} of its threads and its path",
            counted(hidden + more, "shortest bar")
        ));
    }
    (threads.into(), path.collect())
}

/// The pids and tids of the threads to draw: the call's own, those that ended its long waits and theirs in turn, and
/// any other with much of the path. One that only had the CPU for a moment is none of these.
fn choose_threads(
    call: &TimedCall,
    segments: &[Segment],
    window: Window<'_>,
    wakes: &Wakes<'_>,
) -> Vec<(u32, u32)> {
    let is_long = |ticks| ticks >= call.duration_ticks / LONG_PARTS;
    let mut ticks = BTreeMap::<_, u64>::new();
    for segment in segments {
        *ticks
            .entry((segment.track.pid, segment.track.tid))
            .or_default() += window.overlap((segment.start_tick, segment.end_tick));
    }
    let mut wakers = BTreeMap::<_, Vec<_>>::new();
    for wait in window
        .log
        .waits()
        .filter(|it| is_long(window.overlap((it.start_tick, it.end_tick))))
    {
        let waker = wakes.ending(&wait).map(|wake| (wake.pid, wake.tid));
        wakers
            .entry((wait.pid, wait.tid))
            .or_default()
            .extend(waker);
    }
    let (mut ids, mut followed) = (vec![(call.pid, call.tid)], 0);
    ticks.remove(&ids[0]);
    while let Some(id) = ids.get(followed) {
        let next = wakers.get(id).into_iter().flatten();
        ids.extend(next.filter(|waker| ticks.remove(*waker).is_some()));
        followed += 1;
    }
    let mut others = Vec::from_iter(ticks.keys().filter(|id| is_long(ticks[id])));
    others.sort_by_key(|id| Reverse(ticks[id]));
    ids.extend(others);
    ids
}

fn wait_to_json(
    draft: &mut Draft<'_>,
    window: Window<'_>,
    wait: &Wait<'_>,
    wake: Option<Value>,
) -> Value {
    let on = if wait.target.is_empty() { "" } else { " on " };
    let name = draft.name(&format!(
        "{}{on}{}",
        Printable(wait.call),
        Printable(wait.target)
    ));
    let [start, size] = window.bar((wait.start_tick, wait.end_tick));
    let whole = window.log.clock().nanoseconds(wait.duration_ticks());
    json!([
        name,
        start,
        size,
        whole,
        wait.unfinished,
        wait.timed_out,
        wake
    ])
}

/// A thread's calls, as a call's own timeline has them, and how many do not fit.
/// An unfinished one lasts until `last_wait_tick`.
fn calls(
    draft: &mut Draft<'_>,
    window: Window<'_>,
    key: ThreadKey,
    last_wait_tick: u64,
) -> (Vec<Value>, u64) {
    let threads = window.log.threads().iter();
    let threads = threads.filter(|it| (it.pid(), it.tid(), it.incarnation()) == key);
    let calls = threads.flat_map(|it| it.calls()).map(|mut call| {
        if call.status == CallStatus::Unfinished {
            call.end_tick = call.end_tick.max(last_wait_tick);
        }
        call
    });
    let (calls, more) = window.longest(calls, |it| (it.start_tick, it.end_tick));
    let enclosing = calls
        .iter()
        .filter(|it| it.start_tick <= window.start && it.end_tick >= window.end);
    let top = enclosing
        .map(|it| it.depth.saturating_sub(MAX_ENCLOSING - 1))
        .max();
    let spans = calls.iter().filter_map(|call| {
        let level = call.depth.checked_sub(top.unwrap_or(0))?;
        let [start, size] = window.bar((call.start_tick, call.end_tick));
        Some(json!([
            draft.function(call.function),
            level,
            start,
            size,
            1,
            call.status.name()
        ]))
    });
    (spans.collect(), more)
}

fn in_words(activity: Activity) -> &'static str {
    match activity {
        Activity::Running => "running",
        Activity::PageFaults => "page faults",
        Activity::Preempted | Activity::Scheduling => "waiting for a CPU",
        Activity::Throttled => "throttled",
        Activity::NotStarted => "not begun",
        Activity::Lost => "not recorded",
        _ => "waiting",
    }
}
