//! What a release has promised still holds: `testdata/api` and `testdata/formats`.

mod command_line;
mod files;
mod programs;

use std::collections::BTreeSet;
use std::fs;

use crate::support::checkout;

/// Holds the lines that were `found` against a stored list, which may only grow.
///
/// With `FDR_EXTEND` set, new lines are added to it. Nothing takes one away.
#[track_caller]
fn check_list(file: &str, found: &BTreeSet<String>) {
    let path = checkout(file);
    let text = fs::read_to_string(&path).unwrap();
    let stored: BTreeSet<_> = text.lines().map(str::to_owned).collect();
    let gone = Vec::from_iter(stored.difference(found));
    let new = Vec::from_iter(found.difference(&stored));
    assert!(
        gone.is_empty(),
        "{file} promises {gone:#?}, but there is {new:#?}"
    );
    if std::env::var_os("FDR_EXTEND").is_some() {
        fs::write(
            path,
            String::from_iter(found.iter().flat_map(|line| [line, "\n"])),
        )
        .unwrap();
    } else {
        assert!(
            new.is_empty(),
            "{file} lacks {new:#?}; to promise that, run this test with FDR_EXTEND=1"
        );
    }
}
