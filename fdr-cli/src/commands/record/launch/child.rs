//! The program as a child of the supervisor, which takes its place towards whoever started `fdr`.

use std::ffi::OsString;
use std::io;
use std::process::ExitStatus;

use rustix::process::Pid;

use super::exec_barrier::{ExecBarrier, PendingExec};
use super::forward::Forwarder;
use super::helper::{self, Forked};
use super::notify::{self, Proxy};
use super::pid_variables;
use super::signal_probe::SignalProbes;
use super::signals::{self, BlockedSignals};

/// Dropping it reaps the program, whose use of CPU and memory then counts as ours, as for `time`.
pub struct Child {
    // First, because it passes on the program's last messages.
    notify: Option<Proxy>,
    probes: SignalProbes,
    process: Forked,
}

impl Child {
    pub fn fork(
        barrier: ExecBarrier,
        pending: PendingExec,
        blocked: &BlockedSignals,
        command: &[OsString],
    ) -> io::Result<(ExecBarrier, Self)> {
        let Some(process) = helper::fork()? else {
            blocked.release();
            pending.wait_and_exec(barrier)
        };
        drop(pending);
        signals::keep_exit_statuses();
        let child = Self {
            probes: SignalProbes::start(command),
            notify: Proxy::bind(),
            process,
        };
        Ok((barrier, child))
    }

    pub fn pid(&self) -> Pid {
        self.process.pid()
    }

    /// Prepares for the program to talk to the service manager, and returns the variables that it needs for that.
    pub fn prepare_for_service_manager(&mut self) -> io::Result<Vec<(&'static str, OsString)>> {
        let program = self.pid();
        let mut variables = pid_variables::variables_for(program);
        if let Some(proxy) = &mut self.notify {
            variables.push((notify::VARIABLE, proxy.start(program)?));
        }
        Ok(variables)
    }

    /// Leaves the program a zombie, so that its pid stays its own while the log is written.
    pub fn wait(
        &mut self,
        blocked: &BlockedSignals,
        on_snapshot_signal: &dyn Fn(),
    ) -> io::Result<ExitStatus> {
        let ended = Forwarder::new(self.pid(), blocked, &mut self.probes).run(on_snapshot_signal);
        if ended.is_err() {
            self.process.detach();
        }
        ended
    }
}
