//! The variables in which a service manager names the process that it started.

use std::env;
use std::ffi::OsString;

use rustix::process::{Pid, PidfdFlags, getpid, pidfd_open};

type Name = fn(Pid) -> Option<u64>;

/// Each says which process the passed sockets, the watchdog or the other variables are for.
const VARIABLES: [(&str, Name); 4] = [
    ("LISTEN_PID", number),
    ("LISTEN_PIDFDID", pidfd_id),
    ("WATCHDOG_PID", number),
    ("SYSTEMD_EXEC_PID", number),
];

/// New values, which name `program`, for the variables that name this process.
pub fn variables_for(program: Pid) -> Vec<(&'static str, OsString)> {
    let renamed = VARIABLES.into_iter().filter_map(|(variable, name_of)| {
        let value: u64 = env::var(variable).ok()?.parse().ok()?;
        (value == name_of(getpid())?).then_some((variable, name_of(program)?.to_string().into()))
    });
    renamed.collect()
}

fn number(pid: Pid) -> Option<u64> {
    pid.as_raw_pid().try_into().ok()
}

/// The inode of a process's pidfds, which unlike its pid is never used again.
fn pidfd_id(pid: Pid) -> Option<u64> {
    let pidfd = pidfd_open(pid, PidfdFlags::empty()).ok()?;
    Some(rustix::fs::fstat(pidfd).ok()?.st_ino)
}
