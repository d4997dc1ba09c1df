//! The private memory of a thread's shadow stack.
//!
//! It comes from `mmap`, since the allocator may be traced or interrupted. Areas pass from ended threads to new ones
//! and are never unmapped.

use std::cell::{Cell, UnsafeCell};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicIsize, AtomicPtr, AtomicU32};

use fdr_ring::{ThreadSlot, os};

use super::shadow_stack::{Frame, MAX_DEPTH, SPARE_FRAMES};

/// A deeper thread moves to an area with room for [`MAX_DEPTH`].
const ORDINARY_DEPTH: usize = 1000;

const FREE: u32 = 0;
const HELD: u32 = 1;
/// It is held by a thread that may end without giving it back.
const ORPHANED: u32 = 2;
/// Another thread is checking whether that holder has ended.
const CHECKED: u32 = 3;

static AREAS: AtomicPtr<StackArea> = AtomicPtr::new(ptr::null_mut());

/// An upper bound on the areas that are free or orphaned. While it is 0, a new thread skips the search of the list.
static AVAILABLE: AtomicIsize = AtomicIsize::new(0);

#[repr(C)]
pub struct StackArea {
    next: AtomicPtr<StackArea>,
    state: AtomicU32,
    /// The holder's slot, while the area is orphaned.
    holder: Cell<Option<ThreadSlot<'static>>>,
    deep: Cell<*mut Frame>,
    frames: UnsafeCell<[Frame; ORDINARY_DEPTH + SPARE_FRAMES]>,
}

impl StackArea {
    pub fn take() -> Option<&'static Self> {
        // SAFETY: the list holds only areas, and those are never unmapped.
        let follow = |link: &AtomicPtr<Self>| unsafe { link.load(Acquire).as_ref::<'static>() };
        let mut areas = std::iter::successors(follow(&AREAS), |area| follow(&area.next));
        let found = (AVAILABLE.load(Relaxed) > 0).then(|| areas.find(|area| area.try_take()));
        found
            .flatten()
            .inspect(|_| _ = AVAILABLE.fetch_sub(1, Relaxed))
            .or_else(Self::map)
    }

    fn change(&self, from: u32, to: u32) -> bool {
        self.state.load(Relaxed) == from
            && self
                .state
                .compare_exchange(from, to, Acquire, Relaxed)
                .is_ok()
    }

    fn try_take(&self) -> bool {
        if !self.change(ORPHANED, CHECKED) {
            return self.change(FREE, HELD);
        }
        let is_gone = self.holder.get().is_some_and(|slot| slot.has_ended());
        self.change(CHECKED, if is_gone { HELD } else { ORPHANED }) && is_gone
    }

    fn map() -> Option<&'static Self> {
        // SAFETY: zeros are a valid area.
        let area: &Self = unsafe { os::map_private(size_of::<Self>())?.cast().as_ref() };
        area.keep();
        let _ = AREAS.fetch_update(Release, Acquire, |first| {
            area.next.store(first, Release);
            Some(ptr::from_ref(area).cast_mut())
        });
        Some(area)
    }

    /// The frames for a thread of ordinary depth.
    pub fn frames(&self) -> *mut [Frame] {
        self.frames.get()
    }

    /// Those for a deeper one, which are mapped when first needed.
    pub fn deep_frames(&self) -> Option<*mut [Frame]> {
        const COUNT: usize = MAX_DEPTH + SPARE_FRAMES;
        if self.deep.get().is_null() {
            self.deep
                .set(os::map_private(COUNT * size_of::<Frame>())?.cast().as_ptr());
        }
        Some(ptr::slice_from_raw_parts_mut(self.deep.get(), COUNT))
    }

    /// Frees the area once the thread in `slot` is known to have ended, since it cannot count on another destructor call.
    pub fn free_after(&self, slot: ThreadSlot<'static>) {
        self.holder.set(Some(slot));
        self.release(ORPHANED);
    }

    /// Keeps the area with a thread that has become another in a fork.
    pub fn keep(&self) {
        self.state.store(HELD, Relaxed);
    }

    pub fn give_back(&self) {
        self.release(FREE);
    }

    fn release(&self, state: u32) {
        if self.state.swap(state, Release) == HELD {
            AVAILABLE.fetch_add(1, Relaxed);
        }
    }
}
