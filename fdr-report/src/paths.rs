//! How the commands show a call path: its marks, and its place in a tree.

use fdr_analysis::call_tree::Mark;

use crate::text;

/// Each mark's name in JSON, and its words for people.
pub(crate) const MARKS: [(Mark, &str, &str); 6] = [
    (Mark::Unwound, "unwound", "unwound"),
    (Mark::EntryLost, "entry_lost", "without an entry"),
    (Mark::Unfinished, "unfinished", "unfinished"),
    (Mark::Untrusted, "untrusted", "of untrusted duration"),
    (Mark::CutShort, "cut_short", "cut short"),
    (
        Mark::UncertainParent,
        "uncertain_parent",
        "whose callees may belong further out",
    ),
];

/// `3 unwound, 1 unfinished`.
pub fn marks_in_words(marked: impl Fn(Mark) -> u64) -> String {
    let counts = MARKS.iter().map(|&(mark, _, words)| (marked(mark), words));
    let present = counts.filter(|&(calls, _)| calls > 0);
    present
        .map(|(calls, words)| format!("{} {words}", text::count(calls)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// A name in a tree, at a depth that counts from 0. Deep rows give their level as a number.
pub fn indented(depth: usize, name: &str) -> String {
    const MAX_INDENT: usize = 32;
    let indent = "  ".repeat(depth.min(MAX_INDENT));
    if depth > MAX_INDENT {
        format!("{indent}{depth}: {name}")
    } else {
        indent + name
    }
}
