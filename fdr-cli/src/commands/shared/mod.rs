//! What several commands have in common. It uses none of them.

#[cfg(target_os = "linux")]
pub mod remote;
pub mod runs;
#[cfg(target_os = "linux")]
pub mod summary;
