//! Folded stacks: `main;parse;read 1200`, with the amount that the stack has of its own.

use std::io::{self, Write};

use fdr_analysis::tree::{Profile, Subject, Walker};
use fdr_indexer::Warning;

use super::traversal::{Path, SelfAmount, traverse};
use super::weight;
use crate::text::{Text, TextCache};

pub(super) fn write(
    profile: &Profile<'_>,
    max_depth: usize,
    out: &mut impl Write,
) -> io::Result<Vec<Warning>> {
    let mut lines = Lines {
        subject: profile.subject(),
        names: TextCache::new(),
        stack: Vec::new(),
        starts: Vec::new(),
        out,
    };
    Ok(Vec::from_iter(traverse(profile, max_depth, &mut lines)?))
}

struct Lines<W> {
    subject: Subject,
    names: TextCache<Option<u32>>,
    /// Each frame is followed by `;`.
    stack: Vec<u8>,
    starts: Vec<usize>,
    out: W,
}

impl<W: Write> Path<'_> for Lines<W> {
    fn begin_thread(&mut self, name: &str) {
        self.stack.clear();
        self.stack.text(folded_name(name)).text(";");
    }

    fn enter(&mut self, walker: &Walker<'_>) {
        let name = self.names.get(walker.function(), |text| {
            text.text(folded_name(&walker.display_name()));
        });
        self.starts.push(self.stack.len());
        self.stack.text(name).text(";");
    }

    fn leave(&mut self, _: &Walker<'_>, own: SelfAmount) -> io::Result<()> {
        let weight = weight(self.subject, own.count, own.value);
        if weight > 0 {
            self.stack.pop();
            self.stack.text(" ").number(weight).text("\n");
            self.out.write_all(&self.stack)?;
        }
        self.stack.truncate(self.starts.pop().unwrap_or_default());
        Ok(())
    }
}

/// A name as one frame of a folded stack. The format has no escapes, so some characters give way to similar ones.
fn folded_name(name: &str) -> String {
    const NO_BREAK_SPACE: &str = "\u{a0}";
    let mut name = printable(name).trim().replace(';', ":");
    // A last word that is a number would be read as a second count.
    let is_number = |word: &str| word.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    if let Some(space) = name.rfind(' ').filter(|&at| is_number(&name[at + 1..])) {
        name.replace_range(space..=space, NO_BREAK_SPACE);
    }
    match name.as_bytes() {
        [] => name.push('?'),
        // It would begin a comment.
        [b'#', b' ', ..] => name.replace_range(1..2, NO_BREAK_SPACE),
        [b'#'] => name.push('?'),
        _ => {}
    }
    name
}

/// Spells out what would end a line, or has no place in XML: `\n`, `\u{1}`.
pub(super) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for letter in text.chars() {
        let is_line_end = matches!(letter, '\u{2028}' | '\u{2029}');
        let is_noncharacter = matches!(letter, '\u{fdd0}'..='\u{fdef}' | '\u{fffe}' | '\u{ffff}');
        if letter.is_control() || is_line_end || is_noncharacter {
            printable.extend(letter.escape_default());
        } else {
            printable.push(letter);
        }
    }
    printable
}
