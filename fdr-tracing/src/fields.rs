//! What is kept of the fields of spans and events.

use std::fmt::{self, Debug, Write};

use tracing_core::Event;
use tracing_core::field::{Field, Visit};

/// An event's text is cut to this, which fits the ring's smallest usual buffer.
const LINE_BYTES: usize = 1024;
const CUT: &str = "...";

/// Finds the first integer, and formats nothing.
#[derive(Default)]
pub(crate) struct FirstInteger(pub Option<u64>);

impl Visit for FirstInteger {
    fn record_u64(&mut self, _: &Field, value: u64) {
        self.0.get_or_insert(value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record_u64(field, value as u64);
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}

/// An event as text, on the stack: `WARN app::db: no answer attempt=2`.
pub(crate) struct Line {
    bytes: [u8; LINE_BYTES],
    length: usize,
    is_cut: bool,
}

impl Line {
    /// Hands the event's text to `take`.
    pub(crate) fn format(event: &Event<'_>, take: impl FnOnce(&[u8])) {
        let mut line = Self {
            bytes: [0; LINE_BYTES],
            length: 0,
            is_cut: false,
        };
        let metadata = event.metadata();
        for text in [metadata.level().as_str(), " ", metadata.target(), ":"] {
            _ = line.write_str(text);
        }
        event.record(&mut line);
        take(&line.bytes[..line.length]);
    }

    fn push(&mut self, text: &str) {
        self.bytes[self.length..][..text.len()].copy_from_slice(text.as_bytes());
        self.length += text.len();
    }
}

impl Write for Line {
    /// Never fails, since a program's `Debug` may not expect that.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !self.is_cut {
            let kept = text.floor_char_boundary(LINE_BYTES - CUT.len() - self.length);
            self.push(&text[..kept]);
            if kept < text.len() {
                self.push(CUT);
                self.is_cut = true;
            }
        }
        Ok(())
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        _ = match field.name() {
            _ if self.is_cut => Ok(()),
            "message" => write!(self, " {value:?}"),
            name => write!(self, " {name}={value:?}"),
        };
    }
}
