//! Without the `record` feature, the same code compiles and does nothing.

#![cfg(not(feature = "record"))]

use fdr_writer::{Error, scope, trace};

#[trace(arg = number)]
fn double(number: u32) -> u32 {
    let _inner = scope!("inner", arg = number);
    fdr_writer::event("text");
    let _pause = fdr_writer::phases::pause("pause");
    number * 2
}

#[test]
fn traced_code_runs_and_nothing_is_recorded() {
    fdr_writer::start();
    let limit = std::time::Duration::ZERO;
    fdr_writer::Config::new()
        .skip("inner")
        .min_duration(limit)
        .snapshot_when("double", limit)
        .start();
    assert_eq!(double(21), 42);
    assert!(!fdr_writer::is_recording());
    assert!(matches!(
        fdr_writer::snapshot_to(Vec::new()),
        Err(Error::CompiledOut)
    ));
}

#[test]
fn the_sampled_allocator_only_allocates() {
    use std::alloc::{GlobalAlloc, Layout, System};

    use fdr_writer::allocations::{self, Class, Sampled};

    allocations::enable();
    let _scope = Class::named("parser").enter();
    let (allocator, layout) = (Sampled::new(System), Layout::new::<u64>());
    // SAFETY: the layout is not empty, and the block is freed once.
    unsafe {
        let block = allocator.alloc_zeroed(layout);
        assert_eq!(block.cast::<u64>().read(), 0);
        allocator.dealloc(block, layout);
    }
}
