//! The Trace Event JSON that Perfetto and Chrome read.
//!
//! Each call is a `B` and an `E` event, and they always balance. Times are microseconds with three
//! decimals, from the earliest start of any call: viewers drop negative times, and a double cannot
//! hold the nanoseconds of a time of day.
//!
//! Viewers sort a thread's events by time before they pair them, so its times must never fall.

mod phases;
mod thread_states;

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use fdr_indexer::{
    Call, CallStatus, CallVisitor, Clock, Entry, EntryOrigin, Event, EventKind, Log, Thread,
    Warning, WarningKind,
};

use crate::ordered::{self, Output};
use crate::text::{Text, TextCache, event_name};
use crate::timeline::{self, Cursor};
use crate::{Error, too_large};

/// A job's share of the log. Its text is about ten times as large.
const PART_BYTES: usize = 48 << 10;
/// Calls and events, at about 150 bytes each. Perfetto takes more from its own format.
const VIEWER_LIMIT: u64 = 3_000_000;

pub(crate) fn write(log: &Log, out: &mut (dyn Write + Send)) -> Result<Vec<Warning>, Error> {
    write_for(VIEWER_LIMIT, log, out)
}

fn write_for(
    viewer_limit: u64,
    log: &Log,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    let timeline = Timeline {
        clock: *log.clock(),
        origin: log.earliest_tick(),
    };
    let mut opening = b"{\"displayTimeUnit\":\"ns\",\"otherData\":{\"log_start_us\":".to_vec();
    timeline
        .write(log.clock().start_tick(), &mut opening)
        .text("},\"traceEvents\":[");
    out.write_all(&opening)?;

    let mut elements = WithoutFirstComma {
        out,
        is_first: true,
    };
    elements.write_all(&thread_names(log))?;
    let count = AtomicU64::new(0);
    let prepass = timeline::steps_back(log)?
        .then(|| timeline::Timeline::of(log))
        .transpose()?;
    let (part_bytes, cursors) = match &prepass {
        Some(prepass) => (timeline::PART_BYTES, prepass.cursors()),
        None => (PART_BYTES, &[][..]),
    };
    ordered::write(
        log.call_parts(part_bytes).enumerate(),
        &mut elements,
        TextCache::new,
        |starts, (number, part), output| {
            let mut slices = Slices {
                log,
                timeline,
                starts,
                output,
                thread: (0, 0),
                count: 0,
                inherited: cursors.get(number).copied(),
                cursor: None,
            };
            part?.visit(&mut slices)?;
            count.fetch_add(slices.count, Ordering::Relaxed);
            Ok(())
        },
    )?;
    let phases = phases::write(log, timeline, &mut elements)?;
    let states = thread_states::write(log, timeline, &mut elements)?;
    out.write_all(b"\n]}\n")?;
    let samples = (log.samples().count() as u64, "samples");
    let mut warnings = crate::events::left_out("Trace Event JSON", &[samples]);
    let departures = prepass.iter().flat_map(|prepass| prepass.warnings());
    warnings.extend(departures.filter(|warning| warning.kind == WarningKind::Shifted));
    let count = count.into_inner() + phases + states;
    warnings.extend(too_large("a viewer of JSON", "slices", count, viewer_limit));
    Ok(warnings)
}

fn thread_names(log: &Log) -> Vec<u8> {
    let mut out = Vec::new();
    for thread in log.threads() {
        if let Some(name) = thread.name() {
            element_start("thread_name", "M", (thread.pid(), thread.tid()), &mut out);
            out.text("0,\"args\":{\"name\":")
                .json_string(name)
                .text("}}");
        }
    }
    out
}

/// An element of the list, up to its time.
pub(crate) fn element_start<'a>(
    name: &str,
    phase: &str,
    (pid, tid): (u32, u32),
    out: &'a mut Vec<u8>,
) -> &'a mut Vec<u8> {
    out.text(",\n{\"name\":")
        .json_string(name)
        .text(",\"ph\":\"")
        .text(phase);
    out.text("\",\"pid\":")
        .number(pid)
        .text(",\"tid\":")
        .number(tid)
        .text(",\"ts\":")
}

/// Every element starts with a comma, since a job does not know whether it is the first with output.
struct WithoutFirstComma<'a> {
    out: &'a mut (dyn Write + Send),
    is_first: bool,
}

impl Write for WithoutFirstComma<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty() && std::mem::take(&mut self.is_first) {
            Ok(1)
        } else {
            self.out.write(bytes)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Timeline {
    clock: Clock,
    origin: u64,
}

impl Timeline {
    #[inline]
    pub(crate) fn write<'a>(&self, tick: u64, out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
        let nanoseconds = self.clock.nanoseconds(tick.saturating_sub(self.origin));
        let digit = |unit: u32| b'0' + ((nanoseconds % 1000) as u32 / unit % 10) as u8;
        out.number(nanoseconds / 1000)
            .text([b'.', digit(100), digit(10), digit(1)])
    }
}

