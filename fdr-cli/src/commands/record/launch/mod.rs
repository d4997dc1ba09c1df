//! Starts the program so that neither it nor whoever started `fdr` can tell that a supervisor is there.
//!
//! [`Launch::fork`] makes two processes of one. The future program waits at the [`gate`], just before its
//! `exec`, while the supervisor sets up. Usually the supervisor is the process that was started, and acts for its
//! [`child`]. With `--exec` the program is, and the supervisor is [`detached`].

mod background;
mod child;
mod descriptors;
mod detached;
mod disposition;
mod forward;
mod gate;
mod helper;
mod identity;
mod last_resort;
mod notify;
mod procfs;
mod signals;
mod witness;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result};

pub use background::Background;
use child::Child;
use descriptors::Inherited;
use detached::Detached;
pub(crate) use detached::supervisor_of;
use gate::Gate;
pub use gate::exit_status_for;
pub use last_resort::exit_on_failure_like;
use signals::Held;
pub use signals::exit_like;
pub(crate) use signals::forget_sigpipe;

/// A process that waits to become the program. If this is dropped, it never does.
pub struct Launch {
    program: Program,
    gate: Gate,
    inherited: Inherited,
}

/// The running program.
pub struct Program {
    signals: Held,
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
        let (gate, waiter) = gate::pair(command).context("cannot make a socket")?;
        let signals = Held::hold().context("cannot take signals")?;
        let (gate, relation) = if keeps_pid {
            let (gate, detached) = Detached::fork(gate, waiter, &signals)?;
            (gate, Relation::Detached(detached))
        } else {
            let (gate, child) =
                Child::fork(gate, waiter, &signals, command).context("cannot start a process")?;
            (gate, Relation::Child(child))
        };
        Ok(Self {
            program: Program { signals, relation },
            gate,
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
            variables.extend(child.take_our_place()?);
        }
        self.inherited.release(log);
        self.gate.open(&variables)?;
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
