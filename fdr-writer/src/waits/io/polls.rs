//! Waits for any of several descriptors. Their target and their wake-up are those of the one that was ready first.

use std::ffi::c_ulong;
use std::ptr::with_exposed_provenance;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fdr_ring::{Stamp, mix};

use super::descriptors::{Descriptor, Event};
use super::{lookup, transfers};
use crate::sys::table::Table;
use crate::waits::call::{Call, Next};
use crate::waits::context::Context;
use crate::waits::record::LongWait;
use crate::waits::stamps;

/// Further ready descriptors are not looked at.
const MAX_READY: usize = 8;
const FD_BITS: u32 = 24;
/// epoll reports the program's own data in place of a descriptor. An entry has a hash of that, and the descriptor.
pub static REGISTERED: Table<{ 1 << 15 }> = Table::new();

/// # Safety
/// More than `index` items at `address` must be readable.
unsafe fn item<T>(address: usize, index: usize) -> T {
    // SAFETY: the item is readable, and the kernel's types allow any bytes.
    unsafe {
        with_exposed_provenance::<T>(address)
            .add(index)
            .read_unaligned()
    }
}

fn registration(epoll: usize, data: u64) -> Option<(&'static AtomicU64, u64)> {
    let (hash, entries) = (
        mix(mix(mix(0, u64::from(epoll as u32)), data), 0),
        REGISTERED.words()?,
    );
    Some((&entries[hash as usize % entries.len()], hash >> FD_BITS))
}

/// The thread that gets the event may free it before the call returns, unless it is among the caller's variables.
pub fn before_epoll_ctl(call: &mut Call) -> Next {
    const FRAME_BYTES: u64 = 16 << 10;
    let [_, operation, _, event, ..] = call.args;
    if operation as i32 == libc::EPOLL_CTL_DEL {
        return Next::Jump;
    }
    if (event as u64).wrapping_sub(call.wait.caller.sp) < FRAME_BYTES {
        return Next::Call;
    }
    if lookup::is_readable::<libc::epoll_event>(event, call) {
        // SAFETY: that has just been checked.
        unsafe { register(call) };
    }
    Next::Jump
}

pub fn after_epoll_ctl(call: &mut Call) {
    if call.code() == 0 {
        // SAFETY: the kernel has read the event, which is on the caller's stack.
        unsafe { register(call) };
    }
}

/// # Safety
/// The event that `epoll_ctl` was given must be readable.
unsafe fn register(call: &Call) {
    let [epoll, _, fd, event, ..] = call.args;
    // SAFETY: it is readable.
    let event: libc::epoll_event = unsafe { item(event, 0) };
    if let Some((entry, tag)) = registration(epoll, event.u64).filter(|_| fd as u32 >> FD_BITS == 0)
    {
        entry.store(tag << FD_BITS | u64::from(fd as u32), Relaxed);
    }
}

pub fn before(call: &mut Call) -> Next {
    Context::get().map_or(Next::Jump, |context| {
        call.begin(
            &context,
            mix(mix(0x706f_6c6c, context.owner.incarnation), 0),
        )
    })
}

pub fn after_epoll(call: &mut Call) {
    let ([epoll, events, ..], count) = (call.args, call.code());
    call.end(|wait| {
        let ready = (0..count.max(0) as usize).filter_map(|index| {
            // SAFETY: the call has stored `count` events.
            let event: libc::epoll_event = unsafe { item(events, index) };
            let (entry, tag) = registration(epoll, event.u64)?;
            let word = Some(entry.load(Relaxed)).filter(|word| word >> FD_BITS == tag)?;
            Some(((word % (1 << FD_BITS)) as i32, event.events as i16))
        });
        end(wait, count, ready);
    });
}

pub fn after_poll(call: &mut Call) {
    let ([fds, length, ..], count) = (call.args, call.code());
    call.end(|wait| {
        let length = if count < 0 { 0 } else { length as u32 as usize };
        // SAFETY: the call has succeeded, and so has read them all.
        let all = (0..length).map(|index| unsafe { item::<libc::pollfd>(fds, index) });
        if let Some(only) = all.clone().next().filter(|_| (count, length) == (0, 1)) {
            transfers::name(wait, (only.fd, Descriptor::of(only.fd)));
        }
        end(
            wait,
            count,
            all.filter(|it| it.revents != 0)
                .map(|it| (it.fd, it.revents)),
        );
    });
}

pub fn after_select(call: &mut Call) {
    const BITS: usize = c_ulong::BITS as usize;
    let ([limit, reads, writes, ..], count) = (call.args, call.code());
    call.end(|wait| {
        // The kernel reads no further than its table of descriptors goes, which may be less than the limit.
        let limit = if count <= 0 {
            0
        } else {
            (limit as u32 as usize).min(libc::FD_SETSIZE)
        };
        let has = |set, fd: usize| {
            // SAFETY: the call has succeeded, and a set has room for the limit or is a whole `fd_set`.
            set != 0 && unsafe { item::<c_ulong>(set, fd / BITS) } >> (fd % BITS) & 1 != 0
        };
        let events = |fd| {
            i16::from(has(reads, fd)) * libc::POLLIN + i16::from(has(writes, fd)) * libc::POLLOUT
        };
        let ready = (0..limit)
            .map(|fd| (fd as i32, events(fd)))
            .filter(|it| it.1 != 0);
        end(wait, count, ready.take(count as usize));
    });
}

/// `ready` has descriptors with their events, whose bits `poll` and epoll share.
fn end(wait: &mut LongWait, count: i32, ready: impl Iterator<Item = (i32, i16)>) {
    wait.timed_out = count <= 0;
    let stamp_of = |wait: &LongWait, descriptor: Descriptor, events: i16| {
        let kinds = [
            (Event::Data, libc::POLLIN),
            (Event::Room, libc::POLLOUT),
            (Event::Closed, libc::POLLIN | libc::POLLHUP),
        ];
        let mut happened = kinds
            .into_iter()
            .filter(|it| descriptor.is_channel() && events & it.1 != 0);
        happened.find_map(|it| stamps::find(wait, descriptor.awaits(it.0)))
    };
    let tick = |stamp: Option<Stamp>| stamp.map_or(u64::MAX, |it| it.tick);
    let ready = ready
        .take(MAX_READY)
        .map(|(fd, events)| (fd, lookup::descriptor(fd), events));
    if let Some((fd, before, events)) = ready.min_by_key(|it| tick(stamp_of(wait, it.1, it.2))) {
        let descriptor = transfers::name(wait, (fd, before));
        let stamp = stamp_of(wait, descriptor, events);
        stamps::record(wait, stamp);
    }
}
