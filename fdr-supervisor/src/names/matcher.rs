//! Matches patterns against the names that a function goes by.

use fdr_demangle::{Spellings, required_words};
use fdr_ring::pattern::Pattern;
use fdr_ring::settings::List;
use fdr_ring::{Flags, FunctionFlags, Settings};

/// Patterns, each with a key and with the words that a matching symbol must contain.
pub struct Matcher<'a, Key>(Vec<(Key, &'a Pattern, Vec<&'a str>)>);

impl<'a, Key> Matcher<'a, Key> {
    pub fn of(patterns: impl Iterator<Item = (Key, &'a Pattern)>) -> Self {
        Self(
            patterns
                .map(|(key, pattern)| (key, pattern, required_words(pattern.as_str())))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches_any(&self, raw: &str) -> bool {
        let spellings = Spellings::of(raw);
        (self.0.iter())
            .any(|(_, pattern, required)| spellings.any_matches(required, |it| pattern.matches(it)))
    }

    pub fn remove_matching(&mut self, raw: &str) {
        let spellings = Spellings::of(raw);
        (self.0).retain(|(_, pattern, required)| {
            !spellings.any_matches(required, |it| pattern.matches(it))
        });
    }

    pub fn into_patterns(self) -> impl Iterator<Item = &'a Pattern> {
        self.0.into_iter().map(|(_, pattern, _)| pattern)
    }
}

impl<'a> Matcher<'a, List> {
    pub fn new(settings: &'a Settings) -> Self {
        Self::of(settings.patterns())
    }

    /// What the settings say of the function with this raw name.
    pub fn flags_of(&self, flags: Flags, raw: &str) -> FunctionFlags {
        let (spellings, mut choice) = (Spellings::of(raw), flags.choice());
        for (list, pattern, required) in &self.0 {
            choice.add(
                *list,
                spellings.any_matches(required, |it| pattern.matches(it)),
            );
        }
        choice.finish()
    }
}
