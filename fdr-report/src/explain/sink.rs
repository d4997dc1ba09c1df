//! Where an explanation's words go, so that the terminal and `fdr report` say the same.

use std::io::{self, Write};

use crate::table::Table;

/// Takes plain lines, paragraphs and tables.
pub trait TextSink: Write {
    /// Text that may be broken into lines. It may hold any text from a log.
    fn paragraph(&mut self, text: &str, indent: &str) -> io::Result<()>;

    /// Rows under their titles.
    fn table<const N: usize>(&mut self, table: &Table<N>) -> io::Result<()>;
}
