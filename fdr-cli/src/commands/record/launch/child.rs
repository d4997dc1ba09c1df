//! The program as a child of the supervisor, which takes its place towards whoever started `fdr`.

use std::ffi::OsString;
use std::io;
use std::process::ExitStatus;

use rustix::process::Pid;

use super::forward::Forwarder;
use super::gate::{Gate, Waiter};
use super::helper::{self, Forked};
use super::identity;
use super::notify::{self, Proxy};
use super::signals::{self, Held};
use super::witness::Witnesses;

/// Dropping it reaps the program, whose use of CPU and memory then counts as ours, as for `time`.
pub struct Child {
    // First, because it passes on the program's last messages.
    notify: Option<Proxy>,
    witnesses: Witnesses,
    process: Forked,
}

impl Child {
    pub fn fork(
        gate: Gate,
        waiter: Waiter,
        held: &Held,
        command: &[OsString],
    ) -> io::Result<(Gate, Self)> {
        let Some(process) = helper::fork()? else {
            held.release();
            waiter.wait_and_exec(gate)
        };
        drop(waiter);
        signals::keep_exit_statuses();
        let child = Self {
            witnesses: Witnesses::start(command),
            notify: Proxy::bind(),
            process,
        };
        Ok((gate, child))
    }

    pub fn pid(&self) -> Pid {
        self.process.pid()
    }

    /// Prepares for the program to talk to the service manager, and returns the variables that it needs for that.
    pub fn take_our_place(&mut self) -> io::Result<Vec<(&'static str, OsString)>> {
        let program = self.pid();
        let mut variables = identity::variables_for(program);
        if let Some(proxy) = &mut self.notify {
            variables.push((notify::VARIABLE, proxy.start(program)?));
        }
        Ok(variables)
    }

    /// Leaves the program a zombie, so that its pid stays its own while the log is written.
    pub fn wait(&mut self, held: &Held, on_snapshot_signal: &dyn Fn()) -> io::Result<ExitStatus> {
        let ended = Forwarder::new(self.pid(), held, &mut self.witnesses).run(on_snapshot_signal);
        if ended.is_err() {
            self.process.spare();
        }
        ended
    }
}
