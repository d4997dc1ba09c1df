//! Internal: the shared memory into which `fdr` records.
//!
//! A [`Ring`] is a view of a [`mapping`], which [`storage`] makes from [`Settings`]. Programs append to it, the
//! supervisor steers them through it, and a [`snapshot`] turns it into a log. Nothing here knows of a global recorder.
//!
#![doc = include_str!("../README.md")]

mod error;
pub mod pattern;
pub mod settings;

pub use error::Error;
pub use settings::Settings;

cfg_if::cfg_if! {
    if #[cfg(all(feature = "record", target_os = "linux"))] {
        mod atomic;
        mod calibration;
        pub mod clock;
        mod counter;
        pub mod event_cost;
        pub mod mapping;
        pub mod os;
        mod ring;
        pub mod snapshot;
        pub mod storage;

        pub use calibration::{Calibration, NANOSECONDS_PER_SECOND};
        pub use os::{Identity, ThreadName};
        pub use ring::*;
    }
}
