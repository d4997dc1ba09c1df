//! Panics through instrumented frames, and goes on.

use std::hint::black_box;

#[inline(never)]
fn inner() {
    std::panic::resume_unwind(Box::new(black_box(1)));
}

#[inline(never)]
fn outer() {
    black_box(inner as fn())();
    black_box(());
}

#[inline(never)]
fn after() {
    black_box(());
}

#[inline(never)]
fn catcher() {
    assert!(std::panic::catch_unwind(|| outer()).is_err());
    after();
    black_box(());
}

fn main() {
    for _ in 0..1000 {
        catcher();
    }
}
