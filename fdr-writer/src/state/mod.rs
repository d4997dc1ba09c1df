//! What all threads share of a recording: the recorder, its ring, and the ids and flags of functions.
//!
//! The event path reads it, and [`crate::control`] changes it.

pub mod class;
pub mod connection;
pub mod epoch_page;
pub mod flags;
pub mod recorder;
pub mod site;
