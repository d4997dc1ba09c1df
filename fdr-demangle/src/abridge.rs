//! Shortens a symbol that is too long for a log.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};

use crate::brackets::group_len;
use crate::demangle::demangle;

/// How much stays at each end of a long list of template arguments or parameters.
const KEPT_BYTES: usize = 160;

/// `raw` if it has at most `limit` bytes. Otherwise its name, with a hash of it in place of the middle of long lists.
pub fn abridge(raw: &str, limit: usize) -> Cow<'_, str> {
    if raw.len() <= limit {
        return raw.into();
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(raw.as_bytes());
    let gap = format!("...{:016x}...", hasher.finish());
    let name = demangle(raw);
    let (mut short, mut rest) = (String::new(), name.as_deref().unwrap_or(raw));
    while let Some(at) = rest.find(['<', '(']) {
        let (group, after) = rest[at..].split_at(group_len(&rest[at..]));
        short.push_str(&rest[..at]);
        match ends(group) {
            Some((head, tail)) => short.extend([head, &gap, tail]),
            None => short.push_str(group),
        }
        rest = after;
    }
    short.push_str(rest);
    if short.len() > limit {
        short.truncate(short.floor_char_boundary(limit.saturating_sub(gap.len())));
        short.push_str(&gap);
    }
    short.into()
}

/// The start and the end of a long group, between which all brackets match.
fn ends(group: &str) -> Option<(&str, &str)> {
    let middle = KEPT_BYTES
        ..group
            .len()
            .checked_sub(KEPT_BYTES)
            .filter(|&end| end > 2 * KEPT_BYTES)?;
    let depth_before = |depth: &mut i64, (at, c): (usize, char)| {
        let before = *depth;
        *depth += i64::from("<(".contains(c)) - i64::from(">)".contains(c));
        Some((at, before))
    };
    let depths = || group.char_indices().scan(0, depth_before);
    let least = (depths().filter(|it| middle.contains(&it.0)).map(|it| it.1)).min()?;
    let places = || depths().filter(|it| it.1 == least).map(|it| it.0);
    let start = places().take_while(|&at| at <= middle.start).last()?;
    let end = places().find(|&at| at >= middle.end)?;
    Some((&group[..start], &group[end..]))
}
