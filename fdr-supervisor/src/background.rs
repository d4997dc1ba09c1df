//! Leaves a supervisor behind for a rule that `fdr ctl` adds to a recording that has none.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use fdr_ring::os;
use rustix::process::WaitOptions;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use crate::context::Context;
use crate::{Supervisor, procfs, reaper};

const START_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns once it runs. It ends with the recording, or after `pid` and all else that records. The caller must have one thread.
pub fn start(context: Context, pid: u32) -> io::Result<()> {
    // SAFETY: the caller has one thread, so the child inherits no lock that another thread holds.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {
            let status = i32::from(supervise(context, pid).is_err());
            // SAFETY: `_exit` has no preconditions. It skips the exit handlers that the child has inherited.
            unsafe { libc::_exit(status) }
        }
        _ => {}
    }
    let start = Instant::now();
    while !context.ring.is_supervised(context.clock) {
        let has_ended = rustix::process::wait(WaitOptions::NOHANG)?.is_some();
        if has_ended || start.elapsed() > START_TIMEOUT {
            return Err(io::Error::other(format!(
                "cannot start a process that saves {} as the program's user",
                context.ring.settings().snapshots.path.display()
            )));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn supervise(context: Context, pid: u32) -> io::Result<()> {
    rustix::process::setsid()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let _ = [dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null)];
    std::mem::forget(null);
    // SAFETY: nothing in this process uses a descriptor from before the fork again. The ring is mapped.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    if rustix::process::geteuid().is_root() {
        adopt_credentials(pid)?;
    }
    std::env::set_current_dir("/")?;
    let (ring, snapshots) = (context.ring, context.ring.settings().snapshots);
    let folder = snapshots.path.parent().ok_or(io::ErrorKind::NotFound)?;
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?;
    ring.reopen_triggers();

    let supervisor = Supervisor::start(context, snapshots, true, None)?;
    let has_others = || {
        reaper::reap(&ring);
        ring.threads().any(|thread| thread.is_live)
    };
    while (!os::is_gone(pid, pid) || has_others()) && !ring.head().has_stopped() {
        std::thread::sleep(Duration::from_millis(100));
    }
    supervisor.finish();
    Ok(())
}

/// The program has chosen the snapshots' path, so they are written only where it could write them.
fn adopt_credentials(pid: u32) -> io::Result<()> {
    let ids = |name| procfs::status(pid, name).ok_or(io::ErrorKind::NotFound);
    let effective = |ids: Vec<u32>| ids.get(1).copied().ok_or(io::ErrorKind::InvalidData);
    let (user, group, groups) = (
        effective(ids("Uid")?)?,
        effective(ids("Gid")?)?,
        ids("Groups")?,
    );
    let namespace = |of: &str| std::fs::metadata(format!("/proc/{of}/ns/mnt")).map(|it| it.ino());
    let root = format!("/proc/{pid}/root");
    if namespace("self")? != namespace(&pid.to_string())?
        || std::fs::read_link(&root)?.as_os_str() != "/"
    {
        std::os::unix::fs::chroot(root)?;
    }
    // SAFETY: the calls read only the list of groups.
    let failed = unsafe {
        procfs::status("self", "Groups").as_ref() != Some(&groups)
            && libc::setgroups(groups.len(), groups.as_ptr()) != 0
            || libc::setgid(group) != 0
            || libc::setuid(user) != 0
    };
    if failed {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
