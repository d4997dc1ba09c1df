//! Takes the recorder's place where it is compiled out.

use std::io::Write;
use std::path::Path;

use crate::text::Text;
use crate::{Config, Error};

/// A traced place in the code, of which nothing is kept.
pub struct Site;

impl Site {
    /// Ignores its arguments.
    pub const fn new(_name: extern "C" fn() -> Text, _file: &'static str, _line: u32) -> Self {
        Self
    }
}

#[inline(always)]
pub fn active_epoch() -> u32 {
    0
}

#[inline(always)]
#[allow(clippy::extra_unused_type_parameters)]
pub fn enter<InCaller>(_site: &Site) -> u64 {
    0
}

#[inline(always)]
#[allow(clippy::extra_unused_type_parameters)]
pub fn enter_with<InCaller>(_site: &Site, _argument: u64) -> u64 {
    0
}

#[inline(always)]
#[allow(clippy::extra_unused_type_parameters)]
pub fn exit<InCaller>(_token: u64) {}

#[inline(always)]
pub fn is_recording() -> bool {
    false
}

#[inline(always)]
pub fn event(_payload: &[u8]) {}

#[inline(always)]
pub fn backtrace() {}

pub fn start(_config: Config) -> Result<(), Error> {
    Err(Error::CompiledOut)
}

pub fn stop() {}

pub fn snapshot(_path: &Path, _reason: &str) -> Result<(), Error> {
    Err(Error::CompiledOut)
}

pub fn snapshot_to(_out: &mut dyn Write, _reason: &str) -> Result<(), Error> {
    Err(Error::CompiledOut)
}

pub mod sampling {
    use std::time::Duration;

    use crate::Error;
    use crate::sampling::{Sample, Sampling};

    pub fn start(_wanted: Sampling) -> Result<Sampling, Error> {
        Err(Error::CompiledOut)
    }

    pub fn collect(_timeout: Duration, _max_depth: usize) -> Vec<Sample> {
        Vec::new()
    }

    pub fn stop() {}

    pub fn register_thread() -> Result<(), Error> {
        Ok(())
    }

    pub fn unregister_thread() {}
}

pub fn warn(_message: &str) {}
