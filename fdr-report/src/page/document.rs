//! Joins the page's files and its data into one file of bounded size.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};

use serde_json::Value;

use crate::text::{Printable, count};

const HTML: &str = include_str!("assets/page.html");
const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = concat!(
    include_str!("assets/basics.js"),
    include_str!("assets/chart.js"),
    include_str!("assets/finding.js"),
    include_str!("assets/functions.js"),
    include_str!("assets/flame.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/phases.js"),
    include_str!("assets/losses.js"),
    include_str!("assets/main.js"),
);

const MAX_DATA_BYTES: usize = 9_500_000;
const MAX_NAME_BYTES: usize = 1024;
/// The sections hold so few items that they fit with names this short, even if every byte is escaped.
const MIN_NAME_BYTES: usize = 8;
/// A sentence may hold several names.
const NAMES_IN_A_TEXT: usize = 4;

/// A name that takes bounded memory. Two that differ only in what is cut out stay two.
#[derive(PartialEq, Eq, Hash)]
pub struct Name {
    text: String,
    hash_of_whole: Option<u64>,
}

impl Name {
    pub fn new(name: &str) -> Self {
        let whole = Printable(name.as_bytes()).to_string();
        let text = shorten(&whole, MAX_NAME_BYTES).into_owned();
        let hash_of_whole = (text != whole).then(|| {
            let mut hasher = DefaultHasher::new();
            whole.hash(&mut hasher);
            hasher.finish()
        });
        Self {
            text,
            hash_of_whole,
        }
    }
}

/// `text` in at most `most` bytes. Its middle goes, since C++ and Rust names differ at either end.
fn shorten(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let half = (most - '…'.len_utf8()) / 2;
    let head = &text[..text.floor_char_boundary(half)];
    let tail = &text[text.ceil_char_boundary(text.len() - half)..];
    format!("{head}…{tail}").into()
}

/// Shortens every string in `value`, and says whether any was too long.
fn shorten_all(value: &mut Value, most: usize) -> bool {
    let visit = |any: bool, value: &mut Value| shorten_all(value, most) | any;
    match value {
        Value::String(text) if text.len() > most => {
            *text = shorten(text, most).into_owned();
            true
        }
        Value::Array(values) => values.iter_mut().fold(false, visit),
        Value::Object(fields) => fields.values_mut().fold(false, visit),
        _ => false,
    }
}

/// The data as JSON that cannot end its `<script>` element, with names as long as there is room for.
fn fit(mut data: Value, names: Vec<Name>, left_out: Vec<String>) -> String {
    let mut is_shortened = names.iter().any(|name| name.hash_of_whole.is_some());
    data["names"] = names.into_iter().map(|name| name.text).collect();
    data["left_out"] = left_out.into();
    let mut longest = MAX_NAME_BYTES;
    loop {
        is_shortened |= shorten_all(&mut data["names"], longest);
        is_shortened |= shorten_all(&mut data, longest * NAMES_IN_A_TEXT);
        if is_shortened {
            data["shortened"] = format!(
                "Names of more than {} bytes, and sentences of more than {}, have … for their middle.",
                count(longest as u64),
                count((longest * NAMES_IN_A_TEXT) as u64),
            )
            .into();
        }
        let json = data.to_string();
        let size = json.len() + json.matches('<').count() * 5;
        if size <= MAX_DATA_BYTES || longest == MIN_NAME_BYTES {
            return json.replace('<', "\\u003c");
        }
        longest /= 2;
    }
}

/// All that the page shows.
pub struct Page {
    pub(super) data: Value,
    pub(super) names: Vec<Name>,
    pub(super) left_out: Vec<String>,
}

impl Page {
    /// Writes the HTML, with its style, scripts and data inside.
    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        // The data goes in last, so that nothing in it is taken for a place to fill.
        let page = HTML
            .replacen("/* style */", STYLE, 1)
            .replacen("/* script */", SCRIPT, 1)
            .replacen("/* data */", &fit(self.data, self.names, self.left_out), 1);
        out.write_all(page.as_bytes())
    }
}
