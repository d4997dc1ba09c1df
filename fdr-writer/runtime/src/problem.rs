//! Why a module is not recorded, and how the user hears of it.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use fdr_writer::internal::{Module, Recording, warn};

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("its file cannot be read, so any sleds in it are not recorded: {0}")]
    Unreadable(io::Error),
    #[error("its file has been replaced since it was loaded, so any sleds in it are not recorded")]
    Replaced,
    #[error("its file has no section headers, so any sleds in it are not recorded")]
    NoSections,
    #[error("it is not recorded: its xray_instr_map is damaged, or of a later LLVM")]
    DamagedMap,
    #[error("it is not recorded: the ring has no ids or no room for names left")]
    RingFull,
    #[error("it is not recorded: sleds are patched only on x86-64")]
    OtherCpu,
    #[error("it is not recorded: no memory is free near it")]
    NoRoomNearby,
    #[error("it is not recorded: the system forbids changing its code: {0}")]
    Protected(io::Error),
    #[error(
        "{0} of its functions are not recorded: their sleds hold unknown code, such as a breakpoint"
    )]
    StrangeSleds(usize),
    #[error(
        "LLVM's own runtime has patched its sleds too; both record, and durations include the cost of both"
    )]
    SharedWithLlvm,
}

impl Problem {
    /// Says it once, however many processes of the recording meet it.
    pub fn report(&self, recording: Recording, path: &Path) {
        let message = format!("{}: {self}", path.display());
        let mark = Module {
            path: path.as_os_str().as_bytes(),
            stamp: message.as_bytes(),
            ..Module::default()
        };
        if recording
            .register_module(&mark)
            .is_none_or(|entry| entry.is_new)
        {
            warn(format_args!("{message}"));
        }
    }
}
