//! What the API calls. It goes to this copy's recorder, or to the one that [`link`] has found.

use std::io::{self, IoSlice, Write};
use std::path::Path;

use super::Table;
pub use super::sampling;
use crate::allocations::unobserved;
pub use crate::recorder::active_epoch;
use crate::samples::{self, Registers};

pub use crate::site::Site;
pub use crate::thread::{enter, enter_with, exit};
use crate::{Config, Error, guest, hooks, link, recorder, thread};

#[inline]
pub fn is_recording() -> bool {
    active_epoch() != 0 && link::leader().is_none_or(|leader| (leader.is_recording)())
}

pub fn event(payload: &[u8]) {
    match link::leader() {
        Some(leader) => leader.forward_event(payload),
        None => thread::event(payload),
    }
}

#[inline(always)]
pub fn backtrace() {
    if active_epoch() != 0 {
        backtrace_from(&Registers::here());
    }
}

fn backtrace_from(registers: &Registers) {
    match link::leader() {
        Some(leader) => (leader.backtrace)(registers, 0),
        None => samples::backtrace(registers, 0),
    }
}

pub fn start(config: Config) -> Result<(), Error> {
    unobserved(|| {
        // Each copy keeps its own, since each has its own panic hook.
        let logs = hooks::Logs::of(&config)?;
        config.settings.check()?;
        match link::leader() {
            Some(leader) => leader.forward_start(&config.settings)?,
            None => recorder::start(&config.settings)?,
        }
        logs.install();
        Ok(())
    })
}

pub fn stop() {
    unobserved(|| match link::leader() {
        Some(leader) => (leader.stop)(),
        None => recorder::stop(),
    })
}

pub fn snapshot(path: &Path, reason: &str) -> Result<(), Error> {
    unobserved(|| match link::leader() {
        Some(leader) => leader
            .forward_snapshot(path, reason)?
            .map_err(|cause| Error::File {
                action: "write the log",
                path: path.into(),
                cause,
            }),
        None => recorder::snapshot(path, reason),
    })
}

pub fn snapshot_to(out: &mut dyn Write, reason: &str) -> Result<(), Error> {
    unobserved(|| match link::leader() {
        Some(leader) => leader
            .forward_snapshot_to(out, reason)?
            .map_err(|cause| Error::Io {
                action: "write the log",
                cause,
            }),
        None => recorder::snapshot_to(out, reason),
    })
}

/// It allocates nothing.
pub fn warn(message: &str) {
    match (link::leader().and_then(Table::warner), guest::head()) {
        // SAFETY: they are the parts of a slice.
        (Some(warn), _) => unsafe { warn(message.as_ptr(), message.len()) },
        (None, Some(head)) => head.post(message),
        (None, None) => {
            let line = ["warning: fdr: ", message, "\n"].map(|part| IoSlice::new(part.as_bytes()));
            // Unlike `eprintln!`, this does not panic when standard error is closed.
            let _ = io::stderr().write_vectored(&line);
        }
    }
}
