//! Sorts blocks into threads, and holds what a log keeps of each thread's records.

mod order;
mod partition;
mod side_records;
mod thread;

pub(crate) use order::into_threads;
pub use partition::Partition;
pub(crate) use partition::{
    CALLS, CallKey, OPEN_PHASES, OPEN_WAITS, PHASES, SAMPLES, SharedCall, Track, WAITS,
    track_and_tick,
};
pub(crate) use side_records::SideRecords;
pub use thread::Thread;
pub(crate) use thread::Unpartitioned;
