//! Finds a running recorder's ring, and has its supervisor carry out commands. If it has none, this process does so.
//!
//! The kernel decides who gets in: it shows a process's mappings and descriptors only to its user and to root.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fdr_ring::clock::Clock;
use fdr_ring::mapping::Mapping;
use fdr_ring::snapshot::{self, Request, Summary};
use fdr_ring::toggles::{Field, MAX_MESSAGE_BYTES, Message, Toggles};
use fdr_ring::{Flags, FunctionFlags, MAGIC, Ring, Settings, os};

use crate::budget::BudgetStatus;
use crate::context::Context;
use crate::enable_table::EnableTable;
use crate::load::Load;
use crate::procfs;
use crate::{Command, Host, Names, PROCESS_NAME, background};

const TIMEOUT: Duration = Duration::from_secs(10);

/// The state of a recording.
pub struct Status {
    /// Whether every function is off.
    pub is_paused: bool,
    /// With the patterns and rules that commands have added.
    pub settings: Settings,
    /// The status of the overhead budget, if there is one; or why the recorder takes no commands.
    pub budget: io::Result<Option<BudgetStatus>>,
    /// How many functions have ids.
    pub functions: usize,
    /// How many of them have been switched off one by one.
    pub functions_off: usize,
    /// How many threads that have recorded have not ended.
    pub threads: usize,
}

/// The ring of a running process. It stays mapped for good.
pub struct Remote {
    pid: u32,
    file: File,
    context: Context,
}

impl Remote {
    /// Finds the ring of a recorded process, or of an `fdr record`.
    pub fn find(pid: u32) -> io::Result<Self> {
        let (process, pid) = (pid, procfs::live_thread(pid));
        let maps = procfs::maps(pid).map_err(|error| match error.kind() {
            ErrorKind::NotFound => io::Error::other("there is no such process"),
            ErrorKind::PermissionDenied => io::Error::other("only its own user or root may"),
            _ => error,
        })?;
        let mut why = "it is not recording";
        for region in maps
            .iter()
            .filter(|it| it.rights == "rw-s" && it.offset == 0)
        {
            let paths = if region.path.starts_with("/memfd:fdr-ring") {
                why = "the process that made its ring has ended, has closed it, or is another user's; \
                    try as root, or keep the ring in a file";
                // Only root may follow this link, but it needs no descriptor.
                let (start, end) = (region.addresses.start, region.addresses.end);
                let mapped = format!("/proc/{pid}/map_files/{start:x}-{end:x}").into();
                holders(pid).chain([mapped]).collect()
            } else {
                vec![format!("/proc/{pid}/root{}", region.path).into()]
            };
            if let Some(file) = paths.into_iter().find_map(|path| open(path, region.inode)) {
                return Self::of(process, file);
            }
        }
        Err(io::Error::other(why))
    }

    /// The pid of the supervisor that `fdr record --exec` has put beside the process `pid`. It holds a pidfd of that.
    pub fn supervisor_beside(pid: u32) -> Option<u32> {
        background_supervisors().find(|supervisor| {
            procfs::descriptor_fields(supervisor, "Pid").any(|it| it.parse() == Ok(pid))
        })
    }

    fn of(pid: u32, file: File) -> io::Result<Self> {
        let mapping: &Mapping = Box::leak(Box::new(Mapping::of(&file)?));
        let ring = Ring::open(mapping.words()).map_err(io::Error::other)?;
        let context = Context {
            ring,
            clock: Clock::of(&ring.calibration()),
            names: Box::leak(Box::new(Names::new(ring, &file)?)),
            host: Host::command(|_| {}),
            load: Load::leaked(&Settings::default()),
        };
        Ok(Self { pid, file, context })
    }

