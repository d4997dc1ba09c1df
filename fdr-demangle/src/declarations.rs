//! Rewrites the declarations of template parameters that `cpp_demangle` cannot parse.
//!
//! A symbol may declare a parameter before its argument: `Tk` and a concept, `Tn` and the type of a value, `Tt` for a
//! template, or `Ty` for a lambda's type. None is printed, but later back-references count the names in them. So a
//! concept becomes a chain of `Tn`, with types that can be referred to in the same order.

use cpp_demangle::Symbol;

use crate::requires;

/// As many back-references as a concept's argument may need.
const PLACEHOLDERS: usize = 1024;
/// Each one costs a parse.
const MAX_ARGUMENTS: usize = 256;
const MAX_CLAUSES: usize = 8;
const FRIEND_OPERATORS: [&str; 9] = [
    "FeqE", "FneE", "FltE", "FgtE", "FleE", "FgeE", "FssE", "FplE", "FmiE",
];

/// Gives `parse` the symbol in forms that it may know, until it takes one.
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

/// The types that stand for the concept that `text` starts with, and what follows.
pub(crate) fn concept<'a>(text: &'a str, budget: &mut usize) -> Option<(Vec<String>, &'a str)> {
    let (is_nested, path) = text
        .strip_prefix('N')
        .map_or((false, text), |it| (true, it));
    let mut rest = after_back_reference(path).unwrap_or(path);
    // Where each identifier ends. A back-reference that is not `St` may be the whole name.
    let mut ends = Vec::new();
    let may_go_on = is_nested || rest.len() == path.len() || path.starts_with("St");
    while may_go_on
        && (is_nested || ends.is_empty())
        && let Some(after) = after_identifier(rest)
    {
        rest = after;
        ends.push(path.len() - rest.len());
    }
    let arguments = rest.strip_prefix('I');
    // Without arguments, only the concept's namespaces can be referred to.
    if arguments.is_none() {
        ends.pop()?;
    }
    let mut chain = Vec::new();
    match ends[..] {
        [] => {}
        [end] if !path.starts_with('S') || path.starts_with("St") => chain.push(path[..end].into()),
        [.., end] => chain.push(format!("N{}E", &path[..end])),
    }
    if let Some(arguments) = arguments {
        rest = add_arguments(arguments, &mut chain, budget)?;
    }
    Some((
        chain,
        if is_nested {
            rest.strip_prefix('E')?
        } else {
            rest
        },
    ))
}

/// Adds the types among template arguments, and returns what follows their `E`.
fn add_arguments<'a>(
    mut rest: &'a str,
    chain: &mut Vec<String>,
    budget: &mut usize,
) -> Option<&'a str> {
    let mut depth = 1;
    while depth > 0 {
        *budget = budget.checked_sub(1)?;
        if let Some(after) = rest.strip_prefix('E') {
            (rest, depth) = (after, depth - 1);
        } else if let Some(pack) = rest.strip_prefix('J') {
            (rest, depth) = (pack, depth + 1);
        } else {
            let literal = rest.strip_prefix('L');
            let (kind, after) = split_type(literal.unwrap_or(rest))?;
            chain.push(kind.into());
            rest = if literal.is_some() {
                after.split_once('E')?.1
            } else {
                after
            };
        }
    }
    Some(rest)
}

/// Has the parser find the end of a type, as the member of a class that supplies things to refer to.
pub(crate) fn split_type(text: &str) -> Option<(&str, &str)> {
    let probe = format!("MFv{}E{text}", "1a".repeat(PLACEHOLDERS));
    let (_, tail) = Symbol::with_tail(probe.as_bytes()).ok()?;
    text.split_at_checked(text.len().checked_sub(tail.len())?)
}

fn after_identifier(text: &str) -> Option<&str> {
    let (length, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    rest.get(length.parse().ok()?..)
}

fn after_back_reference(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('S')?;
    let after_index =
        rest.trim_start_matches(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
    rest.strip_prefix('t').or(after_index.strip_prefix('_'))
}
