//! The supervisor's main thread: it admits modules, follows processes, takes commands and holds the budget.

use std::collections::HashSet;
use std::ffi::CStr;
use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fdr_ring::settings::SnapshotSettings;
use fdr_ring::toggles::{Field, Message};
use fdr_ring::{Ring, os};

use crate::budget::{Governor, Plan};
use crate::context::Context;
use crate::enable_table::EnableTable;
use crate::watcher::{Outcome, Pacer, Watcher};
use crate::{Command, Observers, admission, reaper};

/// What `ps` shows for the main thread of a supervisor, and for one that runs in the background.
pub const PROCESS_NAME: &CStr = c"fdr-supervisor";
/// A preemption makes reaping seem slow.
const MAX_REAPING_PAUSE: Duration = Duration::from_millis(500);

const ROUND: Duration = Duration::from_millis(100);

/// The threads that supervise a ring, until they are finished.
pub struct Supervisor {
    ring: Ring<'static>,
    shared: Arc<Shared>,
    thread: JoinHandle<Option<(Outcome, Worker)>>,
}

/// A supervisor without its threads, which can go on in the child of a `fork`.
pub struct Suspended(Worker);

impl Suspended {
    /// Starts the threads again.
    pub fn resume(self) -> io::Result<Supervisor> {
        self.0.shared.is_ending.store(false, SeqCst);
        self.0.start(true)
    }
}

#[derive(Default)]
struct Shared {
    is_ending: AtomicBool,
    watcher: Mutex<Option<Watcher>>,
    observers: Mutex<Vec<Observers>>,
}

fn with<T, R>(part: &Mutex<T>, work: impl FnOnce(&mut T) -> R) -> R {
    work(&mut part.lock().unwrap_or_else(PoisonError::into_inner))
}

struct Worker {
    context: Context,
    shared: Arc<Shared>,
    snapshots: SnapshotSettings,
    table: EnableTable,
    governor: Option<Governor>,
    newest_module: u64,
    next_reaping: Instant,
    /// Whether the first rule came by a command.
    has_later_rule: bool,

    warned: HashSet<Vec<u8>>,
}

impl Supervisor {
    /// Saves snapshots from the start if `watches`, and otherwise from the first rule on.
    pub(crate) fn start(
        context: Context,
        snapshots: SnapshotSettings,
        watches: bool,
        budget: Option<Plan>,
    ) -> io::Result<Self> {
        let Context {
            ring,
            clock,
            names,
            host,
            ..
        } = context;
        let worker = Worker {
            context,
            shared: Arc::default(),
            snapshots,
            table: EnableTable::new(ring, clock, names.identity(), host)
                .ok_or(io::ErrorKind::InvalidData)?,
            governor: budget.map(|plan| Governor::new(plan, context)),
            newest_module: 0,
            next_reaping: Instant::now(),
            has_later_rule: false,

            warned: HashSet::new(),
        };
        worker.start(watches)
    }

    /// Returns a function that asks for a snapshot by hand.
    pub fn requester(&self) -> impl Fn() + Send + use<> {
        let shared = Arc::clone(&self.shared);
        move || with(&shared.watcher, |it| it.iter().for_each(Watcher::request))
    }

    /// What keeps other work out of the way of the rules' calls.
    pub(crate) fn pacer(&self) -> Option<Arc<Pacer>> {
        with(&self.shared.watcher, |it| it.as_ref().map(Watcher::pacer))
    }

    /// Has it end these threads when it ends itself.
    pub(crate) fn adopt(&self, observers: Observers) {
        with(&self.shared.observers, |all| all.push(observers));
    }

    /// Saves what is still waiting. Later triggers are missed.
    pub fn finish(self) -> Outcome {
        self.stop().map(|(outcome, _)| outcome).unwrap_or_default()
    }

    /// Like [`Self::finish`], but later triggers wait for it to resume, with what is left of the limits on snapshots.
    pub fn suspend(self) -> (Outcome, Option<Suspended>) {
        let Some((outcome, mut worker)) = self.stop() else {
            return Default::default();
        };
        let snapshots = &mut worker.snapshots;
        snapshots.max_count = Some(snapshots.count_limit().saturating_sub(outcome.count_used));
        snapshots.max_bytes = Some(snapshots.bytes_limit().saturating_sub(outcome.bytes_used));
        worker.context.ring.reopen_triggers();
        (outcome, Some(Suspended(worker)))
    }

    fn stop(self) -> Option<(Outcome, Worker)> {
        self.shared.is_ending.store(true, SeqCst);
        self.ring.head().wake_supervisor();
        // When ours is the program's last thread, it runs the exit handlers, and must not join itself.
        // SAFETY: `pthread_self` has no preconditions.
        if self.thread.as_pthread_t() as libc::pthread_t == unsafe { libc::pthread_self() } {
            return None;
        }
        self.thread.join().unwrap_or_default()
    }
}

