//! Wake-ups by a thread that cannot know whether anyone waits. It leaves a stamp, and the waiter records it.

use fdr_format::extension::WakeKind;
use fdr_ring::{Stamp, Stamps};

use super::call::Call;
use super::context::Context;
use super::record::LongWait;
use crate::state::recorder;

/// The stamp of `call`, which is about to be made.
#[inline(always)]
pub fn of(context: &Context, call: &Call, key: u64, tick: u64) -> Stamp {
    Stamp {
        key,
        tick,
        owner: context.owner,
        frame: crate::unwind::caller_frame(context.recorder, call.caller()),
        call: call.function(),
        kind: WakeKind::Signal,
        bytes: (0, u32::MAX),
    }
}

#[inline(always)]
pub fn put(context: &Context, stamp: &Stamp) {
    if let Some(stamps) = context.recorder.ring_with_samples().stamps() {
        stamps.put(stamp);
    }
}

/// Stamps `key`, unless that has just been done: of a burst of signals, it is the first that ends a long wait.
#[inline(always)]
pub fn signal(context: &Context, call: &Call, key: u64, tick: u64) {
    if let Some(stamps) = context.recorder.ring_with_samples().stamps()
        && !stamps.is_fresh(key, tick, context.min_ticks)
    {
        stamps.put(&of(context, call, key, tick));
    }
}

#[inline(always)]
fn region() -> Option<Stamps<'static>> {
    recorder::active()?.ring_with_samples().stamps()
}

/// Says that this process has the `end` of a connection, and so may look for stamps of its other end.
pub fn listen(end: u64) {
    region().inspect(|stamps| stamps.listen(end));
}

/// Whether any recorded process may have called [`listen`] for `end`.
#[inline(always)]
pub fn may_listen(end: u64) -> bool {
    region().is_some_and(|stamps| stamps.may_listen(end))
}

/// The stamp that another thread has left for `key` during `wait`.
pub fn find(wait: &LongWait, key: u64) -> Option<Stamp> {
    let stamps = wait.context.recorder.ring_with_samples().stamps()?;
    let is_inside = |it: &Stamp| (wait.start..=wait.end).contains(&it.tick);
    (stamps.get(key)).filter(|it| is_inside(it) && it.owner != wait.context.owner)
}

/// Records `stamp` as the wake-up of `wait`.
pub fn record(wait: &LongWait, stamp: Option<Stamp>) {
    if let Some(it) = stamp {
        let frame = [u64::from_le_bytes(it.frame.to_bytes())];
        let frames = if frame == [0] { &[][..] } else { &frame };
        wait.add_wake(it.owner, it.call, it.kind, it.tick, frames);
    }
}
