//! Why a module is not recorded, and the warning for each reason.

use std::io;

use fdr_writer::internal::warn;

use crate::loader::{Image, path_of};

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("its file cannot be read, so any sleds in it are not recorded: {0}")]
    Unreadable(io::Error),
    #[error("its file has been replaced since it was loaded, so any sleds in it are not recorded")]
    Replaced,
    #[error("its file has no section headers, so any sleds in it are not recorded")]
    NoSections,
    #[error(
        "its constructors are not recorded: they ran before the recorder heard of it, as they do with \
         -nostartfiles and under musl"
    )]
    ConstructorsMissed,
    #[error("it is not recorded: dlmopen has put it in another namespace than the recorder")]
    #[cfg_attr(fdr_archive, allow(dead_code, reason = "the interposers find it"))]
    OtherNamespace,
    #[error(
        "its sleds are not recorded: gold has dropped its xray_instr_map; link it without --gc-sections, or \
         with another linker"
    )]
    MapDropped,
    #[error("it is not recorded: its xray_instr_map is damaged, or of a later LLVM")]
    DamagedMap,
    #[error("it is not recorded: the ring has no ids or no room for names left")]
    RingFull,
    #[error("it is not recorded: sleds are patched only on x86-64 and AArch64")]
    OtherCpu,
    #[error("it is not recorded: no memory is free near it")]
    NoRoomNearby,
    #[error("it is not recorded: the system forbids changing its code: {0}")]
    Protected(io::Error),
    #[error(
        "{0} of its functions are not recorded: their sleds hold unknown code, such as a breakpoint"
    )]
    UnknownSleds(usize),
    #[error(
        "LLVM's own runtime has patched its sleds too; both record, and durations include the cost of both"
    )]
    SharedWithLlvm,
    #[error(
        "{0} of its event sleds stay off, because they would overwrite a return address; build it with -fno-omit-frame-pointer"
    )]
    UnsafeEvents(usize),
    #[error("its allocations are not sampled: the system forbids changing its imports: {0}")]
    ImportsProtected(io::Error),
    #[error("`malloc` is not sampled: imports are redirected only on x86-64 and AArch64")]
    ImportsOfOtherCpu,
    #[error(
        "`malloc` is not sampled in this process: this module may define it, but its file is unreadable, \
         replaced or without section headers"
    )]
    AllocatorUnknown,
    #[error(
        "`malloc` is not sampled: several modules define it, and the loader has not chosen the first"
    )]
    AllocatorAmbiguous,
    #[error(
        "some of its allocations are not sampled: it may use another allocator than the program's, as with \
         RTLD_DEEPBIND; if it does not, set LD_BIND_NOW=1"
    )]
    OtherAllocator,
    #[error(
        "its own allocations are not sampled: it calls an allocator that is built into it (`{0}`); link that \
         dynamically, or report them with fdr_alloc_report or, in Rust, the `Sampled` global allocator"
    )]
    BuiltInAllocator(&'static str),
}

impl Problem {
    /// The supervisor says it once, however many processes of the recording meet it.
    pub fn report(&self, image: &Image) {
        warn(format_args!("{}: {self}", path_of(image).display()));
    }
}
