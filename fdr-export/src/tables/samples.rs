//! A row for each stack.

use std::sync::Arc;

use fdr_analysis::frames::FrameTable;
use fdr_indexer::{Log, Sample, SampleKind};

use super::Type::{Bool, Int, Text, TextList};
use super::jobs::{chunks, one_job};
use super::{Field, Job, Jobs, Rows, Selection};

const SAMPLES_IN_JOB: usize = 1 << 15;

pub(super) const FIELDS: &[Field] = &[
    Field::required("pid", Int),
    Field::required("tid", Int),
    Field::required("time_ns", Int),
    Field::required("kind", Text),
    Field::optional("function", Text),
    Field::required("stack", TextList),
    Field::required("cut", Bool),
    Field::required("weight", Int),
    Field::optional("cpu_ns", Int),
    Field::optional("bytes", Int),
    Field::optional("class", Text),
    Field::optional("thread_name", Text),
    Field::required("file", Text),
];

pub(super) fn jobs<'a>(log: &'a Log, selection: &'a Selection) -> Jobs<'a> {
    let frames = match FrameTable::of_samples(&log.clone().into(), &selection.lookup) {
        Ok(frames) => Arc::new(frames),
        Err(error) => return one_job(|_| Err(error.into())),
    };
    let has_class = |sample: &Sample<'_>| {
        let classes = &selection.classes;
        classes.is_empty() || classes.iter().any(|class| class.as_bytes() == sample.class)
    };
    let samples = log
        .samples()
        .filter(has_class)
        .filter(|sample| selection.has_thread(sample.tid));
    Box::new(
        chunks(samples, SAMPLES_IN_JOB).map(move |samples| -> Job<'a> {
            let frames = Arc::clone(&frames);
            Box::new(move |rows| {
                for sample in &samples {
                    let stack = frames.stack(0, sample.frames, selection.no_inline);
                    add(log, sample, &stack, &frames, rows);
                }
                Ok(())
            })
        }),
    )
}

/// `stack` has the outermost function first.
fn add(log: &Log, sample: &Sample<'_>, stack: &[u32], frames: &FrameTable, rows: &mut Rows<'_>) {
    let name = |function| frames.functions().name(function);
    let value_of = |kind| (sample.kind == kind).then_some(sample.value);
    let class = String::from_utf8_lossy(sample.class);
    rows.int(sample.pid)
        .int(sample.tid)
        .int(log.clock().since_start(sample.tick))
        .text(match sample.kind {
            SampleKind::Cpu => "cpu",
            SampleKind::Allocation => "allocation",
            SampleKind::MinorFault => "minor_fault",
            SampleKind::MajorFault => "major_fault",
            _ => "backtrace",
        })
        .name(stack.last().copied(), || name(stack[stack.len() - 1]))
        .names(stack, name)
        .flag(sample.cut)
        .amount(sample.weight)
        .amount(value_of(SampleKind::Cpu))
        .amount(value_of(SampleKind::Allocation))
        .text(Some(&*class).filter(|class| !class.is_empty()))
        .text(log.thread_name(sample.pid, sample.tid, sample.incarnation))
        .end(log);
}
