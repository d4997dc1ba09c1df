//! Samples its global allocator. With `chain` it does what `chain.c` does; with `all`, a little of everything.

use std::alloc::{self, Layout, System};
use std::hint::black_box;
use std::time::Duration;

use fdr_writer::allocations::{self, Class, Rate, Sampled};

#[global_allocator]
static ALLOCATOR: Sampled = Sampled::new(System);

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
}

#[inline(always)]
fn choo(objects: Class) {
    let _scope = objects.enter();
    let mut left = 50_000;
    while left > 0 {
        black_box(Box::new([left as u64; 3]));
        left -= 1;
    }
}

#[inline(always)]
fn foo(objects: Class) {
    choo(objects);
    black_box(());
}

#[inline(never)]
fn boo(objects: Class) {
    foo(objects);
    black_box(Box::new(1u8));
}

#[inline(never)]
fn main_a(objects: Class) {
    boo(objects);
    black_box(());
}

fn chain() {
    let objects = Class::named("objects");
    allocations::disable();
    Class::named("others").enable();
    fdr_writer::start();
    main_a(objects);
    fdr_writer::snapshot("off.fdr").unwrap();
    objects.enable();
    main_a(objects);
    objects.disable();
    main_a(objects);
    fdr_writer::snapshot("on.fdr").unwrap();
}

#[fdr_writer::trace]
fn slow() {
    std::thread::sleep(Duration::from_millis(2));
}

#[inline(never)]
fn all() {
    let config = fdr_writer::Config::new().snapshot_when("slow", Duration::from_millis(1));
    allocations::enable();
    config.start();
    let _scope = Class::named("outer").enter();
    let layout = |size| Layout::from_size_align(size, 64).unwrap();
    // SAFETY: no layout is empty, and the block is used once.
    unsafe {
        let block = black_box(alloc::alloc(layout(101)));
        {
            let _scope = Class::named("inner").enter();
            black_box(alloc::alloc_zeroed(layout(102)));
        }
        black_box(alloc::realloc(block, layout(101), 103));
        assert!(black_box(alloc::alloc(layout(1 << 60))).is_null());
    }
    allocations::report(104);
    black_box(malloc(105));
    let _pause = fdr_writer::phases::pause("pause");
    slow();
    fdr_writer::snapshot("early.fdr").unwrap();
    fdr_writer::start();
    fdr_writer::stop();
    fdr_writer::snapshot("all.fdr").unwrap();
}

fn main() {
    allocations::set_rate(Rate::ALL);
    match std::env::args().nth(1).as_deref() {
        Some("chain") => chain(),
        _ => all(),
    }
}
