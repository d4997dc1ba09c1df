//! Thread-specific keys, which before glibc 2.34 exist only in a process that has libpthread.
//!
//! Without it there is only one thread, whose values are kept here. A plugin may bring it in later, and start
//! threads. For those, the first use of such a key makes a real one.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use libc::pthread_key_t as Key;

use crate::host::this_thread;
use crate::loader::link_map::find_first;
use crate::loader::next::{Next, next};

next! {
    CREATE: c"pthread_key_create" as unsafe extern "C" fn(*mut Key, *mut c_void) -> c_int;
    DELETE: c"pthread_key_delete" as unsafe extern "C" fn(Key) -> c_int;
    GET: c"pthread_getspecific" as unsafe extern "C" fn(Key) -> *mut c_void;
    SET: c"pthread_setspecific" as unsafe extern "C" fn(Key, *mut c_void) -> c_int;
}

hidden!(
    pthread_key_create,
    pthread_key_delete,
    pthread_getspecific,
    pthread_setspecific
);

/// The number of the first emulated key, far above any real one.
const FIRST_EMULATED: Key = 1 << 30;
const NO_KEY: Key = Key::MAX;

struct Emulated {
    destructor: AtomicPtr<c_void>,
    /// The value in [`FIRST_THREAD`].
    value: AtomicPtr<c_void>,
    /// The key for all other threads.
    real: AtomicU32,
}

static EMULATED: [Emulated; 8] = [const {
    Emulated {
        destructor: AtomicPtr::new(ptr::null_mut()),
        value: AtomicPtr::new(ptr::null_mut()),
        real: AtomicU32::new(NO_KEY),
    }
}; _];
static EMULATED_COUNT: AtomicUsize = AtomicUsize::new(0);
static FIRST_THREAD: AtomicUsize = AtomicUsize::new(0);

/// Where a thread's value is.
enum Place {
    Here(&'static AtomicPtr<c_void>),
    Real(Key),
}

fn place(key: Key) -> Option<Place> {
    let Some(index) = key.checked_sub(FIRST_EMULATED) else {
        return Some(Place::Real(key));
    };
    let emulated = EMULATED.get(index as usize)?;
    if this_thread() == FIRST_THREAD.load(Relaxed) {
        return Some(Place::Here(&emulated.value));
    }
    if emulated.real.load(Acquire) == NO_KEY {
        let mut new = NO_KEY;
        // SAFETY: the destructor is the one that was given for the key. A key that loses the race was never used.
        unsafe {
            if CREATE.get_by(find_first)?(&mut new, emulated.destructor.load(Acquire)) != 0 {
                return None;
            }
            if (emulated.real.compare_exchange(NO_KEY, new, AcqRel, Acquire)).is_err() {
                pthread_key_delete(new);
            }
        }
    }
    Some(Place::Real(emulated.real.load(Acquire)))
}

unsafe extern "C" fn pthread_key_create(key: &mut Key, destructor: *mut c_void) -> c_int {
    if let Some(create) = CREATE.get_by(find_first) {
        // A thread's first event then has nothing to search for.
        _ = (GET.get_by(find_first), SET.get_by(find_first));
        // SAFETY: the caller's arguments must be valid for the function that this one replaces.
        return unsafe { create(key, destructor) };
    }
    let index = EMULATED_COUNT.fetch_add(1, Relaxed);
    let Some(emulated) = EMULATED.get(index) else {
        return libc::EAGAIN;
    };
    FIRST_THREAD.store(this_thread(), Relaxed);
    emulated.destructor.store(destructor, Release);
    *key = FIRST_EMULATED + index as Key;
    0
}

/// An emulated key is never used again.
unsafe extern "C" fn pthread_key_delete(key: Key) -> c_int {
    let delete = (key < FIRST_EMULATED).then(|| DELETE.get_by(find_first));
    // SAFETY: the key is a real one, and our caller is done with it.
    delete.flatten().map_or(0, |delete| unsafe { delete(key) })
}

unsafe extern "C" fn pthread_getspecific(key: Key) -> *mut c_void {
    let value = place(key).and_then(|place| match place {
        Place::Here(value) => Some(value.load(Relaxed)),
        // SAFETY: the key is a real one.
        Place::Real(key) => Some(unsafe { GET.get_by(find_first)?(key) }),
    });
    value.unwrap_or_default()
}

unsafe extern "C" fn pthread_setspecific(key: Key, new: *mut c_void) -> c_int {
    let code = place(key).and_then(|place| match place {
        Place::Here(value) => {
            value.store(new, Relaxed);
            Some(0)
        }
        // SAFETY: the key is a real one, and our caller's destructor accepts the value.
        Place::Real(key) => Some(unsafe { SET.get_by(find_first)?(key, new) }),
    });
    code.unwrap_or(libc::EINVAL)
}