struct Slices<'a, 'q, 'w> {
    log: &'a Log,
    timeline: Timeline,
    /// By thread, function, and whether it begins.
    starts: &'a mut TextCache<(u64, u64)>,
    output: &'a mut Output<'q, 'w>,
    thread: (u32, u32),
    /// Calls and events so far.
    count: u64,
    /// The cursor of the next thread to begin, and that of the present one. `None` if no clock steps back.
    inherited: Option<Cursor>,
    cursor: Option<Cursor>,
}

impl Slices<'_, '_, '_> {
    /// Where the thread's next edge is drawn.
    #[inline(always)]
    fn advance(&mut self, tick: u64) -> Option<u64> {
        self.cursor.as_mut().map(|cursor| cursor.advance(tick))
    }

    /// An element up to and including its time.
    #[inline(always)]
    fn edge(&mut self, function: u32, begins: bool, tick: u64) -> &mut Vec<u8> {
        let (pid, tid) = self.thread;
        let key = (
            u64::from(pid) << 32 | u64::from(tid),
            u64::from(function) << 1 | u64::from(begins),
        );
        let start = self.starts.get(key, |text| {
            element_start(
                &self.log.symbols().name(function),
                if begins { "B" } else { "E" },
                self.thread,
                text,
            );
        });
        self.output.spill();
        self.timeline.write(tick, self.output.bytes.text(start))
    }

    /// A mark on the thread's track, up to the inside of its `args`.
    fn instant(&mut self, name: &str, category: &str, tick: u64) -> &mut Vec<u8> {
        self.output.spill();
        let out = self.timeline.write(
            tick,
            element_start(name, "i", self.thread, &mut self.output.bytes),
        );
        out.text(",\"s\":\"t\",\"cat\":\"")
            .text(category)
            .text("\",\"args\":{")
    }
}

impl<'a> CallVisitor<'a> for Slices<'_, '_, '_> {
    type Frame = ();

    fn begin_thread(&mut self, thread: &'a Thread) {
        self.thread = (thread.pid(), thread.tid());
        self.cursor = self.inherited.as_mut().map(std::mem::take);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'a>, (): &mut ()) {
        if entry.origin == EntryOrigin::Resumed {
            return;
        }
        let tick = self.advance(entry.tick).unwrap_or(entry.tick);
        if entry.origin == EntryOrigin::Lost {
            return;
        }
        let out = self.edge(entry.function, true, tick);
        for (index, value) in entry.arguments.iter().enumerate() {
            out.text(if index == 0 {
                ",\"args\":{\"arg"
            } else {
                ",\"arg"
            })
            .number(index)
            .text("\":")
            .number(value);
        }
        if !entry.arguments.is_empty() {
            out.text("}");
        }
        out.text("}");
    }

    #[inline(always)]
    fn leave(&mut self, call: &Call<'a>, (): (), (): &mut ()) {
        self.count += 1;
        let end_tick = (self.advance(call.end_tick)).unwrap_or(call.end_tick.max(call.start_tick));
        let out = match call.status {
            CallStatus::Complete => {
                self.edge(call.function, false, end_tick).text("}");
                return;
            }
            CallStatus::EntryLost => self.instant(
                &self.log.symbols().name(call.function),
                "incomplete",
                end_tick,
            ),
            _ => self
                .edge(call.function, false, end_tick)
                .text(",\"args\":{"),
        };
        let uncertain = if call.uncertain_parent {
            ",\"uncertain_parent\":true"
        } else {
            ""
        };
        out.text("\"status\":\"")
            .text(call.status.name())
            .text("\"")
            .text(uncertain)
            .text("}}");
    }

    fn user_event(&mut self, event: &Event<'a>) {
        let EventKind::User {
            event_type,
            payload,
            ..
        } = event.kind
        else {
            return;
        };
        self.count += 1;
        let tick = self
            .cursor
            .map_or(event.tick, |cursor| cursor.place(event.tick));
        let out = self.instant(event_name(payload), "event", tick);
        if let Some(event_type) = event_type {
            out.text("\"type\":").number(event_type).text(",");
        }
        out.json_payload(payload).text("}}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_that_is_too_large_for_its_viewer_is_whole_and_gets_a_warning() {
        let path = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../testdata/formats/phases-v1.fdr"
        );
        let log = Log::open(path).unwrap();
        let written_for = |limit| {
            let mut out = Vec::new();
            let mut warnings = write_for(limit, &log, &mut out).unwrap();
            warnings.retain(|warning| warning.kind == WarningKind::TooLarge);
            (String::from_utf8(out).unwrap(), warnings.pop())
        };
        let (whole, _) = written_for(u64::MAX);
        let starts =
            ["B", "b", "i"].map(|phase| whole.matches(&format!(r#""ph":"{phase}""#)).count());
        let slices = starts.iter().sum::<usize>() as u64;
        assert!(written_for(slices).1.is_none());
        let (text, warning) = written_for(slices - 1);
        assert_eq!(text, whole);
        let said = format!("has {slices} slices, and a viewer of JSON may fail beyond about");
        assert!(warning.unwrap().message.contains(&said));
    }
}
