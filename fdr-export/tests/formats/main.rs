//! Writes logs in each format, and reads the output back.

mod event_lists;
mod round_trips;
mod stacks;
mod support;
mod tables;
mod trace_event;
