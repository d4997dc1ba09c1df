//! The flame graphs: of calls, samples and allocations.

use fdr_analysis::tree::{CUT, Direction, Options, Profile, Subject};
use serde_json::{Value, json};

use super::draft::Draft;
use crate::Result;
use crate::input::{has_subject, note_missing_binaries};
use crate::partial;
use crate::paths::marks_in_words;
use crate::text::{bytes, count, counted, duration};

const MAX_NODES: usize = 5000;
const MAX_LEVELS: usize = 200;
const MAX_HOTTEST: usize = 10;

/// A graph for each thing that the log has.
pub fn all(draft: &mut Draft<'_>) -> Result<Vec<Value>> {
    let mut options = Options::default();
    options.lookup = draft.lookup.clone();
    let (logs, log) = (draft.logs, draft.log);
    let mut flames = Vec::new();
    let mut has_noted_binaries = false;
    for (subject, of) in [
        (Subject::Calls, "calls"),
        (Subject::Cpu, "samples"),
        (Subject::Backtraces, "backtraces"),
        (Subject::Allocations, "allocations"),
        (Subject::Waits, "waits"),
    ] {
        if !has_subject(logs, subject) {
            continue;
        }
        let part = format!("flame graph of {of}");
        let Some(profile) = draft.attempt(&part, Profile::of(logs, subject, &options))? else {
            continue;
        };
        let missing = profile.frames().map_or(&[][..], |frames| frames.missing());
        if !missing.is_empty() && !std::mem::replace(&mut has_noted_binaries, true) {
            note_missing_binaries(missing, log.name(), draft.diagnostics);
        }
        flames.push(to_json(draft, &profile, subject, of));
    }
    Ok(flames)
}

fn to_json(draft: &mut Draft<'_>, profile: &Profile<'_>, subject: Subject, of: &str) -> Value {
    let pruned = profile.pruned(MAX_NODES, MAX_LEVELS);
    let mut left_out = Vec::new();
    if let Some(size) = pruned.largest_left_out {
        let size = match subject {
            Subject::Calls | Subject::Waits => duration(size),
            Subject::Allocations => bytes(size),
            _ => counted(size, "sample"),
        };
        left_out.push(format!(
            "has its {} largest frames, and none left out has more than {size}",
            count(MAX_NODES as u64)
        ));
    }
    if pruned.is_cut_in_depth {
        left_out.push(format!("ends at a depth of {MAX_LEVELS}"));
    }
    let left_out = (!left_out.is_empty()).then(|| {
        let what = left_out.join("; it ");
        format!("The flame graph of {of} {what}. `fdr tree` has more.")
    });
    draft.left_out.extend(left_out.clone());
    let off = draft.logs.switched_off();
    let nodes: Vec<_> = pruned
        .nodes
        .iter()
        .map(|node| {
            let is_partial = subject == Subject::Calls && off.contains(node.function);
            let name = draft
                .name(&(profile.functions().name(node.function) + partial::suffix(is_partial)));
            json!([name, node.level, node.size, node.children_size])
        })
        .collect();
    json!({
        "of": of,
        "size": pruned.size,
        "nodes": nodes,
        "hottest": hottest(draft, profile, subject),
        "left_out": left_out,
        "doubt": caveat(profile, subject),
    })
}

/// What in the graph is less sure than it looks.
fn caveat(profile: &Profile<'_>, subject: Subject) -> Option<String> {
    if subject == Subject::Calls {
        let marks = marks_in_words(|mark| profile.marked(mark));
        let incomplete = (!marks.is_empty()).then(|| {
            format!(
                "Some calls are not whole in the log ({marks}). They count here with the time that was recorded, \
                 so a frame may have more than the table of functions says. `fdr tree` shows where."
            )
        });
        let off = profile.includes_off().then(|| {
            "Functions were switched off: [partial] frames lack calls, whose time and callees count as their callers'.".to_owned()
        });
        return incomplete
            .into_iter()
            .chain(off)
            .reduce(|a, b| format!("{a} {b}"));
    }
    let cut = profile.cut().count;
    (cut > 0).then(|| {
        let all = counted(profile.total().count, "stack");
        format!(
            "{CUT} stands for the outer frames that {} of {all} lack.",
            count(cut)
        )
    })
}

/// The functions that are innermost in the most stacks. Calls have the table of functions for that.
fn hottest(draft: &mut Draft<'_>, profile: &Profile<'_>, subject: Subject) -> Vec<Value> {
    if subject == Subject::Calls {
        return Vec::new();
    }
    let size = |amount| subject.size(amount);
    let mut walker = profile.walk(Direction::BottomUp);
    let (mut rows, mut has_node) = (Vec::new(), walker.down());
    while has_node && rows.len() < MAX_HOTTEST {
        let (own, all) = (size(walker.exclusive()), size(walker.inclusive()));
        rows.push(json!([draft.name(&walker.name()), own, all]));
        has_node = walker.next_sibling();
    }
    rows
}
