//! Tells a YAML log from a map, and both from other files.

use std::io::read_to_string;

use crate::text::decode_text;

/// The keys of an entry in an instrumentation map. Only `id` is needed.
pub const MAP_KEYS: [&str; 7] = [
    "id",
    "address",
    "function",
    "kind",
    "always-instrument",
    "function-name",
    "version",
];

/// What a file is, as far as its first key tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum YamlKind {
    /// An XRay log.
    Log,
    /// An instrumentation map.
    Map,
    /// Only comments, markers and white space.
    Blank,
    /// JSON that is neither a log nor a map.
    Json,
    /// Any other text.
    OtherText,
    /// Binary data.
    NotText,
}

impl YamlKind {
    /// Looks at the start of a file. The parser cannot, since it reads a flow collection to its end first.
    pub fn detect(start: &[u8]) -> Self {
        let text = read_to_string(decode_text(start)).unwrap_or_default();
        let is_binary = |c: char| c < ' ' && !matches!(c, '\t'..='\r' | '\x1b');
        let mut brackets = String::new();
        let mut rest = &*text;
        loop {
            rest = rest.trim_start();
            if rest.starts_with(['#', '%', '!']) {
                rest = rest.trim_start_matches(|c| !matches!(c, '\n' | '\r') && !is_binary(c));
            } else if let Some(after) = rest.strip_prefix("---").or(rest.strip_prefix("...")) {
                rest = after;
            } else if rest.starts_with(['-', '[', '{']) {
                brackets.push_str(&rest[..1]);
                rest = &rest[1..];
            } else {
                break;
            }
        }
        let key = rest.split_once(':').map(|(key, _)| key.trim_end());
        let key = key.unwrap_or_default().trim_matches(['"', '\'']);
        match brackets.as_str() {
            "" if rest.is_empty() => Self::Blank,
            "" | "{" if matches!(key, "header" | "records") => Self::Log,
            "-" | "-{" | "[{" if MAP_KEYS.contains(&key) => Self::Map,
            _ if text.contains(is_binary) => Self::NotText,
            _ if brackets.starts_with(['{', '[']) && !rest.starts_with(char::is_alphabetic) => {
                Self::Json
            }
            _ => Self::OtherText,
        }
    }
}
