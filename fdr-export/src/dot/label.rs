//! Names and numbers inside DOT's quoted strings.

use std::fmt::{self, Write};

/// Graphviz reads at most 16 kB of a string per line, and a character takes up to five bytes.
const CHARACTERS_IN_LINE: usize = 3000;

/// A function's name, which Graphviz shows as it is.
pub(super) struct Name<'a> {
    pub text: &'a str,
    /// In bytes.
    pub longest: usize,
    /// Whether it stands in a node of the shape `record`, where more characters have a meaning.
    pub in_record: bool,
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.text[..self.text.floor_char_boundary(self.longest)];
        for (index, c) in shown.chars().enumerate() {
            if index > 0 && index % CHARACTERS_IN_LINE == 0 {
                f.write_str("\\\n")?;
            }
            match c {
                '&' => f.write_str("&amp;"),
                '<' => f.write_str("&lt;"),
                '>' => f.write_str("&gt;"),
                '"' | '\\' => write!(f, "\\{c}"),
                '{' | '|' | '}' if self.in_record => write!(f, "\\{c}"),
                // SVG has no way to hold these.
                _ if c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}') => c
                    .to_string()
                    .bytes()
                    .try_for_each(|byte| write!(f, "\\{}", byte.escape_ascii())),
                _ => f.write_char(c),
            }?;
        }
        f.write_str(if shown.len() < self.text.len() {
            "..."
        } else {
            ""
        })
    }
}

/// A number as C's `%e` prints it.
pub struct Scientific(pub f64);

impl fmt::Display for Scientific {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{:.6e}", self.0);
        let (digits, exponent) = text.split_once('e').ok_or(fmt::Error)?;
        write!(
            f,
            "{digits}e{:+03}",
            exponent.parse::<i32>().or(Err(fmt::Error))?
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        let name = |text, longest, in_record| {
            Name {
                text,
                longest,
                in_record,
            }
            .to_string()
        };
        assert_eq!(
            name("a<b>&\"\\N{|}\n", 40, false),
            r#"a&lt;b&gt;&amp;\"\\N{|}\\n"#
        );
        assert_eq!(name("{|}", 3, true), r"\{\|\}");
        assert_eq!(name("aéb", 2, false), "a...");
    }

    #[test]
    fn exponents_have_a_sign_and_two_digits() {
        let shown = [0.0, 1.85e-5, 12.0].map(|number| Scientific(number).to_string());
        assert_eq!(shown, ["0.000000e+00", "1.850000e-05", "1.200000e+01"]);
    }
}
