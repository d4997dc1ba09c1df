//! For a CPU whose sleds are not known. It has the items of `x86_64`, but for the hooks.

use std::ops::Range;

pub fn publish(_: &Range<usize>) {}

pub fn synchronize_cores() {}

pub fn added_protection(_: &[u8]) -> libc::c_int {
    0
}

pub const ENTRY_SLEDS: &[&[u8]] = &[];
