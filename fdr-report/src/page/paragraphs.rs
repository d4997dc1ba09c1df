//! Takes the words of `fdr explain` as paragraphs and tables for the page.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::explain::TextSink;
use crate::table::{Column, Table};
use crate::text::Printable;

#[derive(Default)]
pub struct Paragraphs {
    done: Vec<Value>,
    /// Plain lines since the last paragraph or table.
    lines: Vec<u8>,
    has_paragraph: bool,
}

impl Paragraphs {
    fn end_lines(&mut self) {
        let lines = std::mem::take(&mut self.lines);
        let lines = String::from_utf8_lossy(&lines);
        let texts = lines.split("\n\n").map(str::trim);
        self.done.extend(
            texts
                .filter(|text| !text.is_empty())
                .map(|text| json!({ "text": text })),
        );
    }

    pub fn finish(mut self) -> Vec<Value> {
        self.end_lines();
        self.done
    }
}

impl Write for Paragraphs {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.lines.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl TextSink for Paragraphs {
    fn paragraph(&mut self, text: &str, indent: &str) -> io::Result<()> {
        self.end_lines();
        let text = Printable(text.as_bytes()).to_string();
        // The first paragraph is the verdict on all slow calls, and an indented one that on a group.
        let is_verdict = !std::mem::replace(&mut self.has_paragraph, true) || !indent.is_empty();
        self.done
            .push(json!({ "text": text, "is_verdict": is_verdict }));
        Ok(())
    }

    fn table<const N: usize>(&mut self, table: &Table<N>) -> io::Result<()> {
        self.end_lines();
        let (columns, rows) = table.contents();
        let columns = columns.map(|column| match column {
            Column::Left(title) => json!({ "title": title }),
            Column::Right(title) => json!({ "title": title, "is_number": true }),
        });
        if !rows.is_empty() {
            let rows: Vec<_> = rows.iter().map(|row| &row[..]).collect();
            self.done
                .push(json!({ "columns": columns[..], "rows": rows }));
        }
        Ok(())
    }
}
