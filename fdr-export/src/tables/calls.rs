//! A row for each call.

use std::sync::Arc;

use fdr_indexer::{Call, CallStatus, CallVisitor, Entry, Log, SwitchedOff, Thread};

use super::Type::{Bool, Int, IntList, Text};
use super::{Field, Job, Jobs, Rows, Selection};

/// A call takes 16 bytes, so a job gives a little less than a batch.
const JOB_BYTES: usize = 7 << 18;

pub(super) const FIELDS: &[Field] = &[
    Field::required("pid", Int),
    Field::required("tid", Int),
    Field::required("function", Text),
    Field::optional("start_ns", Int),
    Field::optional("duration_ns", Int),
    Field::required("self_ns", Int),
    Field::required("depth", Int),
    Field::required("id", Int),
    Field::optional("parent_id", Int),
    Field::optional("argument", Int),
    Field::required("arguments", IntList),
    Field::required("status", Text),
    Field::optional("end_ns", Int),
    Field::required("cut_short", Bool),
    Field::required("partial", Bool),
    Field::required("includes_off", Bool),
    Field::required("function_id", Int),
    Field::optional("thread_name", Text),
    Field::required("file", Text),
];

pub(super) fn jobs<'a>(log: &'a Log, selection: &'a Selection) -> Jobs<'a> {
    let runs = log
        .threads()
        .split(|thread| !selection.has_thread(thread.tid()));
    let parts = runs.flat_map(|threads| Thread::call_parts(threads, JOB_BYTES));
    let off = Arc::new(log.switched_off());
    Box::new(parts.map(move |part| -> Job<'a> {
        let off = Arc::clone(&off);
        Box::new(move |rows| {
            Ok(part?.visit(&mut RowWriter {
                log,
                selection,
                off: &off,
                rows,
                thread: None,
                thread_index: 0,
            })?)
        })
    }))
}

struct RowWriter<'a, 'r, 'e> {
    log: &'a Log,
    selection: &'a Selection,
    off: &'r SwitchedOff,
    rows: &'r mut Rows<'e>,
    thread: Option<&'a Thread>,
    /// The key of its name.
    thread_index: u32,
}

impl<'a> CallVisitor<'a> for RowWriter<'a, '_, '_> {
    /// The id of the call's row.
    type Frame = i64;

    fn begin_thread(&mut self, thread: &'a Thread) -> i64 {
        let index = self.log.threads().element_offset(thread);
        self.thread_index = index.expect("a log visits its own threads") as u32;
        self.thread = Some(thread);
        0
    }

    #[inline]
    fn enter(&mut self, entry: &Entry<'a>, _: &mut i64) -> i64 {
        let shared = (self.thread).and_then(|it| it.shared_call_number(entry.tick, entry.function));
        shared.map_or(self.selection.id(entry.id), Selection::shared_id)
    }

    #[inline]
    fn leave(&mut self, call: &Call<'a>, id: i64, parent: &mut i64) {
        if self.selection.has_function(call.function) && !call.continued {
            self.add(call, id, *parent);
        }
    }
}

impl RowWriter<'_, '_, '_> {
    fn add(&mut self, call: &Call<'_>, id: i64, parent: i64) {
        let Some(thread) = self.thread else { return };
        let (log, clock) = (self.log, self.log.clock());
        let time_unless = |status, tick| (call.status != status).then(|| clock.since_start(tick));
        self.rows
            .int(thread.pid())
            .int(thread.tid())
            .name(call.function, || log.symbols().name(call.function))
            .optional(time_unless(CallStatus::EntryLost, call.start_tick))
            .amount(call.duration_ticks().map(|ticks| clock.nanoseconds(ticks)))
            .amount(clock.nanoseconds(call.self_ticks))
            .int(call.depth)
            .int(id)
            .optional(call.parent.map(|_| parent))
            .arguments(call.arguments)
            .name(call.status as u32, || call.status.name().into())
            .optional(time_unless(CallStatus::Unfinished, call.end_tick))
            .flag(call.cut_short)
            .flag(self.off.contains(call.function))
            .flag(thread.is_any_function_off(call.start_tick, call.end_tick))
            .int(call.function)
            .name(thread.name().map(|_| self.thread_index), || {
                thread.name().unwrap_or("").into()
            })
            .end(log);
    }
}
