//! Starts the program so that neither it nor whoever started `fdr` can tell that a supervisor is there.
//!
//! [`Launch::fork`] makes two processes of one. The future program waits at the [`exec_barrier`], just before its
//! `exec`, while the supervisor sets up. Usually the supervisor is the process that was started, and acts for its
//! [`child`]. With `--exec` the program is, and the supervisor is [`detached`].

mod abort_handler;
mod background;
mod child;
mod descriptors;
mod detached;
mod disposition;
mod exec_barrier;
mod forward;
mod helper;
mod notify;
mod pid_variables;
mod signal_probe;
mod signals;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result};

pub use abort_handler::exit_on_failure_like;
pub use background::Background;
use child::Child;
use descriptors::Inherited;
use detached::Detached;
use exec_barrier::ExecBarrier;
pub use exec_barrier::exit_status_for;
use signals::BlockedSignals;
pub use signals::exit_like;
pub(crate) use signals::forget_sigpipe;

/// A process that waits to become the program. If this is dropped, it never does.
pub struct Launch {
    program: Program,
    barrier: ExecBarrier,
    inherited: Inherited,
}

/// The running program.
pub struct Program {
    signals: BlockedSignals,
    relation: Relation,
}

enum Relation {
    Child(Child),
    Detached(Detached),
}

impl Launch {
    /// Returns in the supervisor only, which is a new process if the program `keeps_pid`.
    ///
    /// Call it before any other thread exists, and before opening anything that the program must not get.
    pub fn fork(command: &[OsString], keeps_pid: bool) -> Result<Self> {
        let inherited = Inherited::list();
        let (barrier, pending) = exec_barrier::pair(command).context("cannot make a socket")?;
        let signals = BlockedSignals::block().context("cannot take signals")?;
        let (barrier, relation) = if keeps_pid {
            let (barrier, detached) = Detached::fork(barrier, pending, &signals)?;
            (barrier, Relation::Detached(detached))
        } else {
            let (barrier, child) = Child::fork(barrier, pending, &signals, command)
                .context("cannot start a process")?;
            (barrier, Relation::Child(child))
        };
        Ok(Self {
            program: Program { signals, relation },
            barrier,
            inherited,
        })
    }

    /// The program's pid.
    pub fn pid(&self) -> u32 {
        let pid = match &self.program.relation {
            Relation::Child(child) => child.pid(),
            Relation::Detached(detached) => detached.pid(),
        };
        pid.as_raw_pid() as u32
    }

    /// Lets signals end this process during a step that may wait for ever, such as opening a FIFO.
    pub fn interruptible<T>(&self, step: impl FnOnce() -> T) -> T {
        self.program.signals.released(step)
    }

    /// Has the process `exec` the program, with these variables added. This process then gives up the
    /// descriptors that it inherited, but for standard error and those of the file `log`.
    pub fn exec(
        mut self,
        variables: impl IntoIterator<Item = (&'static str, OsString)>,
        log: &Path,
    ) -> io::Result<Program> {
        let mut variables: Vec<_> = variables.into_iter().collect();
        if let Relation::Child(child) = &mut self.program.relation {
            variables.extend(child.prepare_for_service_manager()?);
        }
        self.inherited.release(log);
        self.barrier.open(&variables)?;
        Ok(self.program)
    }
}

impl Program {
    /// Waits for the program's end, and returns its status unless the kernel keeps that from us.
    /// Meanwhile it passes signals on, and calls `on_snapshot_signal` for each `SIGUSR2`.
    pub fn wait(&mut self, on_snapshot_signal: impl Fn()) -> io::Result<Option<ExitStatus>> {
        match &mut self.relation {
            Relation::Child(child) => child.wait(&self.signals, &on_snapshot_signal).map(Some),
            Relation::Detached(detached) => detached.wait(&self.signals, &on_snapshot_signal),
        }
    }

    /// After the program's end, does as [`Background::wait`].
    pub fn wait_for_daemons(&self, is_alive: impl FnMut() -> bool, on_snapshot_signal: impl Fn()) {
        background::wait(&self.signals, is_alive, on_snapshot_signal);
    }

    /// Reaps the program, which has ended, and ends the helpers.
    pub fn into_background(self) -> Background {
        Background(self.signals)
    }

    /// Whether somebody waits for this process in place of the program, so that it has to end alike.
    pub fn is_child(&self) -> bool {
        matches!(self.relation, Relation::Child(_))
    }
}
