//! Mutexes and reader-writer locks. No clock is read while one is uncontended.

use fdr_format::extension::WakeKind;
use fdr_ring::LibcCall;

use super::object::{Object, is_timeout, word};
use crate::thread;
use crate::waits::call::{Call, Next, nothing};
use crate::waits::context::Context;
use crate::waits::library::{Kind, Library, TryLock};
use crate::waits::trampoline::wrappers;

wrappers! {
    pub static LOCKS = [
        pthread_mutex_lock: MutexLock, before_lock, after_lock;
        pthread_mutex_timedlock: MutexTimedLock, before_lock, after_lock;
        pthread_mutex_clocklock: MutexClockLock, before_lock, after_lock;
        pthread_mutex_unlock: MutexUnlock, before_unlock, nothing;
        mtx_lock: MtxLock, before_lock, after_lock;
        mtx_timedlock: MtxTimedLock, before_lock, after_lock;
        mtx_unlock: MtxUnlock, before_unlock, nothing;
        pthread_rwlock_rdlock: ReadLock, before_rwlock, after_read_lock;
        pthread_rwlock_tryrdlock: ReadLock, |_| Next::Call, after_read_lock;
        pthread_rwlock_timedrdlock: TimedReadLock, before_rwlock, after_read_lock;
        pthread_rwlock_clockrdlock: ClockReadLock, before_rwlock, after_read_lock;
        pthread_rwlock_wrlock: WriteLock, before_rwlock, after_lock;
        pthread_rwlock_timedwrlock: TimedWriteLock, before_rwlock, after_lock;
        pthread_rwlock_clockwrlock: ClockWriteLock, before_rwlock, after_lock;
        pthread_rwlock_unlock: RwlockUnlock, before_rwlock_unlock, nothing;
    ]
}

/// The words of glibc's locks, which its ABI fixes on 64-bit CPUs.
pub mod glibc {
    pub const LOCK: usize = 0;
    pub const OWNER: usize = 2;
    pub const KIND: usize = 4;
    /// The kinds that are robust, or inherit or protect a priority. Trying one is not the same as taking it.
    pub const SPECIAL: u32 = 0x70;
    /// Without a priority ceiling, a lock with waiters is 2. One that holds its owner's tid has the top bit then.
    pub const WITHOUT_CEILING: u32 = 0x8007_ffff;

    pub const READERS: usize = 0;
    pub const WRITERS_FUTEX: usize = 3;
    pub const WRITER: usize = 6;
    /// In `READERS`: a writer has the lock, or is next.
    pub const WRITE_LOCKED: u32 = 2;
    /// All of `READERS` while a writer has the lock and no reader waits.
    pub const ONLY_WRITER: u32 = 3;
    /// In `WRITERS_FUTEX`: another writer waits.
    pub const FUTEX_USED: u32 = 2;
}

/// musl's reader-writer lock begins with this while a writer has it.
const MUSL_WRITER: u32 = 0x7fff_ffff;

/// Whether `try_lock` has taken the lock.
#[inline(always)]
fn is_taken(call: &Call, try_lock: Option<TryLock>) -> bool {
    // SAFETY: the program has passed a lock of this kind.
    try_lock.is_some_and(|try_lock| unsafe { try_lock(call.args[0]) } == 0)
}

fn before_lock(call: &mut Call) -> Next {
    let (Some(library), address) = (Library::get(), call.args[0]) else {
        return Next::Jump;
    };
    // SAFETY: the program has passed a mutex.
    let word = |index| unsafe { word(address, index) };
    // musl's first word is the type, with 4 for a robust mutex and 8 for inheritance.
    let is_plain = match library.is_glibc {
        true => word(glibc::KIND) & glibc::SPECIAL == 0,
        false => word(0) & 12 == 0,
    };
    if is_plain
        && library.try_lock.is_some()
        && [LibcCall::MutexLock, LibcCall::MtxLock].contains(&call.function())
    {
        if is_taken(call, library.try_lock) {
            return Next::Return;
        }
    } else if word(if library.is_glibc { glibc::LOCK } else { 1 }) == 0 {
        return Next::Jump;
    }
    let Some(context) = Context::get() else {
        return Next::Jump;
    };
    let is_recursive = word(if library.is_glibc { glibc::KIND } else { 0 }) & 3 == 1;
    if library.is_glibc && is_recursive && word(glibc::OWNER) == context.owner.tid {
        return Next::Jump;
    }
    // SAFETY: the program has passed a mutex.
    unsafe { Object::at(address, Kind::Mutex) }.begin_wait(call, &context)
}

