//! Internal: all that a recording needs besides appending to the ring.
//!
//! The supervisor is `fdr record`, with a [`Session`]; or `fdr ctl`, with a [`Remote`]; or a thread of an [`embedded`]
//! recorder. It gives functions their [`Names`] and flags, patches sleds from outside, holds the overhead budget and
//! saves snapshots. It trusts nothing in the ring, which the programs can write to.

#![cfg(target_os = "linux")]

mod admission;
mod background;
pub mod budget;
mod context;
mod controller;
mod cpu_sampler;
pub mod embedded;
mod enable_table;
mod load;
mod names;
mod namespaces;
mod observers;
mod off_cpu;
mod open_waits;
mod patcher;
pub mod perf;
mod perf_queue;
mod perf_set;
pub mod procfs;
mod programs;
mod reaper;
mod remote;
pub mod rendezvous;
mod resolver;
mod ring_file;
mod session;
mod supervisor;
mod survivors;
mod threads;
mod watcher;

pub use controller::Command;
pub use names::{Names, VDSO};
pub use observers::Observers;
pub use off_cpu::OffCpuSource;
pub use remote::{Remote, Status};
pub use ring_file::RingFile;
pub use session::Session;
pub use supervisor::{PROCESS_NAME, Supervisor, Suspended};
pub use survivors::Survivors;
pub use threads::Host;
pub use watcher::{Outcome, Saved, previous_runs};
