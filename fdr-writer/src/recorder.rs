//! The process's one recorder: starting it, stopping it, and finding it.

use std::io::{self, Write};
use std::path::Path;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Mutex, Once};
use std::time::Duration;

use fdr_ring::clock::Clock;
use fdr_ring::mapping::Mapping;
use fdr_ring::snapshot::{self, Request, Summary};
use fdr_ring::{ModuleEntry, Ring, Settings};
use fdr_supervisor::embedded::Embedded;
use fdr_supervisor::{Host, Names};

use crate::allocations::{observer, unobserved};
use crate::descriptor::Descriptor;
use crate::error::warn;
use crate::guest::Entrance;
use crate::thread::hooks;
use crate::{Error, flags, gate, process, sampler, thread};

/// An epoch that no recording has, so that no thread's fast path is ever open in it.
const FORWARDING: u32 = (1 << 30) - 1;
/// How long a new module waits for a supervisor that gives signs of life, but no answer.
const PATIENCE: Duration = Duration::from_secs(30);

/// The epoch of the recording that is on, or 0. It is all that untraced time looks at.
static ACTIVE_EPOCH: AtomicU32 = AtomicU32::new(0);
/// The latest recorder, on or stopped. Recorders are never freed: a thread may be about to use one.
static LATEST: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());
/// Set from the beginning of a start until the stop. Unlike a lock, it cannot hang a forked child.
static STARTED: AtomicBool = AtomicBool::new(false);
static SNAPSHOTS_RUNNING: AtomicUsize = AtomicUsize::new(0);

/// A recording of this process.
pub struct Recorder {
    /// Numbers the process's recordings 1, 3, 5 and so on: no stack pointer is odd.
    pub epoch: u32,
    /// It may lack the phases and the samples: see [`Self::ring_with_samples`].
    pub ring: Ring<'static>,
    /// The source of ticks.
    pub clock: Clock,
    /// As they were when this process began to record.
    pub settings: Settings,
    pub(crate) has_forked: AtomicBool,
    home: Home,
}

/// Whose the ring is.
enum Home {
    Own {
        supervisor: Box<Embedded>,
        mapping: &'static Mapping,
        /// For `fdr ctl` to open. Only the next start touches it.
        memfd: Mutex<Option<Descriptor>>,
    },
    /// It is that of an `fdr record`, which the program neither starts nor stops.
    Guest(&'static Entrance),
}

#[inline(always)]
pub fn active_epoch() -> u32 {
    ACTIVE_EPOCH.load(Relaxed)
}

pub fn latest() -> Option<&'static Recorder> {
    // SAFETY: the pointer is null or comes from a leaked box.
    unsafe { LATEST.load(SeqCst).as_ref() }
}

/// The recording that is on.
pub fn active() -> Option<&'static Recorder> {
    let epoch = ACTIVE_EPOCH.load(Acquire);
    latest().filter(|recorder| recorder.epoch == epoch)
}

/// Has traced code take the slow path from now on, which passes it to another copy of the recorder.
pub fn forward() {
    ACTIVE_EPOCH.store(FORWARDING, Release);
    gate::close();
}

pub fn start(settings: &Settings) -> Result<(), Error> {
    settings.check()?;
    settings
        .sampling
        .map(|it| sampler::check(it.into()))
        .transpose()?;
    match latest().filter(|recorder| recorder.is_guest()) {
        Some(recorder) => warn_of_overruled(settings, recorder),
        None => start_own(settings)?,
    }
    let sampled = settings
        .sampling
        .map_or(Ok(()), |it| sampler::ensure(it.into()));
    sampled.inspect_err(|_| stop())
}

fn warn_of_overruled(settings: &Settings, recorder: &Recorder) {
    if settings.ring_file.is_some() || !settings.rules.is_empty() {
        warn(format_args!(
            "under `fdr record`, its --ring and --when take the place of the program's own ring file and rules"
        ));
    }
    if settings.off_cpu && !recorder.settings.off_cpu {
        warn(format_args!(
            "under `fdr record`, off-CPU time takes its --off-cpu"
        ));
    }
    if settings.overhead_percent.is_some() {
        warn(format_args!(
            "under `fdr record`, its --overhead takes the place of the program's own budget"
        ));
    }
}

fn start_own(settings: &Settings) -> Result<(), Error> {
    static AT_EXIT: Once = Once::new();
    const HOST: Host = Host {
        warn: |message| warn(format_args!("{message}")),
        run: |work| hooks::suspended(|| unobserved(work)),
        is_program: true,
    };
    crate::residence::stay_loaded();
    process::learn_about_self();
    begin(|| {
        let (storage, supervisor) = Embedded::start(settings.clone(), HOST)?;
        let memfd = settings
            .ring_file
            .is_none()
            .then(|| Descriptor::new(storage.file));
        let home = Home::Own {
            supervisor: supervisor.into(),
            mapping: storage.mapping,
            memfd: memfd.into(),
        };
        Ok((storage.ring, storage.clock, home))
    })?;
    AT_EXIT.call_once(|| {
        // SAFETY: the handler may run on any thread at any time.
        if unsafe { libc::atexit(at_exit) } != 0 {
            warn(format_args!(
                "the last slow calls may get no snapshot: atexit failed"
            ));
        }
    });
    Ok(())
}

extern "C" fn at_exit() {
    if let Some(supervisor) = latest().and_then(Recorder::own_supervisor) {
        unobserved(|| supervisor.finish());
    }
}

