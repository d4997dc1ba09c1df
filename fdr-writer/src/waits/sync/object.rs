//! What threads wait for: its keys, the wait itself, and the wake-up.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use fdr_format::extension::WakeKind;
use fdr_ring::mix;

use super::mappings::{self, PAGE, PRIVATE};
use crate::thread::with_waits;
use crate::waits::call::{Call, Next};
use crate::waits::context::Context;
use crate::waits::library::{Kind, Library};
use crate::waits::record::LongWait;
use crate::waits::stamps;

/// A lock, condition variable, semaphore, barrier or futex.
#[derive(Clone, Copy)]
pub struct Object {
    pub address: usize,
    /// Other processes may have it too, at other addresses.
    pub is_shared: bool,
}

/// The `u32` with this index in the object at `address`.
///
/// # Safety
/// The program must have passed `address` as an object that is long enough, to a call that has yet to release it.
#[inline(always)]
pub unsafe fn word(address: usize, index: usize) -> u32 {
    // SAFETY: such an object is aligned and alive.
    unsafe { AtomicU32::from_ptr((address as *mut u32).add(index)) }.load(Relaxed)
}

impl Object {
    /// # Safety
    /// `address` must be an object of this kind, as for [`word`].
    #[inline(always)]
    pub unsafe fn at(address: usize, kind: Kind) -> Self {
        // SAFETY: the index lies within an object of this kind.
        let is_shared = |it: &Library| it.is_shared(kind, |index| unsafe { word(address, index) });
        let is_shared = Library::get().is_some_and(is_shared);
        Self { address, is_shared }
    }

    /// Its key in the table of waiters. A shared one has only its place in the page, which is the same everywhere.
    #[inline(always)]
    pub fn table_key(self, context: &Context) -> u64 {
        match self.is_shared {
            true => mix(mix(PRIVATE, (self.address % PAGE) as u64), 0),
            false => context.key(self.address),
        }
    }

    /// Its key in records, if that is known or the kernel may be asked.
    #[inline(always)]
    fn find_key(self, context: &Context, may_ask: bool) -> Option<u64> {
        let page = || mappings::page_key(self.address, context.now(), may_ask);
        Some(match if self.is_shared { page()? } else { PRIVATE } {
            PRIVATE => context.key(self.address),
            page => mix(page, (self.address % PAGE) as u64),
        })
    }

    /// Its key, as far as it takes no system call.
    #[inline(always)]
    pub fn quick_key(self, context: &Context) -> u64 {
        (self.find_key(context, false)).unwrap_or_else(|| self.table_key(context))
    }

    /// Its key in records. It needs a side stack.
    pub fn key(self, context: &Context) -> u64 {
        (self.find_key(context, true)).unwrap_or_else(|| self.table_key(context))
    }

    /// Begins a wait for it, which those who wake it can see.
    #[inline(always)]
    pub fn begin_wait(self, call: &mut Call, context: &Context) -> Next {
        self.begin_unannounced(call, context);
        call.announce(context, self.table_key(context));
        Next::Call
    }

    /// Begins a wait that is most unlikely to be long.
    #[inline(always)]
    pub fn begin_unannounced(self, call: &mut Call, context: &Context) -> Next {
        call.wait.address = self.address as u64;
        call.scratch[0] = self.is_shared.into();
        call.begin(context, self.quick_key(context))
    }

    /// That of a wait which has begun. The object itself may be gone by its end.
    #[inline(always)]
    pub fn of(call: &Call) -> Self {
        Self {
            address: call.wait.address as usize,
            is_shared: call.scratch[0] != 0,
        }
    }

    /// Completes a long wait for a signal.
    pub fn describe(self, wait: &mut LongWait, timed_out: bool) {
        (wait.object, wait.timed_out) = (self.key(&wait.context), timed_out);
        if !timed_out {
            stamps::record(wait, stamps::find(wait, wait.object));
        }
    }

    /// Records a signal if a thread has been waiting for long. For any other waiter it leaves a stamp, in case that one
    /// is slow to wake up.
    #[inline(always)]
    pub fn signal(self, call: &Call, context: &Context) {
        if let Some(waiters) = context.waiters().of(self.table_key(context)) {
            let now = context.now();
            if waiters.longest(now) < context.min_ticks
                || !self.wake(call, context, WakeKind::Signal, now)
            {
                self.stamp(call, context, now);
            }
        }
    }

    #[inline(never)]
    fn stamp(self, call: &Call, context: &Context, tick: u64) {
        match self.find_key(context, false) {
            Some(key) => stamps::put(context, &stamps::of(context, call, key, tick)),
            // A record finds the key, so the next signal can do with a stamp.
            None => _ = self.wake(call, context, WakeKind::Signal, tick),
        }
    }

    /// Records a wake-up, unless this thread has only just recorded one for the object. Says whether it did.
    #[inline(never)]
    pub fn wake(self, call: &Call, context: &Context, kind: WakeKind, now: u64) -> bool {
        let key = context.key(self.address);
        let mut last = with_waits(|thread| thread.last_wakes.get());
        let known = last.iter().position(|it| it.0 == key);
        if known.is_some_and(|at| now.wrapping_sub(last[at].1) < context.min_ticks) {
            return false;
        }
        let at = known.unwrap_or(last.len() - 1);
        last[..=at].rotate_right(1);
        last[0] = (key, now);
        with_waits(|thread| thread.last_wakes.set(last));
        call.wake(context, &|| self.key(context), kind, now);
        true
    }
}

/// Whether a function of C11 or of POSIX threads says by `code` that its time was up.
pub fn is_timeout(call: &Call) -> bool {
    const THRD_TIMEDOUT: i32 = 4;
    [libc::ETIMEDOUT, THRD_TIMEDOUT].contains(&call.code())
}
