//! Takes the place of allocation sampling where it is compiled out.

use super::Rate;

#[inline(always)]
pub fn observe(_bytes: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    allocate()
}

#[inline(always)]
pub fn report(_bytes: usize) {}

#[inline(always)]
pub fn class_named(_name: &str) -> u32 {
    0
}

#[inline(always)]
pub fn set_class(_class: u32) -> u32 {
    0
}

pub fn switch_all(_is_on: bool) {}

pub fn switch_class(_class: u32, _is_on: bool) {}

pub fn set_rate(_rate: Rate) {}

pub fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    work()
}
