//! The process's one recorder: starting it, stopping it, and finding it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use crate::clock::Clock;
use crate::mapping::Mapping;
use crate::ring::{Geometry, Ring};
use crate::snapshot::{self, Request};
use crate::{Config, Error, hooks, os, thread};
pub use crate::site::Site;
pub use crate::thread::{enter, enter_with, event, exit};

/// Slots beyond one for each buffer, for threads that wait for a buffer.
const MAX_WAITING_THREADS: usize = 1024;

/// The epoch of the recording that is on, or 0. It is all that untraced time looks at.
static ACTIVE_EPOCH: AtomicU32 = AtomicU32::new(0);
/// The latest recorder, on or stopped. Recorders are never freed: a thread may be about to use one.
static LATEST: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());
/// Set from the beginning of a start until the stop. Unlike a lock, it cannot hang a forked child.
static STARTED: AtomicBool = AtomicBool::new(false);
static SNAPSHOTS_RUNNING: AtomicUsize = AtomicUsize::new(0);

pub struct Recorder {
    /// Numbers the process's recordings 1, 3, 5 and so on: no stack pointer is odd.
    pub epoch: u32,
    pub ring: Ring<'static>,
    pub clock: Clock,
    pub has_forked: AtomicBool,
    pub pid: u32,
    pub at_exit: Option<PathBuf>,
    pub on_panic: Option<PathBuf>,
    mapping: &'static Mapping,
    /// Only the next start touches it.
    memfd: std::sync::Mutex<Option<File>>,
}

#[inline(always)]
pub fn active_epoch() -> u32 {
    ACTIVE_EPOCH.load(Relaxed)
}

pub fn latest() -> Option<&'static Recorder> {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { LATEST.load(SeqCst).as_ref() }
}

pub fn active() -> Option<&'static Recorder> {
    let epoch = ACTIVE_EPOCH.load(Acquire);
    latest().filter(|recorder| recorder.epoch == epoch)
}

pub fn start(config: Config) -> Result<(), Error> {
    if STARTED.swap(true, SeqCst) {
        return Err(Error::AlreadyStarted);
    }
    let previous = latest();
    let epoch = previous.map_or(1, |previous| previous.epoch + 2);
    let recorder = Recorder::new(config, epoch).inspect_err(|_| STARTED.store(false, SeqCst))?;
    hooks::install(&recorder);
    LATEST.store(Box::into_raw(Box::new(recorder)), SeqCst);
    if let Some(previous) = previous {
        drop(previous.memfd.lock().map(|mut memfd| memfd.take()));
        if SNAPSHOTS_RUNNING.load(SeqCst) == 0 {
            previous.mapping.retire();
        }
    }
    ACTIVE_EPOCH.store(epoch, Release);
    Ok(())
}

pub fn stop() {
    if ACTIVE_EPOCH.swap(0, SeqCst) != 0 {
        STARTED.store(false, SeqCst);
    }
}

pub fn snapshot(path: &Path, reason: &str) -> Result<(), Error> {
    let written = with_ring(reason, |ring, request| snapshot::write_file(ring, request, path))?;
    written.map(drop).map_err(|cause| Error::File { action: "write the log", path: path.into(), cause })
}

pub fn snapshot_to(out: &mut dyn Write, reason: &str) -> Result<(), Error> {
    let written = with_ring(reason, |ring, request| snapshot::write(ring, request, out))?;
    written.map(drop).map_err(|cause| Error::Io { action: "write the log", cause })
}

/// Brings the latest ring up to date, and keeps a new start from retiring it during `work`.
fn with_ring<T>(reason: &str, work: impl FnOnce(&Ring, &Request) -> T) -> Result<T, Error> {
    SNAPSHOTS_RUNNING.fetch_add(1, SeqCst);
    let result = latest().ok_or(Error::NotStarted).map(|Recorder { ring, clock, .. }| {
        ring.reap(os::identity().namespace, usize::MAX, os::is_gone);
        if matches!(clock, Clock::Counter) {
            clock.refine(ring, clock.now());
        }
        work(ring, &Request::new(reason).of_live_process())
    });
    SNAPSHOTS_RUNNING.fetch_sub(1, SeqCst);
    result
}

impl Recorder {
    fn new(config: Config, epoch: u32) -> Result<Self, Error> {
        let geometry = geometry(&config)?;
        if let Some((_, rate)) = config.clock {
            in_range("the clock's rate", rate, 1, u64::MAX)?;
        }
        // The program may change its directory later.
        let anchor = |path: Option<PathBuf>| {
            let anchored = |path: PathBuf| {
                path::absolute(&path).map_err(|cause| Error::File { action: "find", path, cause })
            };
            path.map(anchored).transpose()
        };
        let (at_exit, on_panic) = (anchor(config.at_exit)?, anchor(config.on_panic)?);
        let failed_to = |action| move |cause| Error::Io { action, cause };
        thread::install_hooks().map_err(failed_to("watch threads"))?;

        let words = geometry.buffer_range().end;
        let (mapping, memfd) = match config.ring_file {
            Some(path) => match Mapping::in_file(&path, words) {
                Ok(mapping) => (mapping, None),
                Err(cause) => return Err(Error::File { action: "create the ring file", path, cause }),
            },
            None => {
                let (mapping, memfd) = Mapping::in_memory(words).map_err(failed_to("create the ring"))?;
                (mapping, Some(memfd))
            }
        };
        mapping.prefault(geometry.buffer_range());
        let mapping: &Mapping = Box::leak(Box::new(mapping));
        let ring = Ring::create(mapping.words(), &geometry)
            .map_err(io::Error::other)
            .map_err(failed_to("create the ring"))?;
        let clock = Clock::choose(config.clock);
        ring.set_calibration(&clock.calibrate());
        Ok(Self {
            epoch,
            ring,
            clock,
            has_forked: AtomicBool::new(false),
            pid: std::process::id(),
            at_exit,
            on_panic,
            mapping,
            memfd: memfd.into(),
        })
    }
}

fn in_range(setting: &'static str, value: u64, min: u64, max: u64) -> Result<u64, Error> {
    if (min..=max).contains(&value) { Ok(value) } else { Err(Error::OutOfRange { setting, value, min, max }) }
}

fn geometry(config: &Config) -> Result<Geometry, Error> {
    let words = |setting, bytes: usize, min, max| in_range(setting, bytes as u64, min, max).map(|bytes| bytes as usize / 8);
    let buffer_size = config.buffer_size.unwrap_or((config.size / 1024).clamp(4 << 10, 64 << 10));
    // Whole cache lines, so that no two threads share one.
    let buffer_words = words("the buffer size", buffer_size, 512, Geometry::MAX_BUFFER_WORDS as u64 * 8)? / 8 * 8;
    let buffer_bytes = buffer_words as u64 * 8;
    let max_size = (buffer_bytes * Geometry::MAX_BUFFERS as u64).min(isize::MAX as u64);
    let buffers = words("the ring's size", config.size, 2 * buffer_bytes, max_size)? / buffer_words;
    Ok(Geometry {
        buffers,
        buffer_words,
        threads: buffers + (buffers * 16).min(MAX_WAITING_THREADS),
        name_words: words("the size for names", config.names_size, 8, 1 << 30)?,
    })
}