    /// From now on, this process ends with an error, and not by `SIGBUS`, if a mapped ring file is cut short.
    pub fn exit_if_cut_short() {
        extern "C" fn exit(_: libc::c_int) {
            let message = "error: the ring file was cut short while it was being read\n";
            // SAFETY: both calls are async-signal-safe.
            unsafe {
                libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
                libc::_exit(1);
            }
        }
        // SAFETY: the handler makes only async-signal-safe calls, and touches no shared data.
        unsafe { libc::signal(libc::SIGBUS, exit as *const () as libc::sighandler_t) };
    }

    /// Writes a log of the ring to `out`.
    pub fn snapshot_to(&self, reason: &str, mut out: impl Write) -> io::Result<Summary> {
        let Context { ring, names, .. } = &self.context;
        let request = Request::new(reason, *names).of_live_process();
        snapshot::write(
            ring,
            &request.has_stopped(ring.head().has_stopped()),
            &mut out,
        )
    }

    /// The present tick of the ring's clock.
    pub fn now(&self) -> u64 {
        self.context.clock.now()
    }

    /// Whether every function is off.
    pub fn is_paused(&self) -> bool {
        self.context.ring.flags().is_some_and(Flags::is_paused)
    }

    /// Reads the ring, and asks the supervisor about the budget.
    pub fn status(&self) -> Status {
        let ring = self.context.ring;
        let off = ring
            .flags()
            .into_iter()
            .flat_map(|it| it.off(ring.function_ids()));
        Status {
            budget: self.budget(),
            is_paused: self.is_paused(),
            settings: ring.settings(),
            functions: ring.function_ids().count(),
            functions_off: off
                .filter(|(_, it)| !it.has(FunctionFlags::EXCLUDED))
                .count(),
            threads: ring.threads().filter(|thread| thread.is_live).count(),
        }
    }

    /// Returns once the command is carried out, with warnings. For a rule, it may leave a process behind that saves
    /// the snapshots, so the caller must have one thread.
    pub fn command(&self, command: Command) -> io::Result<Vec<String>> {
        let response = self.request(command)?;
        let warnings = response
            .lines()
            .filter_map(|line| line.strip_prefix("warning "));
        Ok(warnings.map(str::to_owned).collect())
    }

    /// Whether a supervisor exists, even if it is stopped.
    fn has_supervisor(&self) -> bool {
        let Context {
            ring, clock, names, ..
        } = self.context;
        let pid = ring
            .supervisor()
            .and_then(|(pid, namespace)| procfs::translate(pid, namespace));
        match pid.map(procfs::maps) {
            Some(Ok(maps)) => names.identity().is_among(&maps),
            Some(Err(cause)) => cause.kind() != ErrorKind::NotFound,
            None => ring.is_supervised(clock),
        }
    }

    fn budget(&self) -> io::Result<Option<BudgetStatus>> {
        let (response, ring) = (self.request(Command::Status)?, self.context.ring);
        if ring.has_had_supervisor() && !self.has_supervisor() {
            return Err(io::Error::other(
                "the supervisor has ended, so nothing saves snapshots, holds a budget or takes perf's samples",
            ));
        }
        Ok(BudgetStatus::from_response(&response))
    }

