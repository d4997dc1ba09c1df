//! What the `fdr` command and the C library need of the recorder. It is no part of the API, and changes freely.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub use crate::budget::Standing;
pub use crate::config::SnapshotSettings;
pub use crate::error::warn;
use crate::mapping::Mapping;
pub use crate::off_cpu::OffCpu;
pub use crate::os::{change_signal_mask, hold_signals, undisturbed};
pub use crate::recording::Recording;
use crate::ring::Ring;
pub use crate::ring::{Module, ModuleEntry};
pub use crate::samples::{Registers, is_in_signal_handler, notice_jump_page, notice_modules};
pub use crate::session::{Session, attach_from_environment};
pub use crate::settings::{Pattern, Rule, Settings, parse_duration};
use crate::snapshot;
pub use crate::snapshot::{Request, Stream, Streamed, Summary, spare_ring};
pub use crate::switches::{
    Absence, Follower, Order, Remote, Routine, Status, has_one_thread_besides_ours, spawn_plainly,
};
pub use crate::thread::{LentThread, hooks};
pub use crate::watcher::{Outcome, Saved, Watcher, set_aside_earlier};
pub use fdr_writer_macros::embed_shared_library;

/// How copies of the recorder in one process find each other.
pub mod link {
    pub use crate::link::{Options, Table, first_table, lead, next_table, serve};
    pub use crate::phases::front::PhaseTable;
    pub use crate::spans::front::SpanTable;
}

/// The symbols of loaded modules.
pub mod lookup {
    pub use crate::lookup::{Dynamic, Symbols, find, find_map};
}

/// The sampler of allocations, for the wrappers of `malloc` and the C API.
pub mod allocations {
    pub use crate::allocations::link::AllocationTable;
    pub use crate::allocations::observer::{
        NOTHING, enter, is_any_on, leave, sample, switch_all, switch_class,
    };
}

/// The text of the budget's file, for the fuzzer.
pub mod choice {
    pub use crate::budget::choice::{parse, to_text};
}

/// The sampler of CPU time.
pub mod sampler {
    pub use crate::sampler::interrupter::{in_forked_child, is_on, program, settle};
    pub use crate::sampler::{RawSampling, SamplerTable, Visit, register_new_thread};
}

/// Applies the settings to the function `id`, which goes by `names`. Returns `None` if they leave it
/// out, or nothing is recording, and else whether it has a rule. It neither locks nor allocates.
pub fn admit(id: u32, names: &[&str]) -> Option<bool> {
    crate::recorder::active()?.admit(id, names)
}

/// Another process's ring, live or dead, mapped for reading.
pub struct RingFile(Mapping);

impl RingFile {
    /// Opens a ring file, or a memfd through `/proc/PID/fd`. The file must not shrink while open.
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe must not wait for its other end.
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "it is not a regular file",
            ));
        }
        let opened = Self(Mapping::read_only(&file)?);
        opened.ring()?;
        Ok(opened)
    }

    fn ring(&self) -> io::Result<Ring<'_>> {
        Ring::open(self.0.words())
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// Writes a log of the ring to a file, which appears whole or not at all.
    pub fn snapshot(&self, request: &Request, path: &Path) -> io::Result<Summary> {
        snapshot::write_file(&self.ring()?, request, path)
    }

    /// Writes a log of the ring to `out`.
    pub fn snapshot_to(&self, request: &Request, mut out: impl Write) -> io::Result<Summary> {
        snapshot::write(&self.ring()?, request, &mut out)
    }
}
