//! The private memory of a thread's shadow stack and queue.
//!
//! It comes from `mmap`, since the allocator may be traced or interrupted, and only the pages that
//! are touched cost anything. Areas pass from ended threads to new ones and are never unmapped.

use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use super::queue::Places;
use super::stack::Frames;
use crate::os;
use crate::ring::Identity;

const FREE: u32 = 0;
const HELD: u32 = u32::MAX;

static AREAS: AtomicPtr<Scratch> = AtomicPtr::new(ptr::null_mut());

#[repr(C)]
pub struct Scratch {
    next: AtomicPtr<Scratch>,
    /// [`FREE`], [`HELD`], or the tid of a holder that may vanish without giving the area back.
    holder: AtomicU32,
    pub frames: UnsafeCell<Frames>,
    pub places: UnsafeCell<Places>,
}

impl Scratch {
    /// Takes an area. A thread that `is_ending` cannot count on another destructor call.
    pub fn take(thread: Identity, is_ending: bool) -> Option<&'static Self> {
        let holder = if is_ending { thread.tid } else { HELD };
        // SAFETY: the list holds only areas, and those are never unmapped.
        let follow = |link: &AtomicPtr<Self>| unsafe { link.load(Acquire).as_ref::<'static>() };
        let mut areas = std::iter::successors(follow(&AREAS), |area| follow(&area.next));
        let reused = areas.find(|area| {
            let before = area.holder.load(Relaxed);
            (before == FREE || before != HELD && os::is_gone(thread.pid, before))
                && area
                    .holder
                    .compare_exchange(before, holder, Acquire, Relaxed)
                    .is_ok()
        });
        reused.or_else(|| Self::map(holder))
    }

    fn map(holder: u32) -> Option<&'static Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping overlaps nothing, and its zeros are a valid area.
        let area: &Self = unsafe {
            let address = libc::mmap(ptr::null_mut(), size_of::<Self>(), access, flags, -1, 0);
            if address == libc::MAP_FAILED {
                return None;
            }
            libc::madvise(address, size_of::<Self>(), libc::MADV_NOHUGEPAGE);
            &*address.cast()
        };
        area.holder.store(holder, Relaxed);
        let _ = AREAS.fetch_update(Release, Acquire, |first| {
            area.next.store(first, Release);
            Some(ptr::from_ref(area).cast_mut())
        });
        Some(area)
    }

    /// Keeps the area with a thread whose tid has changed in a fork.
    pub fn keep(&self) {
        self.holder.store(HELD, Relaxed);
    }

    pub fn give_back(&self) {
        self.holder.store(FREE, Release);
    }
}
