//! The process's one recorder: starting it, stopping it, and finding it.

use std::fs::File;
use std::io::Write;
use std::path::{self, Path, PathBuf};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use crate::clock::Clock;
use crate::mapping::Mapping;
use crate::ring::Ring;
use crate::rules::Limits;
use crate::settings::Settings;
pub use crate::site::Site;
use crate::snapshot::{self, Request};
use crate::storage::{self, Storage};
pub use crate::thread::{enter, enter_with, event, exit};
use crate::{Config, Error, hooks, os, thread};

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
    pub settings: Settings,
    pub limits: Limits,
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
    begin(|epoch| {
        // The program may change its directory later.
        let anchor = |path: &Option<PathBuf>| {
            let anchored = |path: PathBuf| {
                path::absolute(&path).map_err(|cause| Error::File {
                    action: "find",
                    path,
                    cause,
                })
            };
            path.clone().map(anchored).transpose()
        };
        let (at_exit, on_panic) = (anchor(&config.at_exit)?, anchor(&config.on_panic)?);
        let recorder = Recorder::new(storage::create(&config, 0, &Settings::default())?, epoch)?;
        Ok(Recorder {
            at_exit,
            on_panic,
            ..recorder
        })
    })
}

/// Starts recording into a ring that another process has made.
pub fn attach(mapping: &'static Mapping, ring: Ring<'static>) -> Result<(), Error> {
    let clock = Clock::of(&ring.calibration());
    begin(|epoch| {
        // Threads with our pid are those of the program that `exec` replaced. One has our tid, so it seems alive.
        let own = os::identity();
        ring.reap(own.namespace, usize::MAX, |pid, _| pid == own.pid);
        Recorder::new(
            Storage {
                mapping,
                ring,
                clock,
                memfd: None,
            },
            epoch,
        )
    })?;
    ring.count_attached();
    Ok(())
}

fn begin(make: impl FnOnce(u32) -> Result<Recorder, Error>) -> Result<(), Error> {
    if STARTED.swap(true, SeqCst) {
        return Err(Error::AlreadyStarted);
    }
    let previous = latest();
    let epoch = previous.map_or(1, |previous| previous.epoch + 2);
    let recorder = make(epoch).inspect_err(|_| STARTED.store(false, SeqCst))?;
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
    let written = with_ring(reason, |ring, request| {
        snapshot::write_file(ring, request, path)
    })?;
    written.map(drop).map_err(|cause| Error::File {
        action: "write the log",
        path: path.into(),
        cause,
    })
}

pub fn snapshot_to(out: &mut dyn Write, reason: &str) -> Result<(), Error> {
    let written = with_ring(reason, |ring, request| snapshot::write(ring, request, out))?;
    written.map(drop).map_err(|cause| Error::Io {
        action: "write the log",
        cause,
    })
}

/// Brings the latest ring up to date, and keeps a new start from retiring it during `work`.
fn with_ring<T>(reason: &str, work: impl FnOnce(&Ring, &Request) -> T) -> Result<T, Error> {
    SNAPSHOTS_RUNNING.fetch_add(1, SeqCst);
    let result = latest()
        .ok_or(Error::NotStarted)
        .map(|Recorder { ring, clock, .. }| {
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
    fn new(storage: Storage, epoch: u32) -> Result<Self, Error> {
        let Storage {
            mapping,
            ring,
            clock,
            memfd,
        } = storage;
        thread::install_hooks().map_err(|cause| Error::Io {
            action: "watch threads",
            cause,
        })?;
        let settings = Settings::from_text(&ring.settings_text());
        Ok(Self {
            epoch,
            ring,
            clock,
            limits: Limits::new(&settings, ring.calibration().ticks_per_second),
            settings,
            has_forked: AtomicBool::new(false),
            pid: std::process::id(),
            at_exit: None,
            on_panic: None,
            mapping,
            memfd: memfd.into(),
        })
    }
}
