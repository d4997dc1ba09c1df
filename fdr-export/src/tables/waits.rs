//! A row for each wait, with the wake-up that ended it.

use std::sync::Arc;

use fdr_analysis::frames::FrameTable;
use fdr_analysis::wakes::ended_waits;
use fdr_indexer::{Log, Wait, Wake};

use super::Type::{Bool, Int, Text, TextList};
use super::jobs::{chunks, one_job};
use super::{Field, Job, Jobs, Rows, Selection};

const WAITS_IN_JOB: usize = 1 << 15;

pub(super) const FIELDS: &[Field] = &[
    Field::required("pid", Int),
    Field::required("tid", Int),
    Field::required("start_ns", Int),
    Field::optional("end_ns", Int),
    Field::required("duration_ns", Int),
    Field::required("call", Text),
    Field::required("kind", Text),
    Field::optional("target", Text),
    Field::optional("object", Int),
    Field::required("unfinished", Bool),
    Field::required("timed_out", Bool),
    Field::optional("function", Text),
    Field::required("stack", TextList),
    Field::required("cut", Bool),
    Field::optional("waker_pid", Int),
    Field::optional("waker_tid", Int),
    Field::optional("waker_name", Text),
    Field::optional("wake_ns", Int),
    Field::optional("thread_name", Text),
    Field::required("file", Text),
];

pub(super) fn jobs<'a>(log: &'a Log, selection: &'a Selection) -> Jobs<'a> {
    let waits = log.waits().filter(|wait| selection.has_thread(wait.tid));
    let frames = waits.flat_map(|wait| wait.frames.iter().map(|frame| (0, frame)));
    let shared = match FrameTable::of(&log.clone().into(), frames, &selection.lookup) {
        Ok(frames) => Arc::new(frames),
        Err(error) => return one_job(|_| Err(error.into())),
    };
    let waits = ended_waits(log).filter(|(wait, _)| selection.has_thread(wait.tid));
    Box::new(chunks(waits, WAITS_IN_JOB).map(move |waits| -> Job<'a> {
        let frames = Arc::clone(&shared);
        Box::new(move |rows| {
            for (wait, wake) in &waits {
                let stack = frames.stack(0, wait.frames, selection.no_inline);
                add(log, wait, wake.as_ref(), (&stack, &frames), rows);
            }
            Ok(())
        })
    }))
}

fn add(
    log: &Log,
    wait: &Wait<'_>,
    wake: Option<&Wake<'_>>,
    (stack, frames): (&[u32], &FrameTable),
    rows: &mut Rows<'_>,
) {
    let (clock, name) = (log.clock(), |function| frames.functions().name(function));
    let target = String::from_utf8_lossy(wait.target);
    rows.int(wait.pid)
        .int(wait.tid)
        .int(clock.since_start(wait.start_tick))
        .optional((!wait.unfinished).then(|| clock.since_start(wait.end_tick)))
        .amount(clock.nanoseconds(wait.duration_ticks()))
        .text(&*String::from_utf8_lossy(wait.call))
        .text(wait.kind.name())
        .text(Some(&*target).filter(|target| !target.is_empty()))
        .optional((wait.object != 0).then_some(wait.object as i64))
        .flag(wait.unfinished)
        .flag(wait.timed_out)
        .name(stack.last().copied(), || name(stack[stack.len() - 1]))
        .names(stack, name)
        .flag(wait.cut)
        .optional(wake.map(|wake| wake.pid.into()))
        .optional(wake.map(|wake| wake.tid.into()))
        .text(wake.and_then(|wake| log.thread_name(wake.pid, wake.tid, wake.incarnation)))
        .optional(wake.map(|wake| clock.since_start(wake.tick)))
        .text(log.thread_name(wait.pid, wait.tid, wait.incarnation))
        .end(log);
}
