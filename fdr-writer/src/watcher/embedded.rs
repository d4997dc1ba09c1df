//! The watcher of a program that records itself.

use std::path;
use std::sync::{Mutex, Once, PoisonError};

use super::{Watcher, set_aside_earlier};
use crate::Error;
use crate::clock::Clock;
use crate::config::SnapshotSettings;
use crate::error::warn;
use crate::recorder;
use crate::ring::Ring;
use crate::rules::unmatched_patterns;

/// Ends at a stop, or at the process's exit.
pub struct Embedded {
    /// A forked child has neither the threads nor a lock that it can trust.
    pid: u32,
    ring: Ring<'static>,
    watcher: Mutex<Option<Watcher>>,
}

impl Embedded {
    pub fn start(
        ring: Ring<'static>,
        clock: Clock,
        snapshots: &SnapshotSettings,
    ) -> Result<Self, Error> {
        static AT_EXIT: Once = Once::new();
        // The program may change its directory later.
        let path = path::absolute(&snapshots.path).map_err(|cause| Error::File {
            action: "find",
            path: snapshots.path.clone(),
            cause,
        })?;
        if snapshots.disk_budget.is_none() {
            set_aside_earlier(&path);
        }
        let snapshots = SnapshotSettings { path, ..*snapshots };
        let watcher = Watcher::start(ring, clock, snapshots, |message| {
            warn(format_args!("{message}"))
        })
        .map_err(|cause| Error::Io {
            action: "start the watcher",
            cause,
        })?;
        AT_EXIT.call_once(|| {
            // SAFETY: the handler may run on any thread at any time.
            if unsafe { libc::atexit(at_exit) } != 0 {
                warn(format_args!(
                    "the last slow calls may get no snapshot: atexit failed"
                ));
            }
        });
        Ok(Self {
            pid: std::process::id(),
            ring,
            watcher: Some(watcher).into(),
        })
    }

    /// Saves the snapshots that rules have asked for.
    pub fn finish(&self) {
        if self.pid != std::process::id() {
            return;
        }
        // It is held to the end, so that an exit waits for a stop on another thread.
        let mut own = self.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(watcher) = own.take() else { return };
        if let missed @ 1.. = watcher.finish().missed_triggers {
            warn(format_args!("slow calls that got no snapshot: {missed}"));
        }
        for pattern in unmatched_patterns(&self.ring) {
            warn(format_args!(
                "no function that ran matches `{}`",
                pattern.as_str()
            ));
        }
    }
}

extern "C" fn at_exit() {
    recorder::finish_watching();
}
