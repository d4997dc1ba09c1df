//! Reads, writes and the other calls on one descriptor.

use fdr_format::extension::WaitKind;
use fdr_ring::LibcCall;

use super::descriptors::{Class, Descriptor, Event};
use super::lookup;
use super::targets::Target;
use crate::waits::call::{Call, Next};
use crate::waits::context::Context;
use crate::waits::record::LongWait;
use crate::waits::stamps;

pub fn before_read(call: &mut Call) -> Next {
    begin(call, call.args[0] as i32, Event::Data)
}

pub fn before_write(call: &mut Call) -> Next {
    begin(call, call.args[0] as i32, Event::Room)
}

/// It may wait for either of its descriptors. The one that it writes to is noted.
pub fn before_splice(call: &mut Call) -> Next {
    begin(call, call.args[2] as i32, Event::Room)
}

/// Begins a wait for `awaited`. A write brings data for the other end, and a read makes room.
#[inline(always)]
pub fn begin(call: &mut Call, fd: i32, awaited: Event) -> Next {
    let caused = match awaited {
        Event::Data => Event::Room,
        _ => Event::Data,
    };
    let known = Descriptor::of(fd);
    if known.is_nonblocking() {
        return pass_nonblocking(call, known, caused);
    }
    let Some(context) = Context::get() else {
        return Next::Jump;
    };
    let descriptor = lookup::complete(fd, known);
    if !descriptor.is_channel() {
        return begin_on(call, &context, fd, descriptor, 0);
    }
    let next = begin_on(call, &context, fd, descriptor, descriptor.awaits(awaited));
    stamps::signal(
        &context,
        call,
        descriptor.causes(caused),
        call.wait.start_tick,
    );
    next
}

/// An event loop's reads and writes cannot wait, so they read no clock unless a recorded process has the other end.
#[inline(never)]
fn pass_nonblocking(call: &Call, descriptor: Descriptor, caused: Event) -> Next {
    if (!descriptor.is(Class::Socket) || stamps::may_listen(descriptor.object() ^ 1))
        && let Some(context) = &Context::get()
    {
        stamps::signal(context, call, descriptor.causes(caused), context.now());
    }
    Next::Jump
}

/// For a call that changes the mode of its first argument.
pub fn set_nonblocking(call: &Call, is_nonblocking: bool) -> Next {
    let fd = call.args[0] as i32;
    Descriptor::of(fd).set_nonblocking(fd, is_nonblocking);
    Next::Jump
}

/// The new mode lies behind a pointer that may be bad, so the descriptor counts as blocking, which only takes longer.
pub fn before_ioctl(call: &mut Call) -> Next {
    match call.args[1] as u32 == libc::FIONBIO as u32 {
        true => set_nonblocking(call, false),
        false => Next::Jump,
    }
}

/// For a call that no other thread ends, such as a sync.
pub fn before_other(call: &mut Call) -> Next {
    begin_other(call, call.args[0] as i32)
}

#[inline(always)]
pub fn begin_other(call: &mut Call, fd: i32) -> Next {
    Context::get().map_or(Next::Jump, |context| {
        begin_on(call, &context, fd, Descriptor::of(fd), 0)
    })
}

#[inline(always)]
pub fn begin_on(
    call: &mut Call,
    context: &Context,
    fd: i32,
    descriptor: Descriptor,
    key: u64,
) -> Next {
    call.scratch = [fd as u64, descriptor.0];
    // In a wait for a child, the number is a pid.
    if call.function() != LibcCall::Pclose {
        call.wait.number = fd;
    }
    call.begin(context, key)
}

/// The descriptor that [`begin_on`] was given, and its word.
#[inline(always)]
pub fn begun_on(call: &Call) -> (i32, Descriptor) {
    (call.scratch[0] as i32, Descriptor(call.scratch[1]))
}

/// Gives `wait` the target of a descriptor, and returns its true word.
pub fn name(wait: &mut LongWait, (fd, before): (i32, Descriptor)) -> Descriptor {
    let mut target = Target::new();
    let descriptor = lookup::after_wait(fd, before, &mut target);
    wait.set_target(target.as_bytes());
    descriptor
}

/// Whether a call that gives -1 when it fails was ended by a signal or a time limit.
pub fn gave_up(wait: &LongWait, result: usize) -> bool {
    result as i32 == -1 && matches!(wait.errno, libc::EINTR | libc::EAGAIN)
}

pub fn after_other(call: &mut Call) {
    call.end(|wait| {
        wait.timed_out = gave_up(wait, call.result);
        name(wait, begun_on(call));
    });
}

pub fn after(call: &mut Call) {
    call.end(|wait| {
        let (on, result, function) = (begun_on(call), call.result, call.function());
        wait.timed_out = gave_up(wait, result);
        let descriptor = name(wait, on);
        let is_read = function.kind() == WaitKind::Read;
        let key = descriptor.awaits(if is_read { Event::Data } else { Event::Room });
        wait.object = if descriptor.is_channel() { key } else { 0 };
        if descriptor.is_channel() && !wait.timed_out {
            let closed = || stamps::find(wait, descriptor.awaits(Event::Closed));
            let stamp = stamps::find(wait, key).or_else(|| closed().filter(|_| result as i32 <= 0));
            // Such a call was slow for another reason, whatever its peer did meanwhile.
            let stamp = stamp.filter(|_| !lookup::is_nonblocking(on.0));
            stamps::record(wait, stamp);
        }
    });
}
