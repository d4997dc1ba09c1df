//! A row for each entry, exit and logged event.

use fdr_format::Arguments;
use fdr_indexer::{Event, EventKind, Log};

use super::Type::{Bytes, Int, IntList, Text};
use super::jobs::chunks;
use super::{Field, Job, Jobs, Rows, Selection};
use crate::events::kind_name;

const EVENT_BATCHES_IN_JOB: usize = 32;

pub(super) const FIELDS: &[Field] = &[
    Field::required("pid", Int),
    Field::required("tid", Int),
    Field::required("cpu", Int),
    Field::required("time_ns", Int),
    Field::required("kind", Text),
    Field::optional("function", Text),
    Field::optional("function_id", Int),
    Field::optional("argument", Int),
    Field::required("arguments", IntList),
    Field::optional("type", Int),
    Field::optional("data", Bytes),
    Field::required("file", Text),
];

pub(super) fn jobs<'a>(log: &'a Log, selection: &'a Selection) -> Jobs<'a> {
    let lists = chunks(log.event_batches(selection.order), EVENT_BATCHES_IN_JOB);
    Box::new(lists.map(move |batches| -> Job<'a> {
        Box::new(move |rows| {
            for batch in batches {
                batch.for_each(|event| add(log, selection, event, rows));
            }
            Ok(())
        })
    }))
}

fn add(log: &Log, selection: &Selection, event: &Event<'_>, rows: &mut Rows<'_>) {
    let (function, arguments, event_type, data, kind_key) = match event.kind {
        EventKind::Function {
            kind, arguments, ..
        } => (Some(event.function), arguments, None, None, 2 + kind as u32),
        EventKind::User {
            event_type,
            payload,
            ..
        } => (
            None,
            Arguments::default(),
            event_type,
            Some(payload),
            event_type.is_some().into(),
        ),
        _ => return,
    };
    let is_chosen = function.map_or(selection.functions.is_none(), |id| {
        selection.has_function(id)
    });
    if is_chosen && selection.has_thread(event.tid) {
        rows.int(event.pid)
            .int(event.tid)
            .int(event.cpu)
            .int(log.clock().since_start(event.tick))
            .name(kind_key, || kind_name(&event.kind).into())
            .name(function, || log.symbols().name(event.function))
            .optional(function.map(i64::from))
            .arguments(arguments)
            .optional(event_type.map(i64::from))
            .bytes(data)
            .end(log);
    }
}
