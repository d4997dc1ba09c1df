//! The calls that make and close descriptors, and those that take a path.
//!
//! In a sandbox, their arguments are all that can be known of a descriptor.

use std::ffi::CStr;
use std::ptr::with_exposed_provenance;

use rustix::net::SocketAddrAny;

use super::descriptors::{self, Class, Descriptor, Event};
use super::targets::{self, Target};
use super::{file_locks, lookup, sockets, transfers};
use crate::sys::side_stack;
use crate::waits::call::{Call, Next};
use crate::waits::context::Context;
use crate::waits::record::LongWait;
use crate::waits::{sandbox, stamps};

pub fn before_close(call: &mut Call) -> Next {
    begin_close(call, call.args[0] as i32, false)
}

#[inline(always)]
pub fn begin_close(call: &mut Call, fd: i32, has_output: bool) -> Next {
    let next = Context::get().map_or(Next::Jump, |context| {
        let descriptor = match has_output {
            true => lookup::descriptor(fd),
            false => Descriptor::of(fd),
        };
        let next = transfers::begin_on(call, &context, fd, descriptor, 0);
        if has_output && descriptor.is_channel() {
            stamps::signal(
                &context,
                call,
                descriptor.causes(Event::Data),
                call.wait.start_tick,
            );
        }
        hang_up(&context, call, descriptor, call.wait.start_tick);
        file_locks::release_all(&context, descriptor, || {
            stamps::of(&context, call, 0, call.wait.start_tick)
        });
        next
    });
    descriptors::forget(fd);
    next
}

/// The descriptor may be another's by now, so the kernel is not asked.
pub fn after_close(call: &mut Call) {
    call.end(|wait| {
        let mut target = Target::new();
        target.recall(transfers::begun_on(call).1);
        wait.set_target(target.as_bytes());
    });
}

/// A pipe is left out: its ends look alike, and children close their copies of both.
#[inline(always)]
fn hang_up(context: &Context, call: &Call, descriptor: Descriptor, tick: u64) {
    if descriptor.is(Class::Socket) {
        stamps::signal(context, call, descriptor.causes(Event::Closed), tick);
    }
}

pub fn before_shutdown(call: &mut Call) -> Next {
    if let Some(context) = Context::get().filter(|_| call.args[1] as i32 != libc::SHUT_RD) {
        let descriptor = lookup::descriptor(call.args[0] as i32);
        hang_up(&context, call, descriptor, context.now());
    }
    Next::Jump
}

pub fn before_close_range(call: &mut Call) -> Next {
    if call.args[2] as u32 & libc::CLOSE_RANGE_CLOEXEC == 0 {
        forget_range(call.args[0] as u32, call.args[1] as u32);
    }
    Next::Jump
}

pub fn before_closefrom(call: &mut Call) -> Next {
    forget_range((call.args[0] as i32).max(0) as u32, u32::MAX);
    Next::Jump
}

fn forget_range(first: u32, last: u32) {
    let closed = descriptors::known().filter(|&(fd, _)| (first..=last).contains(&(fd as u32)));
    closed.for_each(|(fd, _)| descriptors::forget(fd));
}

/// For a call that is not timed.
pub fn pass(_: &mut Call) -> Next {
    Next::Call
}

pub fn before_dup2(call: &mut Call) -> Next {
    if call.args[0] as i32 == call.args[1] as i32 {
        return Next::Jump;
    }
    descriptors::forget(call.args[1] as i32);
    Next::Call
}

pub fn after_new(call: &mut Call) {
    descriptors::forget(call.code());
}

/// Makes up an identity for new descriptors if the kernel cannot be asked. Children inherit it.
#[inline(always)]
fn assume(fds: &[i32], class: Class, describe: impl FnOnce(&mut Target)) {
    fds.iter().copied().for_each(descriptors::forget);
    if sandbox::has_own_filter() && fds[0] >= 0 {
        make_up(fds, class, describe);
    }
}

#[cold]
#[inline(never)]
fn make_up(fds: &[i32], class: Class, describe: impl FnOnce(&mut Target)) {
    let Some(context) = Context::get() else {
        return;
    };
    let mut target = Target::new();
    describe(&mut target);
    let words = [context.now(), context.owner.incarnation, fds[0] as u64];
    for &fd in fds {
        let end = Descriptor::new(class, &words, class == Class::Socket && fd != fds[0]);
        target.remember(Descriptor::of(fd).update(fd, end), 0);
    }
}

