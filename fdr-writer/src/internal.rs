//! What `fdr-runtime` needs of the recorder. It is no part of the API, and changes freely.

pub use crate::error::warn;
pub use crate::recorder::{Recorder, active as active_recorder};
pub use crate::samples::{Registers, notice_jump_page, notice_modules};
pub use crate::thread::{LentThread, given, hooks};

/// The ring of an `fdr record` that the process runs under.
pub mod guest {
    pub use crate::guest::{enter, head, join, may_join, records_only_calls};
}

/// A stack for work that the program's may be too small for.
pub mod side_stack {
    pub use crate::side_stack::undisturbed;
}

/// What the recorder knows of the process.
pub mod process {
    pub use crate::process::{children_may_move, identity, rely_on_interposers};
    pub use crate::thread::set_exiting;
}

/// How copies of the recorder in one process find each other.
pub mod link {
    pub use crate::link::allocations::AllocationTable;
    pub use crate::link::phases::PhaseTable;
    pub use crate::link::sampler_table::{RawSampling, SamplerTable, Visit};
    pub use crate::link::spans::SpanTable;
    pub use crate::link::{Options, Table, first_table, lead, next_table, serve};
}

/// The symbols of loaded modules.
pub mod lookup {
    pub use crate::lookup::{Dynamic, Symbols, find, find_map};
}

/// The sampler of allocations, for the wrappers of `malloc` and the C API.
pub mod allocations {
    pub use crate::allocations::observer::{
        NOTHING, enter, is_any_on, leave, sample, switch_all, switch_class,
    };
}

/// The sampler of CPU time.
pub mod sampler {
    pub use crate::sampler::interrupter::{SIGNAL as SIGNAL_NUMBER, is_on, program, settle};
    pub use crate::sampler::register_new_thread;
}
