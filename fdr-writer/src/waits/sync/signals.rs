//! Condition variables, semaphores and barriers.

use super::locks::{note_acquired, release_mutex};
use super::object::{Object, is_timeout, word};
use crate::waits::call::{Call, Next, nothing};
use crate::waits::context::Context;
use crate::waits::library::Kind;
use crate::waits::trampoline::wrappers;

wrappers! {
    pub static SIGNALS = [
        pthread_cond_wait: CondWait, before_condition, after_condition;
        pthread_cond_timedwait: CondTimedWait, before_condition, after_condition;
        pthread_cond_clockwait: CondClockWait, before_condition, after_condition;
        pthread_cond_signal: CondSignal, |call| signal(call, Kind::Condition), nothing;
        pthread_cond_broadcast: CondBroadcast, |call| signal(call, Kind::Condition), nothing;
        cnd_wait: CndWait, before_condition, after_condition;
        cnd_timedwait: CndTimedWait, before_condition, after_condition;
        cnd_signal: CndSignal, |call| signal(call, Kind::Condition), nothing;
        cnd_broadcast: CndBroadcast, |call| signal(call, Kind::Condition), nothing;
        sem_wait: SemWait, before_semaphore, after_semaphore;
        sem_timedwait: SemTimedWait, before_semaphore, after_semaphore;
        sem_clockwait: SemClockWait, before_semaphore, after_semaphore;
        sem_post: SemPost, |call| signal(call, Kind::Semaphore), nothing;
        pthread_barrier_wait: BarrierWait, before_barrier, after_barrier;
    ]
}

/// The call's first argument, which is of this `kind`.
#[inline(always)]
fn first_argument(call: &Call, kind: Kind) -> Object {
    // SAFETY: each wrapper names the kind that its function takes.
    unsafe { Object::at(call.args[0], kind) }
}

#[inline(always)]
fn signal(call: &Call, kind: Kind) -> Next {
    if let Some(context) = &Context::get() {
        first_argument(call, kind).signal(call, context);
    }
    Next::Jump
}

fn before_condition(call: &mut Call) -> Next {
    let Some(context) = Context::get() else {
        return Next::Jump;
    };
    let condition = first_argument(call, Kind::Condition);
    // SAFETY: the second argument is a mutex.
    let mutex = unsafe {
        release_mutex(call, call.args[1]);
        Object::at(call.args[1], Kind::Mutex)
    };
    call.wait.mutex = mutex.quick_key(&context);
    call.wait.mutex_address = mutex.address as u64;
    call.scratch[1] = mutex.is_shared.into();
    condition.begin_wait(call, &context)
}

fn after_condition(call: &mut Call) {
    let mutex = Object {
        address: call.args[1],
        is_shared: call.scratch[1] != 0,
    };
    let end = call.end(|wait| {
        wait.mutex = mutex.key(&wait.context);
        Object::of(call).describe(wait, is_timeout(call));
    });
    note_acquired(call, mutex, end);
}

fn before_semaphore(call: &mut Call) -> Next {
    let Some(context) = Context::get() else {
        return Next::Jump;
    };
    let semaphore = first_argument(call, Kind::Semaphore);
    // SAFETY: it is a semaphore, which begins with its value.
    match unsafe { word(semaphore.address, 0) } as i32 {
        1.. => semaphore.begin_unannounced(call, &context),
        _ => semaphore.begin_wait(call, &context),
    }
}

fn after_semaphore(call: &mut Call) {
    call.end(|wait| Object::of(call).describe(wait, call.code() != 0));
}

/// Each arrival is a signal, so the last one inside a wait is that of the thread which ended it.
fn before_barrier(call: &mut Call) -> Next {
    Context::get().map_or(Next::Jump, |context| {
        let barrier = first_argument(call, Kind::Barrier);
        barrier.signal(call, &context);
        barrier.begin_wait(call, &context)
    })
}

fn after_barrier(call: &mut Call) {
    call.end(|wait| Object::of(call).describe(wait, false));
}
