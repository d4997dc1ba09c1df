//! Recording never calls the global allocator, so an allocator can be traced.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::*;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises hold for `System` too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_backtrace_does_not_allocate_even_at_new_addresses() {
    let _turn = record(roomy());
    on_thread(|| {
        let before = ALLOCATIONS.get();
        fdr_writer::backtrace();
        assert_eq!(ALLOCATIONS.get(), before);
    });
}

#[test]
fn neither_set_up_nor_events_nor_switches_allocate() {
    let _turn = record(tiny(4));
    on_thread(|| {
        let before = ALLOCATIONS.get();
        (0..1000).for_each(numbered);
        fdr_writer::event("text");
        (0..1000).for_each(|_| drop(fdr_writer::phases::pause("pause")));
        assert_eq!(ALLOCATIONS.get(), before);
    });
    assert_eq!(log::Log::snapshot().counts().iter().sum::<u64>(), 2001);
}
