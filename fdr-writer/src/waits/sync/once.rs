//! One-time initialisation, as by `std::call_once`. It counts as a lock that the initialising thread holds.
//!
//! The C library wakes the waiters before that thread returns. So it leaves a stamp as it begins, and each waiter
//! records the release.

use fdr_format::extension::WakeKind;
use fdr_ring::Stamp;

use super::object::word;
use crate::waits::call::{Call, Next};
use crate::waits::context::Context;
use crate::waits::stamps;
use crate::waits::trampoline::wrappers;

wrappers! {
    pub static ONCE = [
        pthread_once: Once, before_once, after_once;
        call_once: CallOnce, before_once, after_once;
    ]
}

/// The control word, in glibc and musl alike.
const RUNNING: u32 = 1;
const DONE: u32 = 2;

fn before_once(call: &mut Call) -> Next {
    // SAFETY: the program has passed a control word.
    let state = unsafe { word(call.args[0], 0) };
    if state == DONE {
        return Next::Jump;
    }
    let Some(context) = &Context::get() else {
        return Next::Jump;
    };
    let key = context.key(call.args[0]);
    if state & RUNNING == 0 {
        stamps::put(context, &stamps::of(context, call, key, context.now()));
        return Next::Jump;
    }
    call.wait.address = call.args[0] as u64;
    call.begin(context, key)
}

fn after_once(call: &mut Call) {
    call.end(|wait| {
        let stamps = wait.context.recorder.ring_with_samples().stamps();
        let start = stamps.and_then(|it| it.get(call.wait.object));
        let start = start.filter(|it| it.owner != wait.context.owner);
        let (tick, kind) = (wait.end, WakeKind::Release);
        stamps::record(wait, start.map(|it| Stamp { tick, kind, ..it }));
    });
}
