//! Where an explanation's words go, so that the terminal and `fdr report` say the same.

use std::io::{self, Write};

use crate::output::Writer;
use crate::table::Table;
use crate::text::Printable;

/// Takes plain lines, paragraphs and tables.
pub trait Prose: Write {
    /// Text that may be broken into lines. It may hold any text from a log.
    fn paragraph(&mut self, text: &str, indent: &str) -> io::Result<()>;

    fn table<const N: usize>(&mut self, table: &Table<N>) -> io::Result<()>;
}

impl Prose for Writer<'_> {
    fn paragraph(&mut self, text: &str, indent: &str) -> io::Result<()> {
        let options = textwrap::Options::new(100)
            .initial_indent(indent)
            .subsequent_indent(indent)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = Printable(text.as_bytes()).to_string();
        writeln!(self, "{}", textwrap::fill(&text, options))
    }

    fn table<const N: usize>(&mut self, table: &Table<N>) -> io::Result<()> {
        table.write(self)
    }
}
