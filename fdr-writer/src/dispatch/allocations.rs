//! The backend of [`crate::allocations`].

use crate::abi;
use crate::abi::allocations::AllocationTable;
use crate::allocation_sampler::{self, NOTHING, table};
use crate::types::Rate;

pub use crate::allocation_sampler::unsampled;

#[inline(always)]
fn primary() -> Option<&'static AllocationTable> {
    abi::primary().map(|primary| primary.allocations)
}

#[inline(always)]
pub fn observe(bytes: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let primary = primary();
    let is_outermost = match primary {
        Some(primary) => (primary.enter)(),
        None => allocation_sampler::enter(),
    };
    let block = allocate();
    let bytes = if block.is_null() { NOTHING } else { bytes };
    match primary {
        _ if !is_outermost => {}
        Some(primary) if (primary.leave)(bytes) => (primary.sample)(bytes),
        None if allocation_sampler::leave(bytes) => allocation_sampler::sample(bytes),
        _ => {}
    }
    block
}

#[inline(never)]
pub fn report(bytes: usize) {
    table().report(bytes);
}

pub fn class_named(name: &str) -> u32 {
    // SAFETY: the pointer and the length come from one slice.
    unsafe { (table().class_named)(name.as_ptr(), name.len()) }
}

#[inline]
pub fn set_class(class: u32) -> u32 {
    (table().set_class)(class)
}

pub fn switch_all(is_on: bool) {
    (table().switch_all)(is_on);
}

pub fn switch_class(class: u32, is_on: bool) {
    (table().switch_class)(class, is_on);
}

pub fn set_rate(rate: Rate) {
    (table().set_rate)(rate.mean_bytes());
}