pub fn after_eventfd(call: &mut Call) {
    assume(&[call.code()], Class::Pipe, |it| it.set(lookup::EVENTFD));
}

fn ends(call: &Call, argument: usize) -> Option<[i32; 2]> {
    // SAFETY: the call has succeeded, and so has stored two descriptors there.
    let read =
        || unsafe { with_exposed_provenance::<[i32; 2]>(call.args[argument]).read_unaligned() };
    (call.code() == 0).then(read)
}

pub fn after_pipe(call: &mut Call) {
    if let Some(ends) = ends(call, 0) {
        assume(&ends, Class::Pipe, |it| it.set(lookup::PIPE));
    }
}

pub fn after_socketpair(call: &mut Call) {
    if let Some(ends) = ends(call, 3) {
        sandbox::sockets_are_allowed();
        assume(&ends, Class::Socket, |it| it.set(sockets::PAIR));
        if Context::get().is_some() {
            side_stack::run(|| lookup::note_pair(ends));
        }
    }
}

/// # Safety
/// `length` bytes at `address` must be readable.
unsafe fn name_address(address: usize, length: u32, target: &mut Target) {
    if (2..=size_of::<libc::sockaddr_storage>()).contains(&(length as usize)) {
        // SAFETY: they are readable, and hold at least a family.
        let address = unsafe { SocketAddrAny::read(with_exposed_provenance(address), length) };
        sockets::name(&address, target);
    }
}

pub fn after_accept(call: &mut Call) {
    sandbox::sockets_are_allowed();
    descriptors::forget(call.code());
    transfers::after_other(call);
}

pub fn after_connect(call: &mut Call) {
    sandbox::sockets_are_allowed();
    let ([fd, address, length, ..], result) = (call.args, call.result);
    let errno = std::io::Error::last_os_error().raw_os_error().unwrap_or(0);
    let is_accepted = result as i32 == 0 || errno == libc::EINPROGRESS;
    let is_read = is_accepted
        || matches!(
            errno,
            libc::ETIMEDOUT | libc::ECONNREFUSED | libc::EHOSTUNREACH | libc::EINTR
        );
    let name = |target: &mut Target| {
        // SAFETY: with these results, the kernel has read the address.
        is_read.then(|| unsafe { name_address(address, length as u32, target) })
    };
    if is_accepted {
        assume(&[fd as i32], Class::Socket, |target| _ = name(target));
    }
    call.end(|wait| {
        let mut target = Target::new();
        name(&mut target);
        wait.timed_out = transfers::gave_up(wait, result);
        wait.set_target(target.as_bytes());
    });
}

/// # Safety
/// The kernel must have read a path at `address`.
unsafe fn path<'a>(address: usize) -> &'a [u8] {
    // SAFETY: it has found the path's end, so that is readable.
    unsafe { CStr::from_ptr(with_exposed_provenance(address)) }.to_bytes()
}

/// Gives `wait` the path that its call was given, if the result shows that to be readable.
fn name_path(wait: &mut LongWait, address: usize, has_failed: bool) {
    let is_read = matches!(
        wait.errno,
        libc::ENOENT | libc::EEXIST | libc::EINTR | libc::EIO | libc::ENOSPC
    );
    if address != 0 && (!has_failed || is_read) {
        // SAFETY: the call has come further than to copy its path.
        wait.set_target(unsafe { path(address) });
    }
}

pub fn after_open<const PATH: usize>(call: &mut Call) {
    end_open(call, call.code(), call.args[PATH]);
}

#[inline(always)]
pub fn end_open(call: &mut Call, fd: i32, address: usize) {
    // SAFETY: this runs only if the file has been opened.
    assume(&[fd], Class::File, |it| it.set(unsafe { path(address) }));
    call.end(|wait| {
        wait.timed_out = transfers::gave_up(wait, fd as usize);
        match fd {
            0.. => _ = transfers::name(wait, (fd, Descriptor::of(fd))),
            _ => name_path(wait, address, true),
        }
    });
}

pub fn after_path<const PATH: usize>(call: &mut Call) {
    let (address, has_failed) = (call.args[PATH], call.code() != 0);
    call.end(|wait| name_path(wait, address, has_failed));
}

pub fn after_rename<const PATH: usize>(call: &mut Call) {
    targets::forget_paths();
    after_path::<PATH>(call);
}
