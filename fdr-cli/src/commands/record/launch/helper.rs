//! Forks, and the small processes that work for the supervisor.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use fdr_supervisor::procfs;
use rustix::io::retry_on_intr;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};

use super::descriptors;

/// A child of this process. Dropping it kills it, if it still runs, and reaps it.
pub struct Forked {
    pid: Pid,
    is_detached: bool,
}

/// Returns `None` in the child. No other thread may hold a lock that the child needs.
pub fn fork() -> io::Result<Option<Forked>> {
    // SAFETY: `fdr record` forks before it starts a thread, or when its others are idle. The C library sees to
    // the allocator's locks, so the child finds none taken.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid).map(|pid| Forked {
            pid,
            is_detached: false,
        })),
    }
}

/// Reaps the children that have ended, but for `program`. Pid 1 gets every orphan as a child.
pub fn reap_orphans(program: Pid) {
    loop {
        // SAFETY: zeros are a valid siginfo_t, which is all that the call writes. Its pid stays 0 if no child has ended.
        let ended = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(
                libc::P_ALL,
                0,
                &mut info,
                libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
            );
            info.si_pid()
        };
        match Pid::from_raw(ended) {
            Some(orphan) if orphan != program => {
                _ = process::waitpid(Some(orphan), WaitOptions::NOHANG)
            }
            _ => return,
        }
    }
}

/// Ends a forked process without running the exit handlers that it has copied.
pub fn exit(status: i32) -> ! {
    // SAFETY: _exit touches no memory.
    unsafe { libc::_exit(status) }
}

impl Forked {
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Lets it outlive this process.
    pub fn detach(&mut self) {
        self.is_detached = true;
    }

    /// Waits until it ends of its own accord.
    pub fn join(mut self) {
        self.detach();
        self.reap();
    }

    fn reap(&self) {
        let _ = retry_on_intr(|| process::waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

impl Drop for Forked {
    fn drop(&mut self) {
        if !self.is_detached {
            let _ = process::kill_process(self.pid, Signal::KILL);
            self.reap();
        }
    }
}

/// A child that holds no descriptor but a socket to us, blocks the signals that we do, and dies with us.
pub struct Helper {
    socket: OwnedFd,
    process: Forked,
}

impl Helper {
    /// Runs `work` in a process that `ps` shows as `name` and `arguments`. This process must have one thread.
    pub fn start(
        name: &CStr,
        arguments: &[OsString],
        work: impl FnOnce(BorrowedFd),
    ) -> io::Result<Self> {
        let (socket, theirs) = socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let supervisor = process::getpid();
        if let Some(process) = fork()? {
            return Ok(Self { socket, process });
        }
        let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
        if process::getppid() == Some(supervisor) {
            for descriptor in descriptors::open().filter(|&it| it != theirs.as_raw_fd()) {
                // SAFETY: the descriptors' owners are never used or dropped in this process, which ends below.
                unsafe { rustix::io::close(descriptor) };
            }
            let _ = rustix::thread::set_name(name);
            set_command_line(name, arguments);
            // Hides /proc/PID/exe from tools that look for `fdr` by its file.
            let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
            work(theirs.as_fd());
        }
        exit(0)
    }

    pub fn pid(&self) -> Pid {
        self.process.pid
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Overwrites the arguments that this process was started with, as far as they reach.
fn set_command_line(name: &CStr, arguments: &[OsString]) -> Option<()> {
    let area = procfs::Stat::of(process::getpid())?.arguments()?;
    let mut line = name.to_bytes().to_vec();
    for argument in arguments {
        line.push(0);
        line.extend(argument.as_bytes());
    }
    // The last byte stays 0, or the kernel would read on into the environment.
    line.resize(area.end.checked_sub(area.start + 1)? as usize, 0);
    let memory = File::options().write(true).open("/proc/self/mem").ok()?;
    memory.write_all_at(&line, area.start).ok()
}