/// Starts recording into the ring of an `fdr record`.
pub fn attach(entrance: &'static Entrance, ring: Ring<'static>) -> Result<(), Error> {
    begin(|| {
        ring.head().join();
        // What has our pid is of the program that `exec` replaced. One thread has our tid, so it seems alive.
        let own = process::identity();
        ring.reap(own.namespace, usize::MAX, |thread| thread.pid == own.pid);
        let earlier = ring
            .processes()
            .filter(|it| (it.process.pid, it.process.namespace) == (own.pid, own.namespace));
        earlier.for_each(|slot| slot.free());
        Ok((ring, Clock::of(&ring.calibration()), Home::Guest(entrance)))
    })?;
    if let Some(recorder) = latest().filter(|it| it.settings.samples_in_program()) {
        recorder.ring_with_samples();
        sampler::start_attached();
        observer::apply(&recorder.settings);
    }
    Ok(())
}

fn begin(make: impl FnOnce() -> Result<(Ring<'static>, Clock, Home), Error>) -> Result<(), Error> {
    if STARTED.swap(true, SeqCst) {
        return Err(Error::AlreadyStarted);
    }
    let hooked = thread::install_hooks().map_err(|cause| Error::Io {
        action: "watch threads",
        cause,
    });
    let (ring, clock, home) =
        (hooked.and_then(|()| make())).inspect_err(|_| STARTED.store(false, SeqCst))?;
    crate::samples::prepare();
    let previous = latest();
    let epoch = previous.map_or(1, |previous| previous.epoch + 2);
    let recorder = Recorder {
        epoch,
        ring,
        clock,
        settings: ring.settings(),
        has_forked: AtomicBool::new(false),
        home,
    };
    flags::install(&ring);
    LATEST.store(Box::into_raw(Box::new(recorder)), SeqCst);
    if let Some(Home::Own { mapping, memfd, .. }) = previous.map(|previous| &previous.home) {
        drop(memfd.lock().map(|mut memfd| memfd.take()));
        if SNAPSHOTS_RUNNING.load(SeqCst) == 0 {
            mapping.retire();
        }
    }
    gate::open(epoch);
    ACTIVE_EPOCH.store(epoch, Release);
    Ok(())
}

pub fn stop() {
    let Some(supervisor) = latest().and_then(Recorder::own_supervisor) else {
        return;
    };
    sampler::interrupter::stop();
    if ACTIVE_EPOCH.swap(0, SeqCst) != 0 {
        gate::close();
        unobserved(|| supervisor.stop());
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
fn with_ring(
    reason: &str,
    work: impl FnOnce(&Ring, &Request) -> io::Result<Summary>,
) -> Result<io::Result<Summary>, Error> {
    let write = |recorder: &Recorder| {
        let whole = match recorder.home {
            Home::Guest(entrance) => entrance.map_whole(&recorder.ring)?,
            Home::Own { .. } => None,
        };
        let whole = whole.as_ref().map(|whole| Ring::open(whole.words()));
        let ring = whole
            .unwrap_or(Ok(recorder.ring))
            .map_err(io::Error::other)?;
        snapshot::reap_and_recalibrate(&ring, recorder.clock);
        let names = recorder.names(ring);
        let request = Request::new(reason, &names).of_live_process();
        work(
            &ring,
            &request.has_stopped(active_epoch() != recorder.epoch),
        )
    };
    SNAPSHOTS_RUNNING.fetch_add(1, SeqCst);
    let result = unobserved(|| latest().ok_or(Error::NotStarted).map(write));
    SNAPSHOTS_RUNNING.fetch_sub(1, SeqCst);
    result
}

impl Recorder {
    fn own_supervisor(&self) -> Option<&Embedded> {
        match &self.home {
            Home::Own { supervisor, .. } => Some(supervisor),
            Home::Guest(_) => None,
        }
    }

    /// Whether the ring is that of an `fdr record`.
    pub fn is_guest(&self) -> bool {
        self.own_supervisor().is_none()
    }

    /// Whether other processes may have named functions in the ring.
    pub(crate) fn shares_ring(&self) -> bool {
        self.has_forked.load(Relaxed) || self.ring.head().attached() > 1
    }

    /// The ring with its phases and samples, unless they cannot be mapped. It is async-signal-safe.
    #[inline]
    pub fn ring_with_samples(&self) -> &Ring<'static> {
        match self.home {
            Home::Guest(entrance) => entrance.with_samples(&self.ring).unwrap_or(&self.ring),
            Home::Own { .. } => &self.ring,
        }
    }

    /// A resolver for a view of this recorder's ring.
    pub(crate) fn names<'a>(&self, ring: Ring<'a>) -> Names<'a> {
        match &self.home {
            Home::Own { supervisor, .. } => supervisor.resolvers().names(ring),
            Home::Guest(entrance) => entrance.resolvers.names(ring),
        }
    }

    /// Returns once a module's functions have their flags. Its file must be open till then.
    pub fn admit(&self, module: ModuleEntry) {
        match &self.home {
            _ if module.is_admitted() => {}
            Home::Own { supervisor, .. } => supervisor.admit(module),
            Home::Guest(_) if self.ask_supervisor(|| module.is_admitted()) => {}
            Home::Guest(entrance) => entrance.admit(&self.ring, module),
        }
    }

    /// Wakes the supervisor, and waits until it `is_done` or gone. Says whether it is done. It is async-signal-safe.
    pub fn ask_supervisor(&self, is_done: impl Fn() -> bool) -> bool {
        self.ring.ask_supervisor(self.clock, PATIENCE, is_done)
    }
}
