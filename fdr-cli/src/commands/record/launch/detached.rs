//! The supervisor of `--exec`: an orphan in a session of its own, which follows the program through a pidfd.

#![allow(unsafe_code)]

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, mem};

use anyhow::{Context, Result, ensure};
use fdr_supervisor::procfs;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags};

use super::exec_barrier::{ExecBarrier, PendingExec};
use super::helper;
use super::signals::{self, BlockedSignals, SNAPSHOT_SIGNAL};

/// How long the program's parent gets to reap it, if nothing else tells its status.
const TIME_TO_REAP: Timespec = Timespec {
    tv_sec: 1,
    tv_nsec: 0,
};

pub struct Detached {
    pid: Pid,
    pidfd: OwnedFd,
}

impl Detached {
    /// Makes this process wait at the barrier, and returns in its grandchild.
    pub fn fork(
        barrier: ExecBarrier,
        pending: PendingExec,
        blocked: &BlockedSignals,
    ) -> Result<(ExecBarrier, Self)> {
        let pid = process::getpid();
        ensure!(
            !pid.is_init(),
            "--exec cannot be used as pid 1, whose end would kill the supervisor before it writes the log; \
             leave the flag out"
        );
        let pidfd = process::pidfd_open(pid, PidfdFlags::empty())
            .context("--exec needs pidfd_open, which Linux has from 5.3 on")?;
        // A subreaper would adopt the supervisor.
        let subreaper = process::child_subreaper().ok().flatten();
        if subreaper.is_some() {
            process::set_child_subreaper(None)?;
        }
        if let Some(middle) = helper::fork().context("cannot start a process")? {
            middle.join();
            signals::discard(libc::SIGCHLD);
            if subreaper.is_some() {
                let _ = process::set_child_subreaper(subreaper);
            }
            blocked.release();
            pending.wait_and_exec(barrier);
        }
        drop(pending);
        process::setsid()?;
        let _ = rustix::thread::set_name(fdr_supervisor::PROCESS_NAME);
        if let Some(_supervisor) = helper::fork().context("cannot start a process")? {
            helper::exit(0);
        }
        signals::keep_exit_statuses();
        Ok((barrier, Self { pid, pidfd }))
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Other signals are dropped: a manager that ends the service waits until the log is written.
    pub fn wait(
        &self,
        blocked: &BlockedSignals,
        on_snapshot_signal: &dyn Fn(),
    ) -> io::Result<Option<ExitStatus>> {
        while !blocked.wait([self.pidfd.as_fd()], None)? {
            let requests = blocked.take().filter(|it| it.number() == SNAPSHOT_SIGNAL);
            requests.for_each(|_| on_snapshot_signal());
        }
        let status = self
            .status_of_zombie()
            .or_else(|| self.status_once_reaped());
        Ok(status.map(ExitStatus::from_raw))
    }

    fn status_of_zombie(&self) -> Option<i32> {
        let status = procfs::Stat::of(self.pid)?.exit_status()?;
        let is_hidden = fs::read_link(format!("/proc/{}/exe", self.pid))
            .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        // Once it is reaped, its pid may be another's.
        let is_ours = procfs::pid_of_pidfd(&self.pidfd)? == self.pid.as_raw_pid();
        (is_ours && (status != 0 || !is_hidden)).then_some(status)
    }

    /// Linux keeps it for the holders of a pidfd from 6.15 on.
    fn status_once_reaped(&self) -> Option<i32> {
        let ask = || {
            // SAFETY: zeros are a valid pidfd_info, which is all that the request writes.
            unsafe {
                let mut info: libc::pidfd_info = mem::zeroed();
                info.mask = libc::PIDFD_INFO_EXIT.into();
                let result = libc::ioctl(self.pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info);
                let is_told = info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0;
                (result == 0).then(|| is_told.then_some(info.exit_code))
            }
        };
        ask()?.or_else(|| {
            // The pidfd hangs up when the process is reaped.
            let mut hang_up = [PollFd::new(&self.pidfd, PollFlags::empty())];
            poll(&mut hang_up, Some(&TIME_TO_REAP)).ok()?;
            ask()?
        })
    }
}
