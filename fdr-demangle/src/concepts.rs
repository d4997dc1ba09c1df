//! Parses mangled concepts and types, for the rewrites in `declarations` and `requires`.

use cpp_demangle::Symbol;

/// As many back-references as a concept's argument may need.
const PLACEHOLDERS: usize = 1024;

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

/// Splits `text` after the type that it starts with.
///
/// The type is parsed as the target of a pointer to member, whose class holds placeholders for its back-references.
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
