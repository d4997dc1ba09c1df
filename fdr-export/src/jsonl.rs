//! JSON Lines: an object for each event.

use std::io::Write;

use fdr_indexer::{Event, EventKind, Log, Warning};

use crate::events::{self, EventEncoder, kind_name};
use crate::text::{EventKey, Text, TextCache, event_key};
use crate::{Error, Options};

pub(crate) fn write(
    log: &Log,
    options: &Options,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    events::write(log, options, out, || Encoder {
        log,
        ends: TextCache::new(),
    })?;
    Ok(events::left_out("JSONL", &[events::side_records(log)]))
}

struct Encoder<'a> {
    log: &'a Log,
    ends: TextCache<EventKey>,
}

impl EventEncoder for Encoder<'_> {
    #[inline(always)]
    fn encode(&mut self, event: &Event<'_>, out: &mut Vec<u8>) {
        out.text("{\"time_ns\":")
            .number(self.log.clock().since_start(event.tick))
            .text(",\"tick\":")
            .number(event.tick);
        match event_key(event) {
            Some(key) => _ = out.text(self.ends.get(key, |text| line_end(self.log, event, text))),
            None => line_end(self.log, event, out),
        }
    }
}

/// The line after its times.
fn line_end(log: &Log, event: &Event<'_>, out: &mut Vec<u8>) {
    out.text(",\"pid\":")
        .number(event.pid)
        .text(",\"tid\":")
        .number(event.tid)
        .text(",\"cpu\":")
        .number(event.cpu);
    out.text(",\"kind\":\"")
        .text(kind_name(&event.kind))
        .text("\"");
    match event.kind {
        EventKind::Function { arguments, .. } => {
            out.text(",\"function_id\":").number(event.function);
            out.text(",\"function\":")
                .json_string(&log.symbols().name(event.function));
            if !arguments.is_empty() {
                out.text(",\"args\":[")
                    .numbers(arguments.iter(), ",")
                    .text("]");
            }
        }
        EventKind::User {
            event_type,
            payload,
            ..
        } => {
            if let Some(event_type) = event_type {
                out.text(",\"type\":").number(event_type);
            }
            out.text(",").json_payload(payload);
        }
        _ => {}
    }
    out.text("}\n");
}
