//! Survives the `SIGBUS` that a read beyond the end of a shortened file raises.
//!
//! The handler puts zeros in place of the whole mapping and marks it, so the read goes on and the next check of
//! the file fails. It may not lock or allocate, so mappings are listed in slots that are never freed.

#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

#[derive(Default)]
struct Slot {
    is_taken: AtomicBool,
    has_faulted: AtomicBool,
    /// The address of the mapping. It is 0 while the slot is free or `len` is being set.
    start: AtomicUsize,
    len: AtomicUsize,
}

struct Page {
    slots: [Slot; 256],
    next: OnceLock<Box<Page>>,
}

static FIRST: OnceLock<Box<Page>> = OnceLock::new();

/// A mapping's slot in the list. It has to be dropped before the mapping is.
pub(super) struct Registration(&'static Slot);

impl Registration {
    pub(crate) fn of(mapping: &memmap2::Mmap) -> Self {
        let try_take =
            |slot: &&Slot| !slot.is_taken.load(SeqCst) && !slot.is_taken.swap(true, SeqCst);
        let mut link = &FIRST;
        loop {
            let page = link.get_or_init(|| {
                Box::new(Page {
                    slots: std::array::from_fn(|_| Slot::default()),
                    next: OnceLock::new(),
                })
            });
            if let Some(slot) = page.slots.iter().find(try_take) {
                slot.has_faulted.store(false, SeqCst);
                slot.len.store(mapping.len(), SeqCst);
                slot.start.store(mapping.as_ptr() as usize, SeqCst);
                return Self(slot);
            }
            link = &page.next;
        }
    }

    pub(crate) fn has_faulted(&self) -> bool {
        self.0.has_faulted.load(SeqCst)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.start.store(0, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

/// From now on, a log that is cut short while it is open gives [`Error::Changed`](crate::Error::Changed), and
/// does not kill the process.
///
/// This installs a handler of `SIGBUS`, once. It passes every other bus error on to the handler before it.
/// Systems other than Linux keep their own behaviour.
pub fn catch_bus_errors() {
    #[cfg(target_os = "linux")]
    handler::install();
}

#[cfg(target_os = "linux")]
mod handler {
    use std::ffi::{c_int, c_void};
    use std::{iter, mem, ptr};

    use super::{FIRST, OnceLock, SeqCst};

    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

    static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

    pub(super) fn install() {
        // SAFETY: zeros are a valid `sigaction`, and `handle` is async-signal-safe.
        PREVIOUS_ACTION.get_or_init(|| unsafe {
            let (mut ours, mut before): (libc::sigaction, libc::sigaction) = mem::zeroed();
            ours.sa_sigaction = handle as WithInfo as libc::sighandler_t;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGBUS, &ours, &mut before);
            before
        });
    }

    extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel passes a valid `info`, which has an address if the code is a fault's.
        let fault = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr() as usize) };
        if fault.is_some_and(replace_by_zeros) {
            return;
        }
        let before = PREVIOUS_ACTION
            .get()
            .map(|it| (it.sa_sigaction, it.sa_flags));
        // SAFETY: `SA_SIGINFO` tells which of the two signatures the previous handler has.
        // `signal` and `raise` are async-signal-safe.
        unsafe {
            match before.unwrap_or((libc::SIG_DFL, 0)) {
                (libc::SIG_IGN, _) if fault.is_none() => {}
                (libc::SIG_DFL | libc::SIG_IGN, _) => {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }
                (next, flags) if flags & libc::SA_SIGINFO != 0 => {
                    mem::transmute::<usize, WithInfo>(next)(signal, info, context)
                }
                (next, _) => mem::transmute::<usize, extern "C" fn(c_int)>(next)(signal),
            }
        }
    }

    /// False if no log is mapped at `address`.
    fn replace_by_zeros(address: usize) -> bool {
        let pages = iter::successors(FIRST.get(), |page| page.next.get());
        pages.flat_map(|page| &page.slots).any(|slot| {
            let (start, len) = (slot.start.load(SeqCst), slot.len.load(SeqCst));
            // Another thread may be giving this slot to another mapping.
            if start == 0 || address.wrapping_sub(start) >= len || slot.start.load(SeqCst) != start
            {
                return false;
            }
            slot.has_faulted.store(true, SeqCst);
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let start = ptr::without_provenance_mut(start);
            // SAFETY: the range is a log's mapping, which stays mapped since the interrupted read borrows it. On
            // Linux, `mmap` is a bare system call, so a handler may use it.
            unsafe { libc::mmap(start, len, libc::PROT_READ, flags, -1, 0) == start }
        })
    }
}
