//! Decodes one block into steps with absolute ticks. Every reader of a block's body starts here.
//!
//! A [`Step`] is one record, or a whole run of function records that stay packed in the file.

mod capacity;
mod decoder;
mod encode;
mod step;

pub(crate) use decoder::{Steps, prefetch_next_run, steps_of, take_block_start};
pub(crate) use encode::write_step;
pub(crate) use step::{Action, Step};
