//! What the log has of functions that were switched off, and so are in no path.

use std::cmp::Reverse;

use fdr_indexer::{Call, CallVisitor, Entry, LogSet, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{CallKey, Cause, CauseKind, Explanation, HiddenCalls};
use crate::merge_functions::functions_to_merge;
use crate::{Error, TimedCall};

/// What tracing a call costs at the most, with cold caches.
const TRACING_NANOSECONDS: u64 = 100;

/// Adds to each cause the calls of switched-off functions that its slowest call recorded there.
pub(super) fn annotate(logs: &LogSet, function: u32, found: &mut Explanation) -> Result<(), Error> {
    let hidden = functions_to_merge(logs, &[function]);
    if hidden.is_empty() || found.causes.is_empty() && found.breakdown.is_empty() {
        return Ok(());
    }
    let key = |calls: &[TimedCall]| calls.first().map(|call| (call.log, call.id));
    let groups = found.groups.iter_mut();
    let groups = groups.map(|group| (key(&group.slowest), &mut group.causes));
    let all = [&mut found.causes, &mut found.breakdown].map(|causes| (key(&found.slowest), causes));
    let lists = Vec::from_iter(all.into_iter().chain(groups));
    let wanted = Vec::from_iter(lists.iter().filter_map(|(key, _)| *key));
    let visitors = logs.fold_calls(|log| HiddenCallCollector {
        log,
        function,
        span: None,
        wanted: &wanted,
        hidden: &hidden,
        sums: FxHashMap::default(),
        silences: FxHashMap::default(),
    })?;

    let mostly_off = mostly_off(logs, &visitors);
    let mut silences = FxHashMap::<Place, u64>::default();
    for (&place, &ticks) in visitors.iter().flat_map(|visitor| &visitor.silences) {
        let longest = silences.entry(place).or_default();
        *longest = ticks.max(*longest);
    }
    let mut by_place = FxHashMap::<Place, Vec<HiddenCalls>>::default();
    for ((place, function), (calls, self_ticks)) in visitors.into_iter().flat_map(|it| it.sums) {
        let known = by_place.entry(place).or_default();
        match known.iter_mut().find(|known| known.function == function) {
            Some(known) => {
                known.calls += calls;
                known.self_ticks = known.self_ticks.saturating_add(self_ticks);
            }
            None => known.push(HiddenCalls {
                function,
                calls,
                self_ticks,
                is_mostly_off: mostly_off.contains(&function),
            }),
        }
    }
    for (key, causes) in lists {
        for cause in causes {
            let place = key.zip(cause.path.last().copied());
            let calls = place.and_then(|place| by_place.get(&place));
            cause.includes_off = true;
            cause.hidden_calls = calls.cloned().unwrap_or_default();
            cause
                .hidden_calls
                .sort_by_key(|calls| (Reverse(calls.self_ticks), calls.function));
            if let Some(&silence) = calls.and(place).and_then(|place| silences.get(&place)) {
                revise(logs, cause, silence);
            }
        }
    }
    Ok(())
}

/// Corrects a cause for the hidden calls, which the comparison did not see. Their records shorten its
/// longest silence, and recording them takes time.
fn revise(logs: &LogSet, cause: &mut Cause, silence: u64) {
    cause.longest_silence_ticks = cause.longest_silence_ticks.min(silence);
    let is_about_time = matches!(cause.kind, CauseKind::SlowerCalls | CauseKind::Unrecorded);
    if is_about_time && silence < cause.extra_ticks / 2 {
        cause.kind = if is_tracing(logs, cause) {
            CauseKind::Tracing
        } else {
            CauseKind::SlowerCalls
        };
    }
}

/// Whether recording the calls of functions that are usually off can account for half of the cause's time.
fn is_tracing(logs: &LogSet, cause: &Cause) -> bool {
    let unusual = cause.hidden_calls.iter().filter(|it| it.is_mostly_off);
    let cost = (unusual.map(|it| it.calls).sum::<u64>()).saturating_mul(TRACING_NANOSECONDS);
    cost > logs.clock().nanoseconds(cause.extra_ticks) / 2
}

/// The functions that were off for over half of the time from the explained function's first call to its last.
fn mostly_off(logs: &LogSet, visitors: &[HiddenCallCollector<'_>]) -> FxHashSet<u32> {
    let (mut all_ticks, mut off_ticks) = (0, FxHashMap::<u32, u128>::default());
    for (index, log) in logs.logs().iter().enumerate() {
        let own = visitors.iter().filter(|visitor| visitor.log == index);
        let Some((first, last)) = own.filter_map(|visitor| visitor.span).reduce(hull) else {
            continue;
        };
        all_ticks += u128::from(last.saturating_sub(first));
        // A function may be off for two reasons at once, so its intervals may overlap.
        let mut covered = FxHashMap::default();
        for interval in log.off_stretches() {
            let Some(id) = interval.function else {
                continue;
            };
            let covered = covered.entry(id).or_insert(first);
            let from = logs.common_tick(index, interval.from_tick).max(*covered);
            let to =
                (interval.to_tick).map_or(last, |tick| logs.common_tick(index, tick).min(last));
            *covered = to.max(*covered);
            *off_ticks.entry(logs.common_id(index, id)).or_default() +=
                u128::from(to.saturating_sub(from));
        }
    }
    off_ticks.retain(|_, ticks| *ticks > all_ticks / 2);
    off_ticks.into_keys().collect()
}

fn hull(a: (u64, u64), b: (u64, u64)) -> (u64, u64) {
    (a.0.min(b.0), a.1.max(b.1))
}

/// A wanted call, and the innermost function in it that is not hidden.
type Place = (CallKey, u32);

struct HiddenCallCollector<'f> {
    log: usize,
    function: u32,
    /// From the start of that function's first call to the end of its last.
    span: Option<(u64, u64)>,
    wanted: &'f [CallKey],
    hidden: &'f FxHashSet<u32>,
    /// The calls and self time of each hidden function at each place.
    sums: FxHashMap<(Place, u32), (u64, u64)>,
    /// The longest time at each place without any record, also of a hidden function.
    silences: FxHashMap<Place, u64>,
}

impl HiddenCallCollector<'_> {
    fn pass_time(&mut self, (place, last_tick): (Place, u64), tick: u64) {
        let longest = self.silences.entry(place).or_default();
        *longest = tick.saturating_sub(last_tick).max(*longest);
    }
}