    /// Locks the ring's file, with a timeout, since the lock's holder may be stopped.
    fn lock_mailbox(&self) -> io::Result<()> {
        let start = Instant::now();
        loop {
            match self.file.try_lock() {
                Err(TryLockError::WouldBlock) if start.elapsed() < TIMEOUT => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(io::Error::other("another request is still under way"));
                }
                result => return Ok(result?),
            }
        }
    }

    fn request(&self, command: Command) -> io::Result<String> {
        let ring = self.context.ring;
        if ring.settings().refuses_control {
            return Err(io::Error::other("it was started without live control"));
        }
        if ring.head().has_stopped() {
            return Err(io::Error::other("the recording is over"));
        }
        self.lock_mailbox()?;
        let response = self.request_locked(command);
        self.file.unlock()?;
        response
    }

    fn request_locked(&self, command: Command) -> io::Result<String> {
        let Context {
            ring,
            clock,
            names,
            host,
            ..
        } = self.context;
        let table = EnableTable::new(ring, clock, names.identity(), host);
        // The process that made a ring of the first release takes the same requests.
        if let Some(mut table) = table.filter(|_| !self.has_supervisor()) {
            ring.end_supervisor_lease();
            if !matches!(command, Command::When(_)) {
                let warnings = command
                    .apply(&ring, names, &mut table)
                    .map_err(io::Error::other)?;
                return Ok(warnings
                    .iter()
                    .map(|text| format!("warning {text}\n"))
                    .collect());
            }
            background::start(self.context, self.pid)?;
        }
        let (request, toggles) = (
            command.to_string(),
            ring.toggles().ok_or(ErrorKind::InvalidData)?,
        );
        if request.len() > MAX_MESSAGE_BYTES {
            return Err(io::Error::other(format!(
                "a request may have {MAX_MESSAGE_BYTES} bytes"
            )));
        }
        // The supervisor may still be reading the request of someone who gave up.
        wait_for_response(toggles)?;
        toggles.write(Message::Request, &request);
        toggles.set(
            Field::Requests,
            toggles.get(Field::Requests).wrapping_add(1),
        );
        ring.head().wake_supervisor();
        wait_for_response(toggles)?;
        let response = toggles.read(Message::Response);
        match response.strip_prefix("error ") {
            Some(why) => Err(io::Error::other(why.trim_end().to_owned())),
            None => Ok(response),
        }
    }
}

fn open(path: PathBuf, inode: u64) -> Option<File> {
    let is_mapped = |found: fs::Metadata| found.is_file() && found.ino() == inode;
    fs::metadata(&path).is_ok_and(is_mapped).then_some(())?;
    // Its owner may put anything else at the path meanwhile, so only the open file counts.
    let (file, mut first) = (Mapping::open(&path).ok()?, [0; 8]);
    file.metadata().is_ok_and(is_mapped).then_some(())?;
    file.read_exact_at(&mut first, 0).ok()?;
    (first == MAGIC.to_ne_bytes()).then_some(file)
}

fn wait_for_response(toggles: Toggles) -> io::Result<()> {
    let start = Instant::now();
    loop {
        let responses = toggles.get(Field::Responses);
        if responses == toggles.get(Field::Requests) {
            return Ok(());
        }
        let left = TIMEOUT.checked_sub(start.elapsed()).ok_or_else(|| {
            io::Error::other(
                "no answer: the supervisor is stopped or dead; if it goes on, it may still obey",
            )
        })?;
        os::wait(
            toggles.word(Field::Responses),
            responses,
            left.min(Duration::from_millis(100)),
        );
    }
}

fn background_supervisors() -> impl Iterator<Item = u32> {
    procfs::all().filter(|pid| {
        let name = procfs::read(&format!("/proc/{pid}/comm"));
        name.is_some_and(|name| name.trim_end().as_bytes() == PROCESS_NAME.to_bytes())
    })
}

/// The descriptors that may be a process's ring: its own, its ancestors', and the one that its environment names.
fn holders(pid: u32) -> impl Iterator<Item = PathBuf> {
    let parent = |pid: &u32| procfs::status(pid, "PPid")?.first().copied();
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let named = String::from_utf8_lossy(&environment)
        .split('\0')
        .find_map(|entry| {
            Some(PathBuf::from(
                entry.strip_prefix("FDR_RING=")?.split_once(':')?.1,
            ))
        });
    // A daemon's supervisor is no ancestor of it.
    let open = std::iter::successors(Some(pid), parent)
        .chain(background_supervisors())
        .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok())
        .flat_map(|entries| entries.flatten().map(|entry| entry.path()));
    let is_ring = |path: &PathBuf| {
        fs::read_link(path).is_ok_and(|to| to.to_string_lossy().starts_with("/memfd:fdr-ring"))
    };
    named.into_iter().chain(open).filter(is_ring)
}
