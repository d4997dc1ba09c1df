//! `llvm-xray`'s YAML.

use std::io::Write;

use fdr_indexer::{Event, EventKind, Log, Warning};
use fdr_symbols::Symbols;

use crate::events::{self, EventEncoder, PAIRING_MARKS, kind_name, left_out};
use crate::text::{EventKey, Text, TextCache, event_key};
use crate::{Error, Options, yaml_scalar};

pub(crate) fn write(
    log: &Log,
    options: &Options,
    out: &mut (dyn Write + Send),
) -> Result<Vec<Warning>, Error> {
    let header = log.header();
    let is_empty = log.event_batches(options.order).next().is_none();
    let opening = format!(
        "---\nheader:\n  version:         {}\n  type:            {}\n  constant-tsc:    {}\n  nonstop-tsc:     {}\n  \
         cycle-frequency: {}\nrecords:{}\n",
        header.version,
        header.mode as u16,
        header.constant_tsc,
        header.nonstop_tsc,
        log.clock().ticks_per_second(),
        if is_empty { "         []" } else { "" },
    );
    out.write_all(opening.as_bytes())?;
    let symbols = options.symbolize.then(|| log.symbols());
    let omissions = events::write(log, options, out, || Encoder {
        symbols,
        starts: TextCache::new(),
    })?;
    out.write_all(b"...\n")?;
    Ok(left_out(
        "YAML",
        &[(omissions, PAIRING_MARKS), events::side_records(log)],
    ))
}

struct Encoder<'a> {
    symbols: Option<&'a Symbols>,
    starts: TextCache<EventKey>,
}

impl EventEncoder for Encoder<'_> {
    #[inline(always)]
    fn encode(&mut self, event: &Event<'_>, out: &mut Vec<u8>) {
        match event_key(event) {
            Some(key) => {
                _ = out.text(
                    self.starts
                        .get(key, |text| line_start(event, self.symbols, text)),
                )
            }
            None => line_start(event, self.symbols, out),
        }
        out.number(event.tick);
        if let EventKind::User { payload, .. } = event.kind {
            yaml_scalar::write(payload, out.text(", data: "));
            out.text(" }\n");
        } else {
            out.text(", data: '' }\n");
        }
    }
}

/// The line up to its tick.
fn line_start(event: &Event<'_>, symbols: Option<&Symbols>, out: &mut Vec<u8>) {
    let event_type = if let EventKind::User { event_type, .. } = event.kind {
        event_type
    } else {
        None
    };
    let id = event.function.cast_signed();
    out.text("  - { type: ")
        .number(event_type.unwrap_or(0))
        .text(", func-id: ")
        .number(id)
        .text(", function: ");
    match symbols {
        Some(symbols) => yaml_scalar::write(symbols.name(event.function).as_bytes(), out),
        None => _ = out.text("'").number(id).text("'"),
    }
    if let EventKind::Function { arguments, .. } = event.kind
        && !arguments.is_empty()
    {
        out.text(", args: [ ")
            .numbers(arguments.iter(), ", ")
            .text(" ]");
    }
    out.text(", cpu: ")
        .number(event.cpu)
        .text(", thread: ")
        .number(event.tid);
    if event.pid != 0 {
        out.text(", process: ").number(event.pid);
    }
    out.text(", kind: ")
        .text(kind_name(&event.kind))
        .text(", tsc: ");
}
