//! Patterns and rules, which choose functions by name.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use fdr_units::{format_duration, parse_duration};

/// No name in a ring is longer.
pub const MAX_PATTERN_BYTES: usize = 4096;

/// Matches function names. `*` stands for any text and `?` for any character, and outer scopes may
/// be left out: `parse*` matches `app::parse_line`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

/// Whether the text of a [`Pattern`] matches `name`. It allocates nothing, so the event path may ask.
pub fn matches(pattern: &str, name: &str) -> bool {
    let inner = name.match_indices("::").map(|(at, _)| &name[at + 2..]);
    (std::iter::once(name).chain(inner)).any(|name| matches_whole(pattern, name))
}

fn matches_whole(pattern: &str, name: &str) -> bool {
    let (mut wanted, mut found) = (pattern.chars(), name.chars());
    // What follows the last star, and what follows the text that it has taken so far.
    let mut star = None;
    loop {
        match wanted.next() {
            Some('*') => star = Some((wanted.clone(), found.clone())),
            next => match (next, found.next()) {
                (None, None) => return true,
                (Some(next), Some(letter)) if next == letter || next == '?' => {}
                _ => {
                    let Some((rest, taken)) = &mut star else {
                        return false;
                    };
                    if taken.next().is_none() {
                        return false;
                    }
                    (wanted, found) = (rest.clone(), taken.clone());
                }
            },
        }
    }
}

impl Pattern {
    /// Takes any text, for a builder that reports mistakes later. [`Settings::check`](crate::Settings::check) finds them.
    pub fn unchecked(text: &str) -> Self {
        Self(text.trim().into())
    }

    pub(crate) fn is_valid(&self) -> bool {
        (1..=MAX_PATTERN_BYTES).contains(&self.0.len()) && !self.0.contains(char::is_control)
    }

    /// Whether it matches a demangled name.
    pub fn matches(&self, name: &str) -> bool {
        matches(&self.0, name)
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Some(Self::unchecked(text))
            .filter(Self::is_valid)
            .ok_or("give a function's name of up to 4096 bytes, in which * stands for any text")
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Asks for a snapshot whenever a call of some function takes longer than a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The functions that it is for.
    pub pattern: Pattern,
    /// A call that takes longer breaks it.
    pub limit: Duration,
}

impl FromStr for Rule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "give a function, > and a duration, as in 'handle_request>300us'; quote it for the shell";
        let (pattern, limit) = text.rsplit_once('>').ok_or(FORM)?;
        Ok(Self {
            pattern: pattern.parse().or(Err(FORM))?,
            limit: parse_duration(limit).or(Err(FORM))?,
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = format_duration(self.limit);
        write!(f, "{}>{limit}", self.pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_and_question_marks_match_as_their_definition_says() {
        fn by_definition(pattern: &[char], name: &[char]) -> bool {
            match (pattern, name) {
                ([], _) => name.is_empty(),
                (['*', rest @ ..], _) => {
                    (0..=name.len()).any(|at| by_definition(rest, &name[at..]))
                }
                ([first, rest @ ..], [letter, others @ ..]) => {
                    [*letter, '?'].contains(first) && by_definition(rest, others)
                }
                _ => false,
            }
        }
        let mut random = fastrand::Rng::with_seed(12);
        let mut matched = 0;
        for _ in 0..20_000 {
            let mut text = |letters: &[char]| -> Vec<char> {
                let length = random.usize(..7);
                let letter = |_| letters[random.usize(..letters.len())];
                (0..length).map(letter).collect()
            };
            let (pattern, name) = (text(&['a', 'é', '*', '?']), text(&['a', 'é', '*']));
            let found = matches(&String::from_iter(&pattern), &String::from_iter(&name));
            assert_eq!(
                found,
                by_definition(&pattern, &name),
                "{pattern:?} {name:?}"
            );
            matched += usize::from(found);
        }
        assert!(matched > 2000, "{matched}");
    }

    #[test]
    fn a_rule_needs_a_function_and_a_time_within_the_limits() {
        for wrong in ["handle", "handle>", ">1ms", "handle>300", "handle<1ms"] {
            assert!(wrong.parse::<Rule>().is_err(), "{wrong}");
        }
        assert!(
            "handle>18446744073709551615s 1000ms"
                .parse::<Rule>()
                .is_err()
        );
    }
}
