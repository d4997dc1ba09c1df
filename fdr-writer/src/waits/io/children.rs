//! Waits for a child, and the exit that ends them.

use std::ptr::with_exposed_provenance;

use fdr_format::extension::{Frame, WakeKind};
use fdr_ring::{LibcCall, Stamp, mix};

use super::{descriptors, file_locks, transfers};
use crate::waits::call::{Call, Next};
use crate::waits::context::Context;
use crate::waits::stamps;

fn key(pid: u32) -> u64 {
    mix(mix(0x6578_6974, pid.into()), 0)
}

fn begin(call: &mut Call, pid: i32) -> Next {
    call.wait.number = if pid > 0 { pid } else { -1 };
    let object = if pid > 0 { key(pid as u32) } else { 0 };
    Context::get().map_or(Next::Jump, |context| call.begin(&context, object))
}

pub fn before_waitpid(call: &mut Call) -> Next {
    begin(call, call.args[0] as i32)
}

pub fn before_waitid(call: &mut Call) -> Next {
    let is_by_pid = call.args[0] as u32 == libc::P_PID;
    begin(call, if is_by_pid { call.args[1] as i32 } else { -1 })
}

pub fn after_wait(call: &mut Call) {
    end(call, call.code());
}

pub fn after_waitid(call: &mut Call) {
    let info = with_exposed_provenance::<libc::siginfo_t>(call.args[2]);
    let pid = match call.code() {
        // SAFETY: the call has succeeded, and so has filled it in.
        0 if !info.is_null() => unsafe { info.read_unaligned().si_pid() },
        result => result,
    };
    end(call, pid);
}

fn end(call: &mut Call, pid: i32) {
    call.end(|wait| {
        wait.timed_out = transfers::gave_up(wait, pid as usize);
        if let Ok(pid @ 1..) = u32::try_from(pid) {
            (wait.object, wait.holder) = (key(pid), Some((pid, pid)));
            let stamp = stamps::find(wait, key(pid));
            stamps::record(wait, stamp);
        }
    });
}

pub fn before_exit(call: &mut Call) -> Next {
    if let Some(context) = Context::get() {
        let frame = stamps::of(&context, call, 0, 0).frame;
        stamp_exit(&context, frame);
    }
    Next::Jump
}

/// `main` may return, and handlers may run long after `exit` was called.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        if let Some(context) = Context::get() {
            let stamps = context.recorder.ring_with_samples().stamps();
            let earlier = stamps.and_then(|it| it.get(key(context.owner.pid)));
            let earlier = earlier.filter(|it| it.owner == context.owner);
            stamp_exit(&context, earlier.map_or(Frame::new(0, 0), |it| it.frame));
        }
    }
    at_exit
};

fn stamp_exit(context: &Context, frame: Frame) {
    let stamp = Stamp {
        key: key(context.owner.pid),
        tick: context.now(),
        owner: context.owner,
        frame,
        call: LibcCall::Exit,
        kind: WakeKind::Exit,
        bytes: (0, 0),
    };
    stamps::put(context, &stamp);
    for (_, descriptor) in descriptors::known() {
        file_locks::release_all(context, descriptor, || stamp);
    }
}
