//! Finds out whether any thread's edges go back in time, much more quickly than the prepass.
//!
//! With the prepass in its place, Trace Event JSON of `testdata/cases/sqlite-tail` takes 18% more
//! instructions.

use fdr_indexer::{Call, CallVisitor, Entry, EntryOrigin, Log, Thread};

use super::{ThreadKey, key_of};
use crate::Error;

pub(super) fn steps_back(log: &Log) -> Result<bool, Error> {
    let parts = log.fold_calls(Edges::default)?;
    let parts = Vec::from_iter(parts.iter().filter(|part| part.first.is_some()));
    let falls_between = |pair: &[&Edges]| {
        let (earlier, later) = (pair[0], pair[1]);
        (later.first)
            .is_some_and(|(thread, tick)| thread == earlier.thread && tick < earlier.last_tick)
    };
    Ok(parts.iter().any(|part| part.has_fallen) || parts.windows(2).any(falls_between))
}

#[derive(Default)]
struct Edges {
    first: Option<(ThreadKey, u64)>,
    thread: ThreadKey,
    last_tick: u64,
    has_fallen: bool,
}

impl Edges {
    #[inline(always)]
    fn see(&mut self, tick: u64) {
        self.first.get_or_insert((self.thread, tick));
        self.has_fallen |= tick < self.last_tick;
        self.last_tick = tick;
    }
}

impl<'a> CallVisitor<'a> for Edges {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        (self.thread, self.last_tick) = (key_of(thread), 0);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'a>, (): &mut ()) {
        if entry.origin != EntryOrigin::Resumed {
            self.see(entry.tick);
        }
    }

    #[inline(always)]
    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        self.see(call.end_tick);
    }
}
