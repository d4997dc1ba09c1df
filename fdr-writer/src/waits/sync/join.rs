//! Joins. The joined thread may never have called the recorder, so the joiner records its end for it.

use fdr_format::extension::WakeKind;
use fdr_ring::{LibcCall, Owner};

use crate::waits::call::{Call, Next};
use crate::waits::context::Context;
use crate::waits::library::Library;
use crate::waits::trampoline::wrappers;

wrappers! {
    pub static JOINS = [
        pthread_join: Join, before_join, after_join;
        pthread_timedjoin_np: TimedJoin, before_join, after_join;
        pthread_clockjoin_np: ClockJoin, before_join, after_join;
        thrd_join: ThrdJoin, before_join, after_join;
    ]
}

/// The number of a thread's CPU clock holds its tid, and takes no system call to get.
fn tid_of(thread: usize) -> Option<u32> {
    let (clock_of, mut clock) = (Library::get()?.cpu_clock_of?, 0);
    // SAFETY: the program is about to join the thread. glibc's `pthread_join` refuses a null one.
    let is_known = thread != 0 && unsafe { clock_of(thread, &mut clock) } == 0;
    is_known
        .then_some(!(clock >> 3) as u32)
        .filter(|&tid| tid != 0)
}

fn before_join(call: &mut Call) -> Next {
    let (Some(context), thread) = (Context::get(), call.args[0]) else {
        return Next::Jump;
    };
    let tid = tid_of(thread).unwrap_or(0);
    call.scratch[0] = tid.into();
    call.wait.address = thread as u64;
    // The next thread may get the same `pthread_t`.
    call.begin(&context, fdr_ring::mix(context.key(thread), tid.into()))
}

fn after_join(call: &mut Call) {
    call.end(|wait| {
        let (pid, tid) = (wait.context.owner.pid, call.scratch[0] as u32);
        wait.timed_out = call.code() != 0;
        wait.holder = (tid != 0).then_some((pid, tid));
        if tid != 0 && !wait.timed_out {
            let incarnation = wait
                .context
                .recorder
                .ring
                .incarnation_of(pid, tid)
                .unwrap_or(0);
            let owner = Owner {
                incarnation,
                pid,
                tid,
            };
            wait.add_wake(
                owner,
                LibcCall::ThreadExit,
                WakeKind::Exit,
                wait.end - 1,
                &[],
            );
        }
    });
}
