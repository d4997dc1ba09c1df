//! Rewrites requires-expressions, which `cpp_demangle` cannot parse.
//!
//! Each becomes a call of `requires`, whose arguments hold the same types and expressions in the same order. So later
//! back-references keep their meaning.

use crate::concepts::{concept, split_type};

/// Bounds the work, since each probe costs a parse.
const MAX_PROBES: usize = 1024;

pub(crate) fn rewrite(mut symbol: String) -> String {
    let mut budget = MAX_PROBES;
    let starts: Vec<_> = symbol.rmatch_indices('r').map(|it| it.0).collect();
    // From the right, so that an inner one is gone before the outer is parsed.
    for at in starts {
        if let Some((arguments, after)) = arguments(&symbol[at..], &mut budget) {
            symbol = format!("{}cl8requires{arguments}E{after}", &symbol[..at]);
        }
    }
    symbol
}

/// For `rq <requirement>+ E` or `rQ <parameter's type>+ _ <requirement>+ E`, and what follows it.
fn arguments<'a>(text: &'a str, budget: &mut usize) -> Option<(String, &'a str)> {
    let mut arguments = String::new();
    let mut rest = match text.strip_prefix("rQ") {
        Some(mut rest) => {
            while !rest.starts_with('_') {
                rest = add_type(rest, &mut arguments, budget)?;
            }
            &rest[1..]
        }
        None => text.strip_prefix("rq").filter(|it| !it.starts_with('E'))?,
    };
    loop {
        let (kind, after) = rest.split_at_checked(1)?;
        rest = match kind {
            "E" => return Some((arguments, after)),
            "T" => add_type(after, &mut arguments, budget)?,
            "Q" => add_expression(after, &mut arguments, budget)?,
            "X" => {
                let after = add_expression(after, &mut arguments, budget)?;
                let after_noexcept = after.strip_prefix('N').unwrap_or(after);
                match after_noexcept.strip_prefix('R') {
                    Some(constraint) => {
                        let (types, after) = concept(constraint, budget)?;
                        arguments.extend(types.iter().flat_map(|it| ["st", it]));
                        after
                    }
                    None => after_noexcept,
                }
            }
            _ => return None,
        };
    }
}

fn add_type<'a>(text: &'a str, arguments: &mut String, budget: &mut usize) -> Option<&'a str> {
    *budget = budget.checked_sub(1)?;
    let (kind, after) = split_type(text)?;
    arguments.extend(["st", kind]);
    Some(after)
}

/// Adds the expression that `text` starts with: the shortest prefix that parses and is followed by a requirement's letter.
fn add_expression<'a>(
    text: &'a str,
    arguments: &mut String,
    budget: &mut usize,
) -> Option<&'a str> {
    for (end, _) in text.match_indices(['E', 'N', 'Q', 'R', 'T', 'X']) {
        *budget = budget.checked_sub(1)?;
        let (expression, after) = text.split_at(end);
        if split_type(&format!("DT{expression}E")).is_some_and(|(_, tail)| tail.is_empty()) {
            arguments.push_str(expression);
            return Some(after);
        }
    }
    None
}
