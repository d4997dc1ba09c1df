//! The supervisor of a program that records itself. It has threads only for rules, a budget or off-CPU time.

use std::fs::File;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{io, path};

use fdr_ring::clock::Clock;
use fdr_ring::storage::{self, Storage};
use fdr_ring::{Error, ModuleEntry, Ring, Settings};

use crate::budget::Plan;
use crate::context::Context;
use crate::load::Load;
use crate::procfs::RingIdentity;
use crate::programs::Programs;
use crate::{Host, Names, Observers, OffCpuSource, Supervisor, admission};

/// How long the program's end waits for the snapshots of a rule that `fdr ctl` has added.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(10);

/// The supervisor inside a program that records itself.
pub struct Embedded {
    /// A forked child has neither the threads nor a lock that it can trust.
    pid: u32,
    context: Context,
    supervisor: Mutex<Option<Supervisor>>,
}

impl Embedded {
    /// Makes a ring, and starts what its settings need.
    pub fn start(mut settings: Settings, host: Host) -> Result<(Storage, Self), Error> {
        settings.resolve_waits();
        let budget = Plan::of(&settings)?;
        // The program may change its directory later.
        let snapshots = &mut settings.snapshots;
        snapshots.path = path::absolute(&snapshots.path).unwrap_or(snapshots.path.clone());
        let storage = storage::create(&settings, 0, settings.names_size)?;
        storage.prefaulter()(&|| ());
        let (ring, clock, watches) = (storage.ring, storage.clock, !settings.rules.is_empty());
        let start = || {
            let names = Box::leak(Box::new(Names::new(ring, &storage.file)?));
            let context = Context {
                ring,
                clock,
                names,
                host,
                load: Load::leaked(&settings),
            };
            let needs_thread = watches || budget.is_some() || settings.off_cpu;
            let start = || Supervisor::start(context, settings.snapshots.clone(), watches, budget);
            io::Result::Ok((context, needs_thread.then(start).transpose()?))
        };
        let (context, supervisor) = start().map_err(|cause| Error::Io {
            action: "start the supervisor",
            cause,
        })?;
        if let Some(supervisor) = &supervisor {
            let own = Programs::Own(fdr_ring::os::tid() as u32);
            let started = Observers::start(context, &settings, own, OffCpuSource::Auto);
            let (observers, note) = started.unwrap_or_default();
            note.inspect(|note| (host.warn)(note));
            supervisor.adopt(observers);
        }
        let (pid, supervisor) = (std::process::id(), supervisor.into());
        Ok((
            storage,
            Self {
                pid,
                context,
                supervisor,
            },
        ))
    }

    /// What the program's own threads look names up with.
    pub fn resolvers(&self) -> Resolvers {
        Resolvers(self.context.names.identity())
    }

    /// Takes in a module that the caller has just added to the ring.
    pub fn admit(&self, module: ModuleEntry) {
        (self.resolvers()).admit(self.context.ring, module, self.context.host.warn);
    }

    /// Saves the snapshots that rules have asked for, and ends the threads.
    pub fn finish(&self) {
        let Context {
            ring,
            clock,
            names,
            host,
            ..
        } = self.context;
        if self.pid != std::process::id() {
            return;
        }
        // It is held to the end, so that an exit waits for a stop on another thread.
        let mut own = (self.supervisor.lock()).unwrap_or_else(PoisonError::into_inner);
        let Some(supervisor) = own.take() else {
            return wait_for_snapshots(&ring, clock);
        };
        if let missed @ 1.. = supervisor.finish().missed_triggers {
            (host.warn)(&format!("slow calls that got no snapshot: {missed}"));
        }
        let settings = ring.settings();
        let patterns = settings.patterns().map(|(_, pattern)| pattern);
        for pattern in names.unmatched(patterns.filter(|_| !settings.rules.is_empty()), |_| true) {
            (host.warn)(&format!("no function that ran matches `{pattern}`"));
        }
    }

    /// Says that this process's recording is over.
    pub fn stop(&self) {
        self.finish();
        if self.pid == std::process::id() {
            self.context.ring.head().stop();
        }
    }
}

fn wait_for_snapshots(ring: &Ring, clock: Clock) {
    if ring.has_unsaved_triggers() {
        ring.ask_supervisor(clock, SNAPSHOT_TIMEOUT, || !ring.has_unsaved_triggers());
    }
}

/// Makes resolvers for the program's own threads. That of the supervisor may be locked for good in a forked child.
#[derive(Clone, Copy)]
pub struct Resolvers(RingIdentity);

impl Resolvers {
    /// For the ring in this file.
    pub fn of(ring_file: &File) -> io::Result<Self> {
        RingIdentity::of(ring_file).map(Self)
    }

    /// Takes in a module on the thread that has loaded it.
    pub fn admit(self, ring: Ring, module: ModuleEntry, warn: fn(&str)) {
        admission::admit(&ring, &self.names(ring), module, warn);
    }

    /// A new resolver, which shares no lock with any other.
    pub fn names(self, ring: Ring<'_>) -> Names<'_> {
        Names::with_identity(ring, self.0)
    }
}
