//! What to say of a log that lacks what a command reads.

use fdr_analysis::tree::Subject;
use fdr_format::Extension;
use fdr_indexer::{Log, LogSet};

/// Whether any thread has a call.
pub fn has_calls(log: &Log) -> bool {
    log.threads()
        .iter()
        .any(|thread| thread.calls().next().is_some())
}

/// Whether there are samples, waits or phases, and no calls.
pub fn has_only_side_records(logs: &LogSet) -> bool {
    let logs = logs.logs();
    !logs.iter().any(has_calls) && logs.iter().any(has_more_than_calls)
}

fn has_more_than_calls(log: &Log) -> bool {
    log.side_records()
        .any(|record| !matches!(record, Extension::Stretch(_) | Extension::Wake(_)))
}

/// The end of a note: the commands that show the log's samples, waits and phases. Empty if it has none.
pub fn other_commands(log: &Log) -> String {
    let has_samples = |of: Subject| log.samples().any(|sample| of.includes(sample.kind));
    let commands = [
        (
            has_samples(Subject::Samples),
            "; `fdr tree --of samples` shows its samples",
        ),
        (
            has_samples(Subject::Allocations),
            "; `fdr tree --of allocs` shows its allocations",
        ),
        (
            has_samples(Subject::Faults),
            "; `fdr tree --of faults` shows its page faults",
        ),
        (
            log.waits().next().is_some(),
            "; `fdr tree --of waits` shows its waits",
        ),
        (
            log.phases().next().is_some(),
            "; `fdr phases` shows its phases",
        ),
    ];
    let apt = commands.into_iter().filter(|&(is_there, _)| is_there);
    apt.map(|(_, words)| words).collect()
}

/// The note for a whole log that holds no calls, with what it holds instead or the likely reason.
pub fn no_calls_note(log: &Log) -> Option<String> {
    if has_calls(log) {
        return None;
    }
    let others = other_commands(log);
    Some(if !others.is_empty() {
        format!("the log holds no traced calls{others}")
    } else if log.snapshot().is_some() {
        "the log holds no calls".into()
    } else {
        "the log holds no calls; LLVM's runtime drops those under its threshold of 5 us, unless \
         XRAY_FDR_OPTIONS or XRAY_BASIC_OPTIONS has func_duration_threshold_us=0"
            .into()
    })
}

/// The note for a log that holds no calls, samples, waits or phases.
pub fn empty_note(log: &Log) -> Option<String> {
    (!has_more_than_calls(log)).then(|| no_calls_note(log))?
}
