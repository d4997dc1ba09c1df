//! A ring that `fdr record` makes for other processes.

use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{self, Path, PathBuf};

use fdr_ring::pattern::Pattern;
use fdr_ring::settings::{SnapshotSettings, Source};
use fdr_ring::snapshot::{self, Request, Stream, Summary};
use fdr_ring::storage::{self, Storage};
use fdr_ring::{Error, Settings};

use crate::budget::Plan;
use crate::context::Context;
use crate::load::Load;
use crate::programs::Programs;
use crate::rendezvous::{self, RingSocket};
use crate::{
    Host, Names, Observers, OffCpuSource, Supervisor, Survivors, cpu_sampler, reaper, watcher,
};

/// The room for copies of names, which serve `fdr recover` and `fdr ctl snapshot` if a module's file is gone.
/// No program maps it.
const SYMBOLS_SIZE: usize = 16 << 20;

/// A ring for the programs that this process starts.
pub struct Session {
    storage: Storage,
    context: Context,
    path: PathBuf,
    budget: Option<Plan>,
    /// The ring has only those that its programs need.
    settings: Settings,
}

impl Session {
    /// Makes the ring. `warn` hears the warnings of the supervisor and of the programs.
    pub fn create(mut settings: Settings, warn: fn(&str)) -> Result<Self, Error> {
        fdr_ring::os::return_large_blocks();
        let failed = |action| move |cause| Error::Io { action, cause };
        let has_off_cpu = settings.off_cpu || !settings.rules.is_empty() && !settings.no_off_cpu;
        if let Some(sampling) = &mut settings.sampling {
            sampling.source = cpu_sampler::choose(*sampling, has_off_cpu)?;
            settings.is_sampled_from_outside = sampling.source == Source::Perf;
        }
        settings.resolve_waits();
        let budget = Plan::of(&settings)?;
        settings.names_size = (settings.size / 16).clamp(256 << 10, 4 << 20);
        let ring_file = settings
            .ring_file
            .as_deref()
            .map(path::absolute)
            .transpose();
        settings.ring_file = ring_file.map_err(failed("find the ring file"))?;
        let storage = storage::create(&settings, RandomState::new().hash_one(0), SYMBOLS_SIZE)?;
        let (ring, clock) = (storage.ring, storage.clock);
        let names = Names::new(ring, &storage.file).map_err(failed("create the ring"))?;
        let (names, host) = (&*Box::leak(Box::new(names)), Host::command(warn));
        // The program may start before the threads that serve it.
        watcher::renew_lease(&ring, clock);
        ring.renew_supervisor_lease(clock);
        if settings.stream {
            ring.begin_stream();
        }
        // Children open it through `/proc`, so they may close every descriptor of their own.
        let in_memory = || {
            format!(
                "/proc/{}/fd/{}",
                std::process::id(),
                storage.file.as_raw_fd()
            )
            .into()
        };
        Ok(Self {
            context: Context {
                ring,
                clock,
                names,
                host,
                load: Load::leaked(&settings),
            },
            path: settings.ring_file.clone().unwrap_or_else(in_memory),
            storage,
            budget,
            settings,
        })
    }

    /// Allocates the ring's memory on another thread, ahead of the first program that records.
    pub fn prefault_in_background(&self, supervisor: Option<&Supervisor>) {
        let pacer = supervisor.and_then(Supervisor::pacer);
        let (head, prefault) = (self.context.ring.head(), self.storage.prefaulter());
        // Without the thread, the program takes the page faults itself.
        let _ = (self.context.host).spawn(c"fdr-prefault", move || {
            head.wait_for_member();
            match pacer {
                Some(pacer) => pacer.pace(prefault),
                None => prefault(&|| ()),
            }
        });
    }

    /// The environment variable that leads a program to the ring.
    pub fn environment(&self) -> (&'static str, OsString) {
        let token = self.context.ring.head().token();
        (
            rendezvous::VARIABLE,
            rendezvous::variable(token, &self.path),
        )
    }