impl Shared {
    fn end(&self, ring: Ring) -> Outcome {
        drop(with(&self.observers, std::mem::take));
        let outcome = with(&self.watcher, Option::take).map(Watcher::finish);
        ring.end_supervisor_lease();
        outcome.unwrap_or_default()
    }
}

impl Worker {
    fn start(self, watches: bool) -> io::Result<Supervisor> {
        let Context {
            ring, clock, host, ..
        } = self.context;
        let shared = Arc::clone(&self.shared);
        if watches {
            self.watch()?;
        }
        if self.has_later_rule {
            self.observe();
        }
        ring.set_supervisor(std::process::id(), os::pid_namespace());
        ring.renew_supervisor_lease(clock);
        let thread = host.spawn(PROCESS_NAME, move || Some(self.run()));
        let thread = thread.inspect_err(|_| _ = shared.end(ring))?;
        Ok(Supervisor {
            ring,
            shared,
            thread,
        })
    }

    fn run(mut self) -> (Outcome, Self) {
        let Context {
            ring, clock, host, ..
        } = self.context;
        while let Some(supervisor_futex) = ring.head().supervisor_futex() {
            let wakeups = supervisor_futex.load(SeqCst);
            let is_last = self.shared.is_ending.load(SeqCst) || host.has_only_our_threads();
            ring.renew_supervisor_lease(clock);
            self.round();
            if is_last {
                break;
            }
            let rest = self.governor.as_ref().map_or(ROUND, Governor::rest);
            os::wait(supervisor_futex, wakeups, rest.min(ROUND));
        }
        (self.shared.end(ring), self)
    }

    fn round(&mut self) {
        let Context {
            ring, names, host, ..
        } = self.context;
        // An embedded recorder's processes do that themselves.
        let newest = ring.newest_module();
        if std::mem::replace(&mut self.newest_module, newest) != newest && !host.is_program {
            for module in ring.modules().filter(|module| !module.is_admitted()) {
                admission::admit(&ring, names, module, host.warn);
            }
        }
        self.table.settle();
        self.serve_request();
        if let Some(governor) = &mut self.governor {
            governor.work(&mut self.table);
        }
        if ring.is_short_of_buffers() && Instant::now() >= self.next_reaping {
            let start = Instant::now();
            reaper::reap(&ring);
            // Then the owners are alive, and there may be thousands to ask about.
            if ring.is_short_of_buffers() {
                self.next_reaping = start + (50 * start.elapsed()).min(MAX_REAPING_PAUSE);
            }
        }
        for message in ring.head().messages() {
            if self.warned.insert(message.clone()) {
                let text = String::from_utf8_lossy(&message);
                (host.warn)(&text.replace(char::is_control, "\u{fffd}"));
            }
        }
    }

    fn watch(&self) -> io::Result<()> {
        with(&self.shared.watcher, |watcher| {
            if watcher.is_none() {
                *watcher = Some(Watcher::start(self.context, self.snapshots.clone())?);
            }
            Ok(())
        })
    }

    /// Starts what a later rule turns on, and returns notes on what it cannot.
    fn observe(&self) -> Vec<String> {
        let (observers, notes) = Observers::for_later_rule(self.context);
        with(&self.shared.observers, |all| all.push(observers));
        notes
    }

    /// Each line of an answer starts with its kind.
    fn serve_request(&mut self) {
        let toggles = self.table.toggles();
        let requests = toggles.get(Field::Requests);
        if requests != toggles.get(Field::Responses) {
            let command = toggles.read(Message::Request).parse().map_err(String::from);
            let response = command.and_then(|command| self.execute(command));
            toggles.write(
                Message::Response,
                &response.unwrap_or_else(|why| format!("error {why}\n")),
            );
            toggles.set(Field::Responses, requests);
            os::wake(toggles.word(Field::Responses));
        }
    }

    fn execute(&mut self, command: Command) -> Result<String, String> {
        match command {
            Command::Status => {
                let status = self.governor.as_ref().map(Governor::status);
                return Ok(status.map(|it| it.to_line()).unwrap_or_default());
            }
            Command::When(_) => self
                .watch()
                .map_err(|cause| format!("cannot start a thread: {cause}"))?,
            _ => {}
        }
        let is_first_rule =
            matches!(command, Command::When(_)) && self.context.ring.settings().rules.is_empty();
        let mut warnings =
            command.apply(&self.context.ring, self.context.names, &mut self.table)?;
        if is_first_rule {
            self.has_later_rule = true;
            warnings.extend(self.observe());
        }
        if let Some(governor) = &mut self.governor {
            governor.notice_command(&mut self.table);
        }
        Ok(warnings
            .iter()
            .map(|text| format!("warning {text}\n"))
            .collect())
    }
}
