//! CSV: a row for each event.

use std::borrow::Cow;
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
    out.write_all(
        b"time_ns,tick,pid,tid,cpu,kind,function_id,function,args,type,data,data_base64\n",
    )?;
    events::write(log, options, out, || Encoder {
        log,
        ends: TextCache::new(),
    })?;
    Ok(events::left_out("CSV", &[events::side_records(log)]))
}

struct Encoder<'a> {
    log: &'a Log,
    ends: TextCache<EventKey>,
}

impl EventEncoder for Encoder<'_> {
    #[inline(always)]
    fn encode(&mut self, event: &Event<'_>, out: &mut Vec<u8>) {
        out.number(self.log.clock().since_start(event.tick))
            .text(",")
            .number(event.tick);
        match event_key(event) {
            Some(key) => _ = out.text(self.ends.get(key, |text| row_end(self.log, event, text))),
            None => row_end(self.log, event, out),
        }
    }
}

/// The row after its times.
fn row_end(log: &Log, event: &Event<'_>, out: &mut Vec<u8>) {
    out.text(",")
        .number(event.pid)
        .text(",")
        .number(event.tid)
        .text(",")
        .number(event.cpu);
    out.text(",").text(kind_name(&event.kind)).text(",");
    match event.kind {
        EventKind::Function { arguments, .. } => {
            field(
                &escape_csv_formula(&log.symbols().name(event.function)),
                out.number(event.function).text(","),
            );
            out.text(",").numbers(arguments.iter(), " ").text(",,,");
        }
        EventKind::User {
            event_type,
            payload,
            ..
        } => {
            out.text(",,,")
                .numbers(event_type.into_iter().map(u64::from), "")
                .text(",");
            match str::from_utf8(payload).ok().filter(|text| is_inert(text)) {
                Some(text) => field(text, out).text(","),
                None => out.text(",").base64(payload),
            };
        }
        _ => _ = out.text(",,,,,"),
    }
    out.text("\n");
}

/// Puts an apostrophe before `name` if a spreadsheet would run it as a formula. An address such as
/// `@(2a9d0)` is left as it is.
pub fn escape_csv_formula(name: &str) -> Cow<'_, str> {
    let address = name
        .strip_prefix("@(")
        .and_then(|rest| rest.strip_suffix(')'));
    let is_address = address.is_some_and(|digits| u64::from_str_radix(digits, 16).is_ok());
    if starts_like_formula(name) && !is_address {
        format!("'{name}").into()
    } else {
        name.into()
    }
}

fn starts_like_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Whether a spreadsheet shows `text` and does not run it. Payloads often come from outside the program.
fn is_inert(text: &str) -> bool {
    !text.contains('\0') && (!starts_like_formula(text) || text.parse::<f64>().is_ok())
}

fn field<'a>(text: &str, out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
    if text.contains([',', '"', '\n', '\r']) {
        out.text("\"").text(text.replace('"', "\"\"")).text("\"")
    } else {
        out.text(text)
    }
}