    /// Lets in the programs that cannot open the ring's path. `folder` is that of the preloaded library.
    pub fn listen(&self, folder: &Path) -> io::Result<RingSocket> {
        // Not a duplicate: `fdr ctl` takes turns by locking the file.
        let own = format!("/proc/self/fd/{}", self.storage.file.as_raw_fd());
        let file = fdr_ring::mapping::Mapping::open(own.as_ref())
            .or_else(|_| fdr_ring::mapping::Mapping::open(&self.path))?;
        let Context { ring, host, .. } = self.context;
        RingSocket::open(folder, ring.head().token(), file, host)
    }

    /// Watches for the end of the process `program` and of all that it starts. It has to be alive.
    pub fn survivors(&self, program: u32) -> Survivors {
        let Context { ring, names, .. } = self.context;
        Survivors::new(ring, names.identity(), self.environment(), program)
    }

    /// The recorded processes but `program` that ended without an exit or an `exec`. None may be left alive.
    pub fn killed_processes(&self, program: u32) -> Vec<u32> {
        let first = (fdr_ring::os::pid_namespace(), program);
        let processes = self.context.ring.processes_without_exit().into_iter();
        Vec::from_iter(processes.filter(|&it| it != first).map(|(_, pid)| pid))
    }

    /// How many programs have found the ring. A fork is no new program; an `exec` is.
    pub fn attached_programs(&self) -> u64 {
        self.context.ring.head().attached()
    }

    /// Starts the threads that admit modules, take commands and save snapshots.
    pub fn supervise(&self, snapshots: SnapshotSettings) -> io::Result<Supervisor> {
        // For an `fdr ctl` that takes over after our end.
        let mut settings = self.context.ring.settings();
        settings.snapshots = snapshots.clone();
        settings.snapshots.path = path::absolute(&snapshots.path)?;
        self.context.ring.set_settings(&settings);
        Supervisor::start(self.context, snapshots, true, self.budget.clone())
    }

    /// Observes the process `program` from its next `exec` on, as the settings and their rules call for.
    pub fn observe(&self, program: u32, source: OffCpuSource) -> Result<Observers, Error> {
        let (observers, note) = Observers::start(
            self.context,
            &self.settings,
            Programs::Exec(program),
            source,
        )?;
        note.inspect(|note| (self.context.host.warn)(note));
        Ok(observers)
    }

    /// Whether a program has samples even if it never finds the ring.
    pub fn samples_from_outside(&self) -> bool {
        self.settings.is_sampled_from_outside
    }

    /// Starts writing every buffer to `log`. The settings must ask for it, and a [`Supervisor`] must run.
    pub fn stream(&self, log: File) -> io::Result<Stream> {
        let Context {
            ring, clock, names, ..
        } = self.context;
        Stream::start(ring, clock, names, log)
    }

    /// Lets the threads overwrite their buffers, because there will be no stream after all.
    pub fn end_stream(&self) {
        self.context.ring.end_stream();
    }

    /// The resolver for the programs' functions.
    pub fn names(&self) -> &Names<'static> {
        self.context.names
    }

    /// Whether any program has left a warning.
    pub fn has_warnings(&self) -> bool {
        self.context.ring.head().messages().next().is_some()
    }

    /// Whether any program has had a function to record.
    pub fn has_functions(&self) -> bool {
        self.context.ring.function_ids().next().is_some()
    }

    /// The patterns of the start, and those of all rules, that have matched no function so far.
    pub fn unmatched_patterns(&self) -> Vec<Pattern> {
        let Settings {
            only,
            skip,
            rules,
            keep,
            ..
        } = &self.context.ring.settings();
        let patterns = (only.iter().chain(skip)).chain(rules.iter().map(|rule| &rule.pattern));
        self.context.names.unmatched(patterns.chain(keep), |_| true)
    }

    /// Writes a log of the ring to `out`.
    pub fn snapshot_to(&self, reason: &str, out: &mut dyn Write) -> io::Result<Summary> {
        let Context {
            ring, clock, names, ..
        } = self.context;
        reaper::reap(&ring);
        snapshot::reap_and_recalibrate(&ring, clock);
        snapshot::write(&ring, &Request::new(reason, names).of_live_process(), out)
    }
}
