//! The recorder's settings.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, backend, error};

/// The recorder's settings.
///
/// ```no_run
/// fdr_writer::Config::new().size(64 << 20).snapshot_on_panic("panic.fdr").start();
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is recorded until `start` is called"]
pub struct Config {
    pub(crate) size: usize,
    pub(crate) buffer_size: Option<usize>,
    pub(crate) names_size: usize,
    pub(crate) ring_file: Option<PathBuf>,
    pub(crate) at_exit: Option<PathBuf>,
    pub(crate) on_panic: Option<PathBuf>,
    pub(crate) clock: Option<ScriptedClock>,
}

/// A function that returns ticks, and its ticks per second.
pub(crate) type ScriptedClock = (fn() -> u64, u64);

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

impl Config {
    /// The defaults: 16 MiB for calls, in memory, and no snapshot unless asked.
    pub fn new() -> Self {
        Self {
            size: 16 << 20,
            buffer_size: None,
            names_size: 4 << 20,
            ring_file: None,
            at_exit: None,
            on_panic: None,
            clock: None,
        }
    }

    /// Sets the bytes of room for calls, at least two buffers. A call takes 16 bytes.
    pub fn size(mut self, bytes: usize) -> Self {
        self.size = bytes;
        self
    }

    /// Sets the bytes in each buffer, from 512 to 16 MiB. Each live thread needs a buffer.
    ///
    /// The default is a 1,024th of the size, but from 4 KiB to 64 KiB.
    pub fn buffer_size(mut self, bytes: usize) -> Self {
        self.buffer_size = Some(bytes);
        self
    }

    /// Sets the bytes of room for function names, 4 MiB by default. A name takes about 100.
    pub fn names_size(mut self, bytes: usize) -> Self {
        self.names_size = bytes;
        self
    }

    /// Keeps the ring in a new file, where it outlives a crash. The file must not exist.
    pub fn ring_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ring_file = Some(path.into());
        self
    }

    /// Takes a snapshot when this process returns from `main` or calls `exit`.
    pub fn snapshot_at_exit(mut self, path: impl Into<PathBuf>) -> Self {
        self.at_exit = Some(path.into());
        self
    }

    /// Takes a snapshot at each panic, before the stack unwinds. The present panic hook still runs.
    pub fn snapshot_on_panic(mut self, path: impl Into<PathBuf>) -> Self {
        self.on_panic = Some(path.into());
        self
    }

    /// Replaces the clock, for tests. `now` must not panic or run traced code.
    pub fn clock(mut self, now: fn() -> u64, ticks_per_second: u64) -> Self {
        self.clock = Some((now, ticks_per_second));
        self
    }

    /// Starts recording. If that fails, the program runs on, and standard error is told why once.
    pub fn start(self) {
        static TOLD: AtomicBool = AtomicBool::new(false);
        match self.try_start() {
            Ok(()) | Err(Error::CompiledOut) => {}
            Err(_) if TOLD.swap(true, Ordering::Relaxed) => {}
            Err(cause) => error::warn(format_args!("cannot start: {cause}")),
        }
    }

    /// Starts recording, into a new ring, or says why it cannot.
    pub fn try_start(self) -> Result<(), Error> {
        backend::start(self)
    }
}
