//! Rewrites the declarations of template parameters that `cpp_demangle` cannot parse.
//!
//! A symbol may declare a parameter before its argument: `Tk` and a concept, `Tn` and the type of a value, `Tt` for a
//! template, or `Ty` for a lambda's type. None is printed, but later back-references count the names in them. So a
//! concept becomes a chain of `Tn`, with types that can be referred to in the same order.

use crate::concepts::concept;
use crate::requires;

/// Bounds the work, since each template argument costs a parse.
const MAX_ARGUMENTS: usize = 256;
const MAX_CLAUSES: usize = 8;
const FRIEND_OPERATORS: [&str; 9] = [
    "FeqE", "FneE", "FltE", "FgtE", "FleE", "FgeE", "FssE", "FplE", "FmiE",
];

/// Tries `parse` on rewritten forms of `symbol`, and returns the first success.
pub(crate) fn retry<T>(symbol: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    // `F` marks a constrained friend, which the parser knows only before an identifier.
    let symbol =
        (FRIEND_OPERATORS.iter()).fold(rewrite(symbol), |symbol, it| symbol.replace(it, &it[1..]));
    let without_clause = |symbol: &str| {
        // A requires-clause at the end can go, whatever it holds. Before any other `Q` the symbol is not whole.
        let clauses = symbol.rmatch_indices('Q').take(MAX_CLAUSES);
        let mut ends = [symbol.len()].into_iter().chain(clauses.map(|it| it.0));
        ends.find_map(|end| parse(&symbol[..end]))
    };
    without_clause(&symbol).or_else(|| without_clause(&requires::rewrite(symbol)))
}

fn rewrite(symbol: &str) -> String {
    let (mut rewritten, mut rest, mut budget) = (String::new(), symbol, MAX_ARGUMENTS);
    while let Some(at) = rest.find('T') {
        rewritten.push_str(&rest[..at]);
        rest = &rest[at..];
        let lambdas = || Some(after_type_parameters(rest)).filter(|it| it.len() < rest.len());
        let template = || after_type_parameters(rest.strip_prefix("Tt")?).strip_prefix('E');
        if let Some((types, after)) =
            (rest.strip_prefix("Tk")).and_then(|it| concept(it, &mut budget))
        {
            rewritten.push_str("Tni");
            rewritten.extend(types.iter().flat_map(|it| ["Tn", it]));
            rest = after;
        } else if let Some(after) = after_inner_parameter(rest) {
            // Requires-clauses have these, and are not printed.
            rewritten.push_str("T_");
            rest = after;
        } else if let Some(after) = template() {
            rewritten.push_str("Tni");
            rest = after;
        } else if let Some(after) = rewritten.ends_with("Ul").then(lambdas).flatten() {
            rest = after;
        } else {
            rewritten.push('T');
            rest = &rest[1..];
        }
    }
    rewritten + rest
}

/// `TL0_1_` is a parameter of a template inside another.
fn after_inner_parameter(text: &str) -> Option<&str> {
    let level = text.strip_prefix("TL")?;
    let index = level
        .strip_prefix(|c: char| c.is_ascii_digit())?
        .strip_prefix('_')?;
    index
        .trim_start_matches(|c: char| c.is_ascii_digit())
        .strip_prefix('_')
}

fn after_type_parameters(mut text: &str) -> &str {
    while let Some(rest) = ["Ty", "TpTy"].iter().find_map(|it| text.strip_prefix(it)) {
        text = rest;
    }
    text
}
