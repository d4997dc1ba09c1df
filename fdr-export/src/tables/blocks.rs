//! A row for each block of the file.

use fdr_indexer::Log;

use super::Type::{Int, Text};
use super::jobs::one_job;
use super::{Field, Jobs, Selection};

pub(super) const FIELDS: &[Field] = &[
    Field::required("pid", Int),
    Field::required("tid", Int),
    Field::required("offset", Int),
    Field::required("bytes", Int),
    Field::required("records", Int),
    Field::required("function_records", Int),
    Field::required("user_events", Int),
    Field::required("samples", Int),
    Field::required("overwritten_events", Int),
    Field::required("dropped_events", Int),
    Field::optional("start_ns", Int),
    Field::optional("end_ns", Int),
    Field::required("file", Text),
];

pub(super) fn jobs<'a>(log: &'a Log, selection: &'a Selection) -> Jobs<'a> {
    let threads = log.index().threads;
    one_job(|rows| {
        let blocks = threads.into_iter().flat_map(|thread| thread.blocks);
        for block in blocks.filter(|block| selection.has_thread(block.tid)) {
            let own_span = block.first_tick.map(|first| (first, block.last_tick));
            let span = block.side_span.or(own_span);
            rows.int(block.pid)
                .int(block.tid)
                .amount(block.offset)
                .amount(block.bytes)
                .amount(block.records)
                .amount(block.function_records)
                .amount(block.user_events)
                .amount(block.samples)
                .amount(block.overwritten_events)
                .amount(block.dropped_events)
                .optional(span.map(|(first, _)| log.clock().since_start(first)))
                .optional(span.map(|(_, last)| log.clock().since_start(last)))
                .end(log);
        }
        Ok(())
    })
}
