//! Calls as pairs of `B` and `E` elements, and events as instants.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fdr_indexer::{Call, CallStatus, Entry, EntryOrigin};
use fdr_symbols::Symbols;

use super::element::{element_start, microseconds};
use crate::text::{Text, TextCache, event_name};
use crate::timeline::{ThreadKey, TimelineSink};

pub(super) struct Calls<'a> {
    names: &'a Symbols,
    /// Elements up to their times, by thread, function and edge.
    starts: TextCache<(u64, u64)>,
    /// A pid and a tid.
    thread: (u32, u32),
    /// The calls and events of this part, and of all parts that have ended.
    count: u64,
    total: &'a AtomicU64,
}

impl<'a> Calls<'a> {
    pub(super) fn new(names: &'a Symbols, total: &'a AtomicU64) -> Self {
        Self {
            names,
            starts: TextCache::new(),
            thread: (0, 0),
            count: 0,
            total,
        }
    }

    /// An element up to and including its time.
    #[inline(always)]
    fn edge<'o>(
        &mut self,
        function: u32,
        begins: bool,
        time: u64,
        out: &'o mut Vec<u8>,
    ) -> &'o mut Vec<u8> {
        let (pid, tid) = self.thread;
        let key = (
            u64::from(pid) << 32 | u64::from(tid),
            u64::from(function) << 1 | u64::from(begins),
        );
        let start = self.starts.get(key, |text| {
            let phase = if begins { "B" } else { "E" };
            element_start(&self.names.name(function), phase, self.thread, text);
        });
        microseconds(time, out.text(start))
    }

    /// A mark on the thread's track, up to the inside of its `args`.
    fn instant<'o>(
        &self,
        name: &str,
        category: &str,
        time: u64,
        out: &'o mut Vec<u8>,
    ) -> &'o mut Vec<u8> {
        microseconds(time, element_start(name, "i", self.thread, out))
            .text(",\"s\":\"t\",\"cat\":\"")
            .text(category)
            .text("\",\"args\":{")
    }
}

impl TimelineSink for Calls<'_> {
    const USES_LABELS: bool = false;
    const DRAWS_WAITS: bool = true;

    fn begin_thread(&mut self, (pid, tid, _): ThreadKey, _: bool) {
        self.thread = (pid, tid);
    }

    #[inline(always)]
    fn open(&mut self, function: u32, time: u64, entry: &Entry<'_>, out: &mut Vec<u8>) {
        // A call without an entry is an instant at its exit.
        if entry.origin == EntryOrigin::Lost {
            return;
        }
        self.edge(function, true, time, out);
        for (index, value) in entry.arguments.iter().enumerate() {
            let key = if index == 0 {
                ",\"args\":{\"arg"
            } else {
                ",\"arg"
            };
            out.text(key).number(index).text("\":").number(value);
        }
        if !entry.arguments.is_empty() {
            out.text("}");
        }
        out.text("}");
    }

    #[inline(always)]
    fn close(&mut self, function: u32, time: u64, call: &Call<'_>, out: &mut Vec<u8>) {
        self.count += 1;
        match call.status {
            CallStatus::Complete => {
                self.edge(function, false, time, out).text("}");
                return;
            }
            CallStatus::EntryLost => {
                self.instant(&self.names.name(function), "incomplete", time, out)
            }
            _ => self.edge(function, false, time, out).text(",\"args\":{"),
        };
        out.text("\"status\":\"")
            .text(call.status.name())
            .text("\"");
        if call.uncertain_parent {
            out.text(",\"uncertain_parent\":true");
        }
        out.text("}}");
    }

    fn event(&mut self, time: u64, kind: Option<u16>, payload: &[u8], out: &mut Vec<u8>) {
        self.count += 1;
        self.instant(event_name(payload), "event", time, out);
        if let Some(kind) = kind {
            out.text("\"type\":").number(kind).text(",");
        }
        out.json_payload(payload).text("}}");
    }

    fn end_part(&mut self, _: &mut Vec<u8>) {
        self.total
            .fetch_add(std::mem::take(&mut self.count), Relaxed);
    }
}
