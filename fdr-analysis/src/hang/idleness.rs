//! Tells a request that awaits a reply from a thread that awaits a request, by where the thread usually idles.

use fdr_indexer::{Log, Thread, Wait, WaitKind};
use rustc_hash::FxHashMap;

/// The waits that have ended, and may have been for work. They are by thread, in the order of their starts.
pub(super) struct Idleness<'a>(FxHashMap<(u32, u32, u64), Vec<Wait<'a>>>);

impl<'a> Idleness<'a> {
    pub(super) fn of(log: &'a Log) -> Self {
        use WaitKind::{Condition, Futex, Poll, Read, Semaphore, Sleep};
        let mut threads = FxHashMap::<_, Vec<_>>::default();
        for it in log.waits().filter(|it| !it.unfinished) {
            if matches!(it.kind, Condition | Futex | Poll | Read | Semaphore | Sleep) {
                threads
                    .entry((it.pid, it.tid, it.incarnation))
                    .or_default()
                    .push(it);
            }
        }
        (threads.values_mut()).for_each(|waits| waits.sort_by_key(|it| it.start_tick));
        Self(threads)
    }

    /// Whether the thread has idled outside the complete calls of `function` for longer than they took.
    pub(super) fn is_work(&self, thread: &Thread, function: u32) -> bool {
        let Some(waits) = self
            .0
            .get(&(thread.pid(), thread.tid(), thread.incarnation()))
        else {
            return false;
        };
        let (mut is_idle, mut busy) = (vec![true; waits.len()], 0u64);
        for call in thread.calls() {
            let Some(ticks) = call.duration_ticks() else {
                continue;
            };
            let is_own = call.function == function;
            busy = busy.saturating_add(if is_own { ticks } else { 0 });
            let index = |tick| waits.partition_point(|it| it.start_tick < tick);
            // A sleep in any call is part of some job. Only that of a main loop is idle.
            for at in index(call.start_tick)..index(call.start_tick.saturating_add(ticks)) {
                is_idle[at] &= !is_own && waits[at].kind != WaitKind::Sleep;
            }
        }
        let idle = waits.iter().zip(is_idle).filter(|it| it.1);
        idle.map(|it| it.0.duration_ticks())
            .fold(0, u64::saturating_add)
            > busy
    }
}
