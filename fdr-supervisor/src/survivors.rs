//! Finds the recorded processes that are still alive.
//!
//! They are looked up in `/proc`. Adopting them as a subreaper would be cheaper, but would change their parent's pid
//! and keep their process groups from being orphaned.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use fdr_ring::{Ring, os};

use crate::procfs::{self, RingIdentity, Stat};

/// On a machine that starts processes all the time, every listing has something new.
const MAX_LISTINGS: usize = 16;
/// The environment is empty for a part of each `exec`.
const TIME_TO_EXEC: Duration = Duration::from_millis(2);

/// Watches for the end of a ring's last process.
pub struct Survivors {
    ring: Ring<'static>,
    identity: RingIdentity,
    /// The entry of the environment that leads to the ring.
    variable: Vec<u8>,
    /// No recorded process is older than the first `fdr record`.
    since: u64,
    /// While this one lives, no other has to be looked for.
    known: Option<u32>,
}

impl Survivors {
    /// Looks among the processes that are no older than `first`.
    pub(crate) fn new(
        ring: Ring<'static>,
        identity: RingIdentity,
        (name, value): (&str, std::ffi::OsString),
        first: u32,
    ) -> Self {
        Self {
            ring,
            identity,
            variable: [name.as_bytes(), b"=", &value.into_vec()].concat(),
            since: Stat::of(first).map_or(0, |it| it.start_time()),
            known: None,
        }
    }

    /// The pid of one of them.
    pub fn any(&mut self) -> Option<u32> {
        let still_known = self.known.filter(|&pid| self.is_recorded(pid));
        self.known = still_known.or_else(|| self.search());
        self.known
    }

    /// A process may fork and end after it was listed, so the listing is repeated until it has nothing new.
    fn search(&self) -> Option<u32> {
        let mut seen = HashSet::new();
        for _ in 0..MAX_LISTINGS {
            let new: Vec<_> = procfs::all().filter(|&pid| seen.insert(pid)).collect();
            let found = new.iter().rfind(|&&pid| self.is_recorded(pid));
            if found.is_some() || new.is_empty() {
                return found.copied();
            }
        }
        None
    }

    fn is_recorded(&self, pid: u32) -> bool {
        let Some(stat) = Stat::of(pid) else {
            return false;
        };
        if stat.has_ended() || stat.start_time() < self.since || pid == std::process::id() {
            return false;
        }
        let Ok(maps) = procfs::maps(pid) else {
            // It has changed its user, or made itself not dumpable.
            let (own, mut threads) = (os::pid_namespace(), self.ring.threads());
            return threads.any(|it| it.is_live && it.namespace == own && it.owner.pid == pid);
        };
        if self.identity.is_among(&maps) {
            // `fdr top` maps the ring too.
            let file = |process: &str| fs::read_link(format!("/proc/{process}/exe")).ok();
            return file(&pid.to_string()) != file("self") || self.has_variable(pid);
        }
        // Between an `exec` and the recorder's start, only the environment tells.
        !maps.is_empty() && matches!(stat.state(), Some('R' | 'D')) && self.has_variable(pid)
    }

    fn has_variable(&self, pid: u32) -> bool {
        let read = || fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let mut environment = read();
        if environment.is_empty() {
            std::thread::sleep(TIME_TO_EXEC);
            environment = read();
        }
        (environment.split(|&byte| byte == 0)).any(|entry| entry == self.variable)
    }
}
