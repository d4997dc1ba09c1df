//! Finds out whether a signal to the supervisor has reached the program too.
//!
//! A signal does not say whether it was for one process, a process group or a whole cgroup. A probe is an idle
//! process that nobody has a reason to signal alone, and that reports each signal it gets. One stays in our process
//! group. The other leaves it, and so gets what a program that has left the group gets.

use std::ffi::{CStr, OsString};
use std::os::fd::BorrowedFd;

use fdr_supervisor::procfs;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use rustix::process::{Signal, kill_process, setsid};

use super::helper::Helper;
use super::signals::{Fingerprint, Received};

/// What `ps` shows. It must not contain "fdr", or `pkill fdr` would seem to have reached the program too.
const NAME: &CStr = c"witness";

/// The one in our group, then the other. One that is missing reports nothing, so a signal may arrive twice.
pub struct SignalProbes([Option<Helper>; 2]);

impl SignalProbes {
    /// They show the program's `command` as their arguments, so that `pkill -f` finds them when it finds the program.
    pub fn start(command: &[OsString]) -> Self {
        let start = |leaves_group| Helper::start(NAME, command, |to| report(to, leaves_group));
        Self([false, true].map(|leaves_group| start(leaves_group).ok()))
    }

    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().flatten().map(Helper::socket)
    }

    /// Whether a report may be on its way.
    pub fn are_busy(&self) -> bool {
        self.0.iter().flatten().any(|it| procfs::is_busy(it.pid()))
    }

    /// A `SIGSTOP` to the whole group may be undone for us alone.
    pub fn resume(&self) {
        for probe in self.0.iter().flatten() {
            let _ = kill_process(probe.pid(), Signal::CONT);
        }
    }

    /// The signals since the last call that must have reached the program.
    pub fn take_reports(&mut self, is_program_in_group: bool) -> Vec<Fingerprint> {
        let [inside, outside] = self.0.each_mut().map(read_reports);
        if is_program_in_group { inside } else { outside }
    }
}

fn report(socket: BorrowedFd, leaves_group: bool) {
    if leaves_group {
        let _ = setsid();
    }
    loop {
        if let Some(signal) = Received::next()
            && send(socket, &signal.fingerprint(), SendFlags::NOSIGNAL).is_err()
        {
            return;
        }
    }
}

fn read_reports(probe: &mut Option<Helper>) -> Vec<Fingerprint> {
    let mut reports = Vec::new();
    while let Some(helper) = probe {
        let mut report = Fingerprint::default();
        match recv(helper.socket(), &mut report, RecvFlags::DONTWAIT) {
            Ok((1.., _)) => reports.push(report),
            Err(Errno::AGAIN) => break,
            _ => *probe = None,
        }
    }
    reports
}
