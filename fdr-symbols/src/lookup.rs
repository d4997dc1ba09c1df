//! Finds the function that a person means by a name.

use fdr_demangle::{Fit, shorten};

use crate::symbols::Symbols;

/// How many candidates an error lists.
const MAX_CANDIDATES: usize = 5;

/// Why a name did not single out a function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LookupError {
    /// No function has a name.
    #[error(
        "cannot find `{query}`: no function names are known; give an id, or pass the binary or its map with -m"
    )]
    #[non_exhaustive]
    NoNames {
        /// What was asked for.
        query: String,
    },
    /// No function has this name.
    #[error("no function is named `{query}`; the nearest: {}", list(nearest, nearest.len()))]
    #[non_exhaustive]
    NotFound {
        /// What was asked for.
        query: String,
        /// The ids and names that are most like it, best first.
        nearest: Vec<(u32, String)>,
    },
    /// Several functions have this name.
    #[error("`{query}` fits {count} functions; give a full name or an id: {}", list(candidates, *count))]
    #[non_exhaustive]
    Ambiguous {
        /// What was asked for.
        query: String,
        /// The first few ids and names that fit.
        candidates: Vec<(u32, String)>,
        /// How many fit.
        count: usize,
    },
}

fn list(candidates: &[(u32, String)], count: usize) -> String {
    let mut items: Vec<_> = candidates
        .iter()
        .map(|(id, name)| format!("#{id} `{}`", name.replace(char::is_control, " ")))
        .collect();
    if count > candidates.len() {
        items.push(format!("and {} more", count - candidates.len()));
    }
    items.join(", ")
}

impl Symbols {
    /// The function that a person means by `query`.
    ///
    /// That is an id (`7` or `#7`, which needs no symbol), a full name, mangled or not, or a name without its
    /// outer scopes, parameters, template arguments or return type: `parse` finds `app::parse(int)`. A
    /// fuller match wins over a shorter one.
    pub fn find(&self, query: &str) -> Result<u32, LookupError> {
        find(self, query)
    }

    /// The few names that are most like `query`, best first.
    pub fn nearest(&self, query: &str) -> Vec<String> {
        nearest(self, query)
            .map(|id| self.name(id).into_owned())
            .collect()
    }
}

fn find(symbols: &Symbols, query: &str) -> Result<u32, LookupError> {
    let query = query.trim();
    if let Some(id) = parse_id(query) {
        return Ok(id);
    }
    let query = query.to_owned();
    if symbols.is_empty() {
        return Err(LookupError::NoNames { query });
    }
    let mut fits: Vec<_> = symbols
        .iter()
        .filter_map(|(id, symbol)| Some((Fit::of(symbol.raw_name(), symbol.name(), &query)?, id)))
        .collect();
    let best = fits.iter().map(|&(fit, _)| fit).min();
    fits.retain(|&(fit, _)| Some(fit) == best);
    let named = |id| (id, symbols.name(id).into_owned());
    match fits[..] {
        [(_, id)] => Ok(id),
        [] => Err(LookupError::NotFound {
            nearest: nearest(symbols, &query).map(named).collect(),
            query,
        }),
        _ => Err(LookupError::Ambiguous {
            query,
            candidates: fits
                .iter()
                .take(MAX_CANDIDATES)
                .map(|fit| named(fit.1))
                .collect(),
            count: fits.len(),
        }),
    }
}

/// `llvm-xray` prints the upper half of the ids as negative numbers.
fn parse_id(query: &str) -> Option<u32> {
    let number = query.strip_prefix('#').unwrap_or(query);
    let signed = || number.parse().ok().map(i32::cast_unsigned);
    number.parse().ok().or_else(signed)
}

/// The ids whose names are most like `query`, compared over as many scopes as it has.
fn nearest(symbols: &Symbols, query: &str) -> impl Iterator<Item = u32> + use<> {
    let wanted = shorten(query, false, false).to_lowercase();
    let scopes = wanted.matches("::").count();
    let mut scored: Vec<_> = symbols
        .iter()
        .map(|(id, symbol)| {
            let name = shorten(symbol.name(), false, false).to_lowercase();
            let start = name.rmatch_indices("::").nth(scopes);
            let tail = &name[start.map_or(0, |(at, _)| at + 2)..];
            let bonus = if name.contains(&wanted) { 0.5 } else { 0.0 };
            (strsim::jaro_winkler(&wanted, tail) + bonus, id)
        })
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(MAX_CANDIDATES).map(|(_, id)| id)
}
