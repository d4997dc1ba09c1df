//! What `fdr-runtime` and `fdr-tracing` need of the recorder. It is no part of the API, and changes freely.

/// For `fdr-tracing`.
pub mod spans {
    pub use crate::backend::spans::{SpanSite, begin, count_dropped, end, enter, exit};
    pub use crate::types::Text;
    pub use crate::types::spans::{Beginning, Description, Lifetime, Poll};
}

#[cfg(all(feature = "record", target_os = "linux"))]
pub use runtime::*;

/// For `fdr-runtime`.
#[cfg(all(feature = "record", target_os = "linux"))]
mod runtime {
    pub use crate::state::recorder::{Recorder, active as active_recorder};
    pub use crate::sys::side_stack::run as on_side_stack;
    pub use crate::sys::{got, protection};
    pub use crate::thread::{SavedThread, attributes, hooks};
    pub use crate::trampolines::addresses as trampolines;
    pub use crate::unwind::{Registers, notice_jump_page, notice_modules};
    pub use crate::waits::notice_modules as wrap_new_modules;
    pub use crate::warning::warn;

    /// The ring of an `fdr record` that the process runs under.
    pub mod connection {
        pub use crate::control::attach::{connect, join, may_join};
        pub use crate::state::connection::{head, records_only_calls};
    }

    /// What the recorder knows of the process.
    pub mod process {
        pub use crate::sys::process::{children_may_move, identity, rely_on_interposers};
        pub use crate::thread::set_exiting;
    }

    /// How copies of the recorder in one process find and call each other.
    pub mod abi {
        pub use crate::abi::allocations::AllocationTable;
        pub use crate::abi::phases::PhaseTable;
        pub use crate::abi::sampling::{RawSampling, SamplerTable, Visit};
        pub use crate::abi::spans::SpanTable;
        pub use crate::abi::{Options, Table};
        pub use crate::discovery::{become_primary, first_table, next_table};
    }

    /// This copy's recorder, as the functions of a table.
    pub mod serve {
        pub use crate::serve::*;
    }

    /// The symbols of loaded modules.
    pub mod lookup {
        pub use crate::sys::lookup::{Dynamic, Module, Symbols, find, find_map};
    }

    /// The sampler of allocations, for the wrappers of `malloc` and the C API.
    pub mod allocations {
        pub use crate::allocation_sampler::{
            NOTHING, enter, is_any_on, leave, sample, switch_all, switch_class,
        };
    }

    /// The sampler of CPU time.
    pub mod cpu_sampler {
        pub use crate::cpu_sampler::interrupts::{
            SIGNAL as SIGNAL_NUMBER, emulation, flush, is_on,
        };
        pub use crate::cpu_sampler::register_new_thread;
    }
}
