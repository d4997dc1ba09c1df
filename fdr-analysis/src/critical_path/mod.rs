//! Follows a slow call's waits to the threads that ended them, and on to the root cause.

mod chain;

pub use chain::{
    Activity, Basis, Blocking, CriticalPath, Function, Hop, Link, RootCause, Segment, Site, Track,
};
