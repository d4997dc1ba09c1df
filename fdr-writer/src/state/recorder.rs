//! The process's one recorder, and how the event path finds it.

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::time::Duration;

use fdr_ring::clock::Clock;
use fdr_ring::mapping::Mapping;
use fdr_ring::{ModuleEntry, Ring, Settings};
use fdr_supervisor::Names;
use fdr_supervisor::embedded::Embedded;

use super::connection::Connection;
use super::epoch_page;
use crate::sys::descriptor::Descriptor;

/// An epoch that no recording has, so that no thread's fast path is ever enabled in it.
const FORWARDING: u32 = (1 << 30) - 1;
/// How long a new module waits for a supervisor that gives signs of life, but no answer.
const SUPERVISOR_TIMEOUT: Duration = Duration::from_secs(30);

/// The epoch of the recording that is on, or 0. While it is 0, traced code reads nothing else.
static ACTIVE_EPOCH: AtomicU32 = AtomicU32::new(0);
/// The latest recorder, on or stopped. Recorders are never freed: a thread may be about to use one.
static LATEST: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());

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
    /// [`Self::ring_with_samples`], once that has been found. Every wrapped call needs it.
    pub(crate) whole_ring: AtomicPtr<Ring<'static>>,
    pub(crate) supervision: Supervision,
}

/// Who owns and supervises the ring.
pub(crate) enum Supervision {
    Embedded {
        supervisor: Box<Embedded>,
        mapping: &'static Mapping,
        /// For `fdr ctl` to open. Only the next start touches it.
        memfd: Mutex<Option<Descriptor>>,
    },
    /// An `fdr record` does, and the program can neither start nor stop the recording.
    External(&'static Connection),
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
    epoch_page::clear();
}

/// Lets the fast paths run in the recording `epoch`.
pub fn activate(epoch: u32) {
    epoch_page::set(epoch);
    ACTIVE_EPOCH.store(epoch, Release);
}

/// Stops the recording of events, and says whether it was on.
pub fn deactivate() -> bool {
    let was_on = ACTIVE_EPOCH.swap(0, SeqCst) != 0;
    if was_on {
        epoch_page::clear();
    }
    was_on
}

impl Recorder {
    /// Makes it the one that [`latest`] returns.
    pub(crate) fn install(self) {
        LATEST.store(Box::into_raw(Box::new(self)), SeqCst);
    }

    pub(crate) fn embedded_supervisor(&self) -> Option<&Embedded> {
        match &self.supervision {
            Supervision::Embedded { supervisor, .. } => Some(supervisor),
            Supervision::External(_) => None,
        }
    }

    /// Whether the ring is that of an `fdr record`.
    pub fn is_under_fdr_record(&self) -> bool {
        self.embedded_supervisor().is_none()
    }

    /// Whether other processes may have named functions in the ring.
    pub(crate) fn shares_ring(&self) -> bool {
        self.has_forked.load(Relaxed) || self.ring.head().attached() > 1
    }

    /// The ring with its phases and samples, unless they cannot be mapped. It is async-signal-safe.
    #[inline(always)]
    pub fn ring_with_samples(&self) -> &Ring<'static> {
        // SAFETY: the pointer is null, or to a ring that lasts as long as this recorder, which no longer moves.
        unsafe { self.whole_ring.load(Acquire).as_ref() }.unwrap_or_else(|| self.find_whole_ring())
    }

    #[cold]
    fn find_whole_ring(&self) -> &Ring<'static> {
        let found = match self.supervision {
            Supervision::External(connection) => connection.with_samples(&self.ring),
            Supervision::Embedded { .. } => Some(&self.ring),
        };
        if let Some(ring) = found
            && latest().is_some_and(|it| ptr::eq(it, self))
        {
            self.whole_ring
                .store(ptr::from_ref(ring).cast_mut(), Release);
        }
        found.unwrap_or(&self.ring)
    }

    /// A resolver for a view of this recorder's ring.
    pub(crate) fn names<'a>(&self, ring: Ring<'a>) -> Names<'a> {
        match &self.supervision {
            Supervision::Embedded { supervisor, .. } => supervisor.resolvers().names(ring),
            Supervision::External(connection) => connection.resolvers.names(ring),
        }
    }

    /// Returns once a module's functions have their flags. Its file must be open till then.
    pub fn admit(&self, module: ModuleEntry, warn: fn(&str)) {
        match &self.supervision {
            _ if module.is_admitted() => {}
            Supervision::Embedded { supervisor, .. } => supervisor.admit(module),
            Supervision::External(_) if self.ask_supervisor(|| module.is_admitted()) => {}
            Supervision::External(connection) => connection.admit(&self.ring, module, warn),
        }
    }

    /// Wakes the supervisor, and waits until it `is_done` or gone. Says whether it is done. It is async-signal-safe.
    pub fn ask_supervisor(&self, is_done: impl Fn() -> bool) -> bool {
        self.ring
            .ask_supervisor(self.clock, SUPERVISOR_TIMEOUT, is_done)
    }
}
