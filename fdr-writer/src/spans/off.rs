//! Takes the place of `front` where the recorder is compiled out.

#![allow(missing_docs)]

use super::{Beginning, Description, Lifetime, Poll, SpanSite};

pub fn begin(_site: &SpanSite, _description: &Description) -> Beginning {
    Beginning::default()
}

pub fn enter(_site: &SpanSite, _epoch: u32, _number: u64) -> Poll {
    Poll::default()
}

pub fn exit(_poll: Poll) -> u64 {
    0
}

pub fn end(_site: &SpanSite, _lifetime: &Lifetime) {}

pub fn count_dropped() {}
