//! The spellings by which a pattern or a query may name a function.
//!
//! Both accept the symbol, the demangled name and its [short forms](short_forms), with or without an LTO suffix. A
//! pattern also takes in a function's clones. A query must single out one function, so it does not.

use std::cell::OnceCell;

use crate::demangle::demangle;
use crate::short::{is_word, short_forms};
use crate::suffixes::{without_any_suffix, without_lto_suffix};

/// All spellings of one symbol, for patterns. It is demangled when that is first needed.
pub struct Spellings<'a> {
    raw: &'a str,
    demangled: OnceCell<Vec<String>>,
}

/// A demangled name's short forms, and then the name itself.
fn forms(name: &str) -> Vec<String> {
    let mut forms = Vec::from(short_forms(name));
    forms.push(name.into());
    forms.dedup();
    forms
}

impl<'a> Spellings<'a> {
    /// Those of the symbol `raw`.
    pub fn of(raw: &'a str) -> Self {
        let demangled = OnceCell::new();
        Self { raw, demangled }
    }

    /// Whether a pattern `matches` one of them. `required` are its [`required_words`](crate::required_words).
    pub fn any_matches(&self, required: &[&str], matches: impl Fn(&str) -> bool) -> bool {
        let raw = self.raw;
        let plain = || [raw, without_lto_suffix(raw), without_any_suffix(raw)].into_iter();
        let demangled = || demangle(raw).map_or_else(Vec::new, |name| forms(&name));
        required.iter().all(|word| raw.contains(word))
            && (plain().any(&matches)
                || (self.demangled.get_or_init(demangled).iter()).any(|name| matches(name)))
    }
}

/// How well a function's name fits a query, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// The query is the symbol or the whole name.
    FullName,
    /// It is a short form, such as `app::parse`.
    WithAllScopes,
    /// It is the end of one, such as `parse`.
    WithoutOuterScopes,
}

impl Fit {
    /// How the symbol `raw`, whose demangled form is `name`, fits `query`.
    pub fn of(raw: &str, name: &str, query: &str) -> Option<Self> {
        if [name, without_lto_suffix(name), raw].contains(&query) {
            return Some(Self::FullName);
        }
        let first_word = query.split(|c| !is_word(c)).next().unwrap_or_default();
        // A thunk would make the name of its target ambiguous.
        if query.is_empty() || !name.contains(first_word) || name.contains("virtual thunk to ") {
            return None;
        }
        let fit = |form: &String| match form.strip_suffix(query)? {
            "" => Some(Self::WithAllScopes),
            scopes => scopes.ends_with("::").then_some(Self::WithoutOuterScopes),
        };
        forms(name).iter().filter_map(fit).min()
    }
}
