//! Which records a log owns, where other snapshots of its run hold them too.

use std::collections::BTreeMap;

use fdr_format::Extension;

use crate::blocks::ThreadKey;
use crate::clock::TickRanges;

/// A thread, and one of the kinds of record below.
pub(crate) type Track = (ThreadKey, u8);

pub(crate) const CALLS: u8 = 0;
pub(crate) const PHASES: u8 = 1;
/// Phases that were open when the log was written.
pub(crate) const OPEN_PHASES: u8 = 2;
/// Samples have this plus their kind.
pub(crate) const SAMPLES: u8 = 3;
pub(crate) const WAITS: u8 = 254;
/// Waits that went on when the log was written.
pub(crate) const OPEN_WAITS: u8 = 255;

/// A call's start tick and function, which tell it from its thread's others in every log.
/// Its depth would not do, since a filter changes that.
pub(crate) type CallKey = (u64, u32);

/// A call with parts in several logs, its number among all such, and whether a later log counts it.
pub(crate) type SharedCall = (CallKey, u64, bool);

/// What one log owns of the records that other snapshots of its run hold too.
///
/// The key is a thread (pid, tid and incarnation) and a kind of record. The value has the time ranges that
/// the log keeps (`None` for all), and its calls that have parts in other logs, in order.
/// These are plain tuples, so that Python can send them to Spark's workers.
pub type Partition = BTreeMap<Track, (Option<TickRanges>, Vec<SharedCall>)>;

/// The track and the tick of a sample, a phase or a wait. Every log keeps its wake-ups, which its waits need.
pub(crate) fn track_and_tick(record: &Extension<'_>) -> Option<(Track, u64)> {
    let kind = match record {
        Extension::Sample(sample) => SAMPLES + sample.kind as u8,
        Extension::Phase(phase) if phase.unfinished => OPEN_PHASES,
        Extension::Phase(_) => PHASES,
        Extension::Wait(wait) if wait.unfinished => OPEN_WAITS,
        Extension::Wait(_) => WAITS,
        _ => return None,
    };
    let interval = record.thread_interval()?;
    let thread = (interval.pid, interval.tid, interval.incarnation);
    Some(((thread, kind), interval.last_tick))
}

/// Whether a side record is part of `partition`.
pub(crate) fn owns(partition: &Partition, record: &Extension<'_>) -> bool {
    let Some((track, tick)) = track_and_tick(record) else {
        return true;
    };
    let kept = partition.get(&track).and_then(|(kept, _)| kept.as_ref());
    kept.is_none_or(|kept| kept.iter().any(|&(from, to)| (from..=to).contains(&tick)))
}
