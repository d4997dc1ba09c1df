//! Takes the place of `front` where the recorder is compiled out.

use super::{Error, Kind};

#[inline(always)]
pub fn now() -> u64 {
    0
}

#[inline(always)]
pub fn ticks_per_second() -> u64 {
    0
}

#[inline(always)]
pub fn begin(_kind: Kind, _name: &[u8], _tick: Option<u64>) -> Result<(), Error> {
    Ok(())
}

#[inline(always)]
pub fn end(_kind: Kind, _tick: Option<u64>) -> Result<(), Error> {
    Ok(())
}