impl<'a> CallVisitor<'a> for HiddenCallCollector<'_> {
    /// Inside a wanted call: the place, and the tick of the last record in this call.
    type Frame = Option<(Place, u64)>;

    fn begin_thread(&mut self, _: &'a Thread) -> Self::Frame {
        None
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, parent: &mut Self::Frame) -> Self::Frame {
        let key = (self.log, entry.id);
        let place = match *parent {
            None if self.wanted.contains(&key) => (key, entry.function),
            None => return None,
            Some(frame @ ((key, shown), _)) => {
                self.pass_time(frame, entry.seen_tick);
                let is_hidden = self.hidden.contains(&entry.function);
                (key, if is_hidden { shown } else { entry.function })
            }
        };
        Some((place, entry.seen_tick))
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, frame: Self::Frame, parent: &mut Self::Frame) {
        if call.function == self.function {
            let own = (call.start_tick, call.end_tick);
            self.span = Some(self.span.map_or(own, |span| hull(span, own)));
        }
        let Some(frame @ (place, _)) = frame else {
            return;
        };
        self.pass_time(frame, call.end_tick);
        if let Some((_, last_tick)) = parent {
            *last_tick = call.end_tick;
        }
        if place.1 != call.function {
            let (calls, ticks) = self.sums.entry((place, call.function)).or_default();
            (*calls, *ticks) = (*calls + 1, ticks.saturating_add(call.self_ticks));
        }
    }
}
