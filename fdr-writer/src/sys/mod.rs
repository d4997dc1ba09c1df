//! The CPU, the loader and the process. Nothing here knows of a recording.

pub mod arch;
pub mod descriptor;
pub mod got;
pub mod lookup;
pub mod nodelete;
pub mod process;
pub mod protection;
pub mod side_stack;
pub mod table;
