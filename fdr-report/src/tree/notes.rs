//! What a tree of samples lacks, and why one is empty.

use std::collections::{BTreeMap, BTreeSet};

use fdr_analysis::frames::FrameTable;
use fdr_analysis::tree::{CUT, Options, Profile, Subject};
use fdr_indexer::{Log, LogSet};

use crate::input::{Cut, has_subject, note_missing_binaries, other_commands};
use crate::text::{count, counted};
use crate::{Diagnostics, Result};

/// The records in the queue of `of` that newer ones replaced, and those that could not be kept.
pub fn lost_stacks(of: Subject, logs: &LogSet) -> (u64, u64) {
    let losses = logs.logs().iter().map(Log::losses).map(|lost| match of {
        Subject::Waits => (lost.overwritten_waits, lost.dropped_waits),
        _ => (lost.overwritten_samples, lost.dropped_samples),
    });
    losses.fold((0, 0), |(overwritten, dropped), more| {
        (
            more.0.saturating_add(overwritten),
            more.1.saturating_add(dropped),
        )
    })
}

/// Notes what `profile` lacks, or why it is empty.
pub fn note_profile(of: Subject, profile: &Profile<'_>, part: &Cut, diagnostics: &mut Diagnostics) {
    let logs = profile.logs();
    let Some(frames) = profile.frames() else {
        return;
    };
    let name = logs.logs()[0].name();
    note_missing_binaries(frames.missing(), name, diagnostics);
    let mut note = |message: String| diagnostics.note(name, &message);

    let (total, cut, unsure) = (
        profile.total().count,
        profile.cut().count,
        profile.cut_before_root().count,
    );
    let noun = match of {
        Subject::Allocations => "allocation",
        Subject::Waits => "wait",
        Subject::Faults => "page fault",
        _ => "sample",
    };
    if total == 0 {
        note(why_empty(of, logs, part));
    } else if of == Subject::Samples
        && has_subject(logs, Subject::Backtraces)
        && has_subject(logs, Subject::Cpu)
    {
        note("the tree holds both samples of CPU time and backtraces; --of cpu and --of backtraces part them".into());
    }
    if cut > 0 {
        note(format!(
            "{} of {} lack their outer frames, for which {CUT} stands",
            count(cut),
            counted(total, noun)
        ));
    }
    if unsure > 0 {
        note(format!(
            "left out, but cut before --root could be seen: {}",
            counted(unsure, noun)
        ));
    }
    if let (overwritten @ 1.., _) = lost_stacks(of, logs) {
        let newer = if of == Subject::Waits {
            "waits"
        } else {
            "samples"
        };
        note(format!(
            "newer {newer} replaced {} in the ring, so the tree covers only the end of the run",
            counted(overwritten, "stack")
        ));
    }
}

/// For an output that holds samples of all kinds, and has no [`Profile`].
pub fn note_all_samples(
    logs: &LogSet,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    let log = &logs.logs()[0];
    // One frame of each module is enough to learn whose binary is missing.
    let (mut frames, mut classes) = (BTreeMap::new(), BTreeSet::new());
    let samples = log.samples().map(|sample| {
        classes.insert(sample.class);
        sample.frames
    });
    for stack in samples.chain(log.waits().map(|wait| wait.frames)) {
        for frame in stack.iter() {
            frames.entry(frame.module()).or_insert((0, frame));
        }
    }
    if !frames.is_empty() {
        let table = FrameTable::of(logs, frames.into_values(), &options.lookup)?;
        note_missing_binaries(table.missing(), log.name(), diagnostics);
    }
    for class in &options.classes {
        if !classes.contains(class.as_bytes()) {
            diagnostics.note(log.name(), &format!("no sample has the class {class:?}"));
        }
    }
    Ok(())
}

/// For a tree that was to show lines.
pub fn note_if_no_lines(profile: &Profile<'_>, diagnostics: &mut Diagnostics) {
    let Some(frames) = profile.frames().filter(|_| profile.total().count > 0) else {
        return;
    };
    let mut sources = frames.resolved().iter().flat_map(|found| &found.sources);
    if sources.all(|source| source.line.is_none()) {
        let message = "no address has a line; build with -g, or pass the debug file with -m";
        diagnostics.note(profile.logs().logs()[0].name(), message);
    }
}

fn why_empty(of: Subject, logs: &LogSet, part: &Cut) -> String {
    const LISTED: usize = 10;
    if of == Subject::Waits && has_subject(logs, of) {
        return "no wait passes --class and --root; waits have no class".into();
    }
    let samples = logs.logs().iter().flat_map(Log::samples);
    let classes: BTreeSet<&[u8]> = samples
        .filter(|sample| of.includes(sample.kind))
        .map(|sample| sample.class)
        .collect();
    if classes.is_empty() {
        let (what, source) = match of {
            Subject::Allocations => ("allocations", "`fdr record --alloc` takes them"),
            Subject::Backtraces => ("backtraces", "the program takes them with `backtrace()`"),
            Subject::Waits => ("waits", "`fdr record --waits` takes them"),
            Subject::Faults => (
                "page faults",
                "`fdr record --when` samples them where perf is allowed",
            ),
            _ => ("samples", "`fdr record --sample 1000` takes them"),
        };
        if part.narrows_samples() {
            return format!(
                "no {what} lie within --thread, --from, --to and --function; `fdr index` shows what each thread has"
            );
        }
        let others = other_commands(&logs.logs()[0]);
        return format!("there are no {what}; {source}{others}");
    }
    let listed = classes
        .iter()
        .take(LISTED)
        .map(|class| format!("{:?}", String::from_utf8_lossy(class)));
    let more = if classes.len() > LISTED {
        " and more"
    } else {
        ""
    };
    format!(
        "no sample passes --class and --root; the classes are {}{more}",
        listed.collect::<Vec<_>>().join(", ")
    )
}
