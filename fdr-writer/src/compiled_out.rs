//! The backend of the API where the recorder is compiled out. It has the items of `dispatch`, and they do nothing.

use std::fmt;
use std::io::Write;
use std::path::Path;

use fdr_ring::Settings;

use crate::Error;
use crate::types::Text;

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

pub fn warn(_message: fmt::Arguments) {}

pub fn start(
    _settings: &Settings,
    _at_exit: Option<&Path>,
    _on_panic: Option<&Path>,
) -> Result<(), Error> {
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
    use crate::types::sampling::{Sample, Sampling};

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

pub mod allocations {
    use crate::types::Rate;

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

    pub fn unsampled<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
}

pub mod phases {
    use crate::types::phases::{Error, Kind};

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
}

#[allow(missing_docs, reason = "`dispatch::spans` documents them")]
pub mod spans {
    use crate::types::spans::{Beginning, Description, Lifetime, Poll};

    #[derive(Default)]
    pub struct SpanSite(());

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
}
