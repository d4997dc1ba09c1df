//! Opens logs, names their functions and keeps the chosen part.

mod archive;
mod contents;
mod cut;
mod lookup;
mod map_file;
mod open;
mod options;
mod stacks;
mod subject;

pub use archive::Files;
pub use contents::empty_note;
pub(crate) use contents::{has_only_side_records, other_commands};
pub use cut::Cut;
pub use lookup::find_function;
pub(crate) use lookup::find_target;
pub use open::{Input, Observer, is_dash};
pub use options::{OpenOptions, Reads};
pub(crate) use stacks::note_missing_binaries;
pub use subject::{SUBJECTS, Stacks};
pub(crate) use subject::{has_subject, subject_name};