fn before_rwlock(call: &mut Call) -> Next {
    let try_lock = Library::get().and_then(|library| match call.function() {
        LibcCall::ReadLock => library.try_read,
        LibcCall::WriteLock => library.try_write,
        // These check their other arguments first.
        _ => None,
    });
    if is_taken(call, try_lock) {
        if call.function() == LibcCall::ReadLock {
            note_read_lock(call.args[0]);
        }
        return Next::Return;
    }
    // SAFETY: the program has passed a reader-writer lock.
    let lock = unsafe { Object::at(call.args[0], Kind::Rwlock) };
    Context::get().map_or(Next::Jump, |context| lock.begin_wait(call, &context))
}

fn after_lock(call: &mut Call) {
    let lock = Object::of(call);
    let end = call.end(|wait| {
        wait.object = lock.key(&wait.context);
        wait.timed_out = is_timeout(call);
    });
    note_acquired(call, lock, end);
}

fn after_read_lock(call: &mut Call) {
    after_lock(call);
    if call.code() == 0 {
        note_read_lock(call.args[0]);
    }
}

/// A lock does not list its readers, so each shows its own, for the search for deadlocks. Returns 0, as for success.
pub extern "C-unwind" fn note_read_lock(address: usize) -> i32 {
    #[cold]
    fn join() -> Option<fdr_ring::WaitCell<'static>> {
        Context::get()?.cell
    }
    if let Some(cell) = thread::wait_cell().or_else(join) {
        cell.add_read_lock(address as u64);
    }
    0
}

/// Undoes [`note_read_lock`].
pub extern "C-unwind" fn forget_read_lock(address: usize) {
    if let Some(cell) = thread::wait_cell() {
        cell.remove_read_lock(address as u64);
    }
}

/// A thread that has waited for a lock leaves it marked as contended, which its release must not take for news.
#[inline(always)]
pub fn note_acquired(call: &Call, lock: Object, tick: u64) {
    if call.is_announced
        && let Some(context) = &Context::get()
    {
        (context.waiters()).note_contention(lock.table_key(context), tick);
    }
}

fn before_unlock(call: &mut Call) -> Next {
    // SAFETY: the program has passed a mutex.
    unsafe { release_mutex(call, call.args[0]) };
    Next::Jump
}

/// Records the release of a mutex that `call` is about to make, if a thread has been waiting for long.
///
/// # Safety
/// `address` must be a mutex that the program has passed to `call`.
#[inline(always)]
pub unsafe fn release_mutex(call: &Call, address: usize) {
    let Some(library) = Library::get() else {
        return;
    };
    // SAFETY: it is a mutex.
    let word = |index| unsafe { word(address, index) };
    // A recursive mutex stays locked while its count is above that of a first lock.
    let is_awaited = match library.is_glibc {
        true => {
            let state = word(glibc::LOCK) & glibc::WITHOUT_CEILING;
            (state == 2 || state >> 31 != 0) && (word(glibc::KIND) & 3 != 1 || word(1) <= 1)
        }
        false => (word(2) != 0 || word(1) >> 31 != 0) && word(5) == 0,
    };
    if is_awaited && let Some(context) = Context::get() {
        // SAFETY: it is a mutex.
        release(
            call,
            &context,
            unsafe { Object::at(address, Kind::Mutex) },
            WakeKind::Release,
        );
    }
}

fn before_rwlock_unlock(call: &mut Call) -> Next {
    let (Some(library), address) = (Library::get(), call.args[0]) else {
        return Next::Jump;
    };
    forget_read_lock(address);
    // SAFETY: the program has passed a reader-writer lock.
    let word = |index| unsafe { word(address, index) };
    let is_awaited = match word(glibc::READERS) {
        // musl counts its waiters there.
        _ if !library.is_glibc => word(1) != 0,
        glibc::ONLY_WRITER => word(glibc::WRITERS_FUTEX) & glibc::FUTEX_USED != 0,
        readers => readers & glibc::WRITE_LOCKED != 0,
    };
    if is_awaited && let Some(context) = Context::get() {
        let is_writer = match library.is_glibc {
            true => word(glibc::WRITER) != 0,
            false => word(0) & MUSL_WRITER == MUSL_WRITER,
        };
        let kind = if is_writer {
            WakeKind::Release
        } else {
            WakeKind::ReleaseShared
        };
        // SAFETY: the program has passed a reader-writer lock.
        release(
            call,
            &context,
            unsafe { Object::at(address, Kind::Rwlock) },
            kind,
        );
    }
    Next::Jump
}

/// The lock says that it has a waiter. One that is not in the table takes a condition variable's mutex again, inside
/// the C library. It can have waited for long only if nothing has happened to the lock for long.
#[inline(always)]
fn release(call: &Call, context: &Context, lock: Object, kind: WakeKind) {
    let (table, key, now) = (context.waiters(), lock.table_key(context), context.now());
    let quiet_ticks = now.saturating_sub(table.note_contention(key, now));
    if table.of(key).map_or(quiet_ticks, |it| it.longest(now)) >= context.min_ticks {
        lock.wake(call, context, kind, now);
    }
}
