//! Starting and stopping a recording.

use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use fdr_ring::clock::Clock;
use fdr_ring::{Ring, Settings};
use fdr_supervisor::Host;
use fdr_supervisor::embedded::Embedded;

use super::snapshot;
use crate::allocation_sampler::unsampled;
use crate::state::flags;
use crate::state::recorder::{self, Recorder, Supervision, latest};
use crate::sys::descriptor::Descriptor;
use crate::sys::{nodelete, process};
use crate::thread::{self, hooks};
use crate::warning::warn;
use crate::{Error, cpu_sampler, unwind, waits};

/// Set from the beginning of a start until the stop. Unlike a lock, it cannot hang a forked child.
static STARTED: AtomicBool = AtomicBool::new(false);

pub fn start(settings: &Settings) -> Result<(), Error> {
    settings.check()?;
    settings
        .sampling
        .map(|it| cpu_sampler::check(it.into()))
        .transpose()?;
    match latest().filter(|recorder| recorder.is_under_fdr_record()) {
        Some(recorder) => warn_of_ignored_settings(settings, recorder),
        None => start_own(settings)?,
    }
    let sampled = settings
        .sampling
        .map_or(Ok(()), |it| cpu_sampler::ensure(it.into()));
    sampled.inspect_err(|_| stop())
}

fn warn_of_ignored_settings(settings: &Settings, recorder: &Recorder) {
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
    if settings.waits && !recorder.settings.waits {
        warn(format_args!("under `fdr record`, waits take its --waits"));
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
        run: |work| hooks::suspended(|| unsampled(work)),
        is_program: true,
    };
    nodelete::pin_own_module();
    process::prepare();
    begin(|| {
        let (storage, supervisor) = Embedded::start(settings.clone(), HOST)?;
        let memfd = settings
            .ring_file
            .is_none()
            .then(|| Descriptor::new(storage.file));
        let supervision = Supervision::Embedded {
            supervisor: supervisor.into(),
            mapping: storage.mapping,
            memfd: memfd.into(),
        };
        Ok((storage.ring, storage.clock, supervision))
    })?;
    if settings.waits && !waits::is_installed() {
        static SAID: Once = Once::new();
        SAID.call_once(|| {
            warn(format_args!("waits are not recorded: that takes a dynamically linked C library, on x86-64 or AArch64"))
        });
    }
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
    if let Some(supervisor) = latest().and_then(Recorder::embedded_supervisor) {
        thread::without_waits(|| unsampled(|| supervisor.finish()));
    }
}

/// Begins a recording into the ring that `make` gives.
pub fn begin(
    make: impl FnOnce() -> Result<(Ring<'static>, Clock, Supervision), Error>,
) -> Result<(), Error> {
    if STARTED.swap(true, SeqCst) {
        return Err(Error::AlreadyStarted);
    }
    let hooked = thread::install_hooks().map_err(|cause| Error::Io {
        action: "watch threads",
        cause,
    });
    let (ring, clock, supervision) =
        (hooked.and_then(|()| make())).inspect_err(|_| STARTED.store(false, SeqCst))?;
    unwind::prepare();
    let previous = latest();
    let epoch = previous.map_or(1, |previous| previous.epoch + 2);
    let recorder = Recorder {
        whole_ring: Default::default(),
        epoch,
        ring,
        clock,
        settings: ring.settings(),
        has_forked: AtomicBool::new(false),
        supervision,
    };
    flags::install(&ring);
    recorder.install();
    if let Some(Supervision::Embedded { mapping, memfd, .. }) =
        previous.map(|previous| &previous.supervision)
    {
        drop(memfd.lock().map(|mut memfd| memfd.take()));
        if !snapshot::is_any_running() {
            mapping.retire();
        }
    }
    latest().inspect(|recorder| hooks::suspended(|| unsampled(|| waits::start(recorder))));
    recorder::activate(epoch);
    Ok(())
}

pub fn stop() {
    let Some(supervisor) = latest().and_then(Recorder::embedded_supervisor) else {
        return;
    };
    cpu_sampler::interrupts::stop();
    if recorder::deactivate() {
        unsampled(|| supervisor.stop());
        STARTED.store(false, SeqCst);
    }
}
