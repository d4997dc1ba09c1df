//! Locks on files. An unlock, a close and an exit release them.
//!
//! A release stamps the key of its file and that of its first byte, so that locks on other bytes do not hide it.

use std::ptr::with_exposed_provenance;

use fdr_format::extension::WakeKind;
use fdr_ring::{LibcCall, Stamp, mix};

use super::descriptors::{Class, Descriptor, Event};
use super::{lookup, transfers};
use crate::waits::call::{Call, Next};
use crate::waits::context::Context;
use crate::waits::stamps;

type Bytes = (u32, u32);
const WHOLE_FILE: Bytes = (0, u32::MAX);

struct Request {
    event: Event,
    bytes: Bytes,
    is_unlock: bool,
}

impl Request {
    /// # Safety
    /// The third argument of `fcntl` must be readable.
    unsafe fn of(call: &Call) -> Self {
        let command = call.args[1] as i32;
        let (event, bytes, is_unlock) = match call.function() {
            LibcCall::Flock => (Event::Flock, WHOLE_FILE, command & libc::LOCK_UN != 0),
            LibcCall::Lockf => (Event::RecordLock, WHOLE_FILE, command == libc::F_ULOCK),
            _ => {
                // SAFETY: it is readable, and any bytes are a valid `flock`.
                let lock = unsafe {
                    with_exposed_provenance::<libc::flock>(call.args[2]).read_unaligned()
                };
                (
                    Event::RecordLock,
                    bytes(&lock),
                    i32::from(lock.l_type) == libc::F_UNLCK,
                )
            }
        };
        Self {
            event,
            bytes,
            is_unlock,
        }
    }
}

/// Bytes that count from the file's position or its end may be any.
fn bytes(lock: &libc::flock) -> Bytes {
    let limit = |offset: libc::off_t| u32::try_from(offset).unwrap_or(u32::MAX);
    match (i32::from(lock.l_whence), lock.l_len) {
        (libc::SEEK_SET, 0) => (limit(lock.l_start), u32::MAX),
        (libc::SEEK_SET, length @ 1..) => (
            limit(lock.l_start),
            limit(lock.l_start.saturating_add(length - 1)),
        ),
        _ => WHOLE_FILE,
    }
}

fn keys(descriptor: Descriptor, event: Event, bytes: Bytes) -> [u64; 2] {
    let file = descriptor.awaits(event);
    [file, mix(file, bytes.0.into())]
}

fn release(context: &Context, descriptor: Descriptor, event: Event, bytes: Bytes, stamp: Stamp) {
    for key in keys(descriptor, event, bytes) {
        let kind = WakeKind::Release;
        stamps::put(
            context,
            &Stamp {
                key,
                kind,
                bytes,
                ..stamp
            },
        );
    }
}

/// For just before `descriptor` is closed.
#[inline(always)]
pub fn release_all(context: &Context, descriptor: Descriptor, stamp: impl FnOnce() -> Stamp) {
    if descriptor.is_locked() {
        let stamp = stamp();
        for event in [Event::Flock, Event::RecordLock] {
            release(context, descriptor, event, WHOLE_FILE, stamp);
        }
    }
}

pub fn before_fcntl(call: &mut Call) -> Next {
    match call.args[1] as i32 {
        libc::F_SETLK | libc::F_SETLKW | libc::F_OFD_SETLK | libc::F_OFD_SETLKW => before(call),
        libc::F_SETFL => {
            transfers::set_nonblocking(call, call.args[2] as i32 & libc::O_NONBLOCK != 0)
        }
        _ => Next::Jump,
    }
}

pub fn before_lockf(call: &mut Call) -> Next {
    match call.args[1] as i32 {
        libc::F_TEST => Next::Jump,
        _ => before(call),
    }
}

pub fn before(call: &mut Call) -> Next {
    let (Some(context), fd) = (Context::get(), call.args[0] as i32) else {
        return Next::Jump;
    };
    let descriptor = lookup::descriptor(fd);
    let event = match call.function() {
        LibcCall::Flock => Event::Flock,
        _ => Event::RecordLock,
    };
    let key = u64::from(descriptor.is(Class::File)) * descriptor.awaits(event);
    let next = transfers::begin_on(call, &context, fd, descriptor, key);
    if descriptor.is_locked()
        && (call.function() != LibcCall::Fcntl
            || lookup::is_readable::<libc::flock>(call.args[2], call))
    {
        // SAFETY: that has just been checked.
        let request = unsafe { Request::of(call) };
        if request.is_unlock {
            let stamp = stamps::of(&context, call, 0, call.wait.start_tick);
            release(&context, descriptor, request.event, request.bytes, stamp);
        }
    }
    next
}

pub fn after(call: &mut Call) {
    if call.code() != 0 {
        return transfers::after_other(call);
    }
    let (fd, before) = transfers::begun_on(call);
    // SAFETY: the call has succeeded, so the kernel has read its argument.
    let Request {
        event,
        bytes,
        is_unlock,
    } = unsafe { Request::of(call) };
    let is_partial = bytes != WHOLE_FILE || call.function() == LibcCall::Lockf;
    call.end(|wait| {
        let descriptor = transfers::name(wait, (fd, before));
        wait.object = 0;
        if descriptor.is(Class::File) && !is_unlock {
            let keys = keys(descriptor, event, bytes);
            wait.object = keys[1];
            let found = keys.into_iter().filter_map(|key| stamps::find(wait, key));
            let overlapping = found.filter(|it| it.bytes.0 <= bytes.1 && bytes.0 <= it.bytes.1);
            let last = overlapping.max_by_key(|it| it.tick);
            stamps::record(wait, last);
        }
    });
    let now = Descriptor::of(fd);
    if now.is(Class::File) && !(is_unlock && is_partial) {
        now.set_locked(fd, !is_unlock);
    }
}
