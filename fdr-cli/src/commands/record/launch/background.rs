//! The supervisor of the processes that outlive the program, which nobody waits for.

use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use rustix::fs::{FileType, fstat};

use super::helper;
use super::signals::{BlockedSignals, SNAPSHOT_SIGNAL};

const POLL_PERIOD: Duration = Duration::from_millis(100);

/// This process, once the program is gone. Its signals stay blocked.
pub struct Background(pub(super) BlockedSignals);

impl Background {
    /// Runs `start` and then `work` in a new process, in a session of its own. Returns its pid once `start` is done.
    ///
    /// The `state` is then that process's, and is not dropped here. No other thread may hold a lock that they need.
    pub fn fork<S, T>(
        self,
        state: S,
        start: impl FnOnce(S) -> T,
        work: impl FnOnce(Self, T),
    ) -> Result<u32, (io::Error, S)> {
        let forked = io::pipe().and_then(|pipe| Ok((pipe, helper::fork()?)));
        let ((mut started, starting), process) = match forked {
            Ok(forked) => forked,
            Err(cause) => return Err((cause, state)),
        };
        if let Some(mut process) = process {
            std::mem::forget(state);
            process.detach();
            drop(starting);
            let _ = started.read_to_end(&mut Vec::new());
            return Ok(process.pid().as_raw_pid() as u32);
        }
        let _ = rustix::process::setsid();
        let _ = rustix::thread::set_name(fdr_supervisor::PROCESS_NAME);
        let state = start(state);
        drop((started, starting));
        work(self, state);
        helper::exit(0)
    }

    /// Returns once `is_alive` has failed twice in a row, since a process can slip through one search by forking.
    ///
    /// Other signals than `SIGUSR2` are dropped: a manager that ends the service waits until the log is written.
    pub fn wait(&self, is_alive: impl FnMut() -> bool, on_snapshot_signal: impl Fn()) {
        wait(&self.0, is_alive, on_snapshot_signal);
    }
}

pub(super) fn wait(
    blocked: &BlockedSignals,
    mut is_alive: impl FnMut() -> bool,
    on_snapshot_signal: impl Fn(),
) {
    release_standard_error();
    let mut misses = 0;
    while misses < 2 && blocked.wait([], Some(POLL_PERIOD)).is_ok() {
        let requests = blocked.take().filter(|it| it.number() == SNAPSHOT_SIGNAL);
        requests.for_each(|_| on_snapshot_signal());
        misses = if is_alive() { 0 } else { misses + 1 };
    }
}

/// Whoever reads a pipe or a terminal to its end must not have to wait for a daemon. A file serves on.
fn release_standard_error() {
    let kind = fstat(io::stderr()).map(|it| FileType::from_raw_mode(it.st_mode));
    if kind != Ok(FileType::RegularFile)
        && let Ok(null) = File::options().write(true).open("/dev/null")
    {
        let _ = rustix::stdio::dup2_stderr(null);
    }
}
