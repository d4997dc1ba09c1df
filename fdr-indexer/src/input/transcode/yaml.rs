//! Transcodes a YAML log.

use std::io;

use fdr_format::{Arguments, FunctionKind, Header};
use fdr_input::{YamlError, YamlReader, decode_text};
use fdr_symbols::{Symbol, Symbols};

use super::transcoder::{BlockOrigin, RecordInfo, Transcoded, Transcoder};
use super::warn;
use super::yaml_record::{Keys, Kind, Record, read_header, read_record};
use crate::diagnostics::{InputError, Warning, WarningKind};
use crate::input::Spool;

/// How `llvm-xray` and `fdr` start a log. Both end it with `...`, which people need not.
const WRITTEN_BY_A_TOOL: &str = "---\nheader:\n  version:         ";

/// Offsets count the text as UTF-8 without a byte-order mark, whatever encoding the file has.
pub(in crate::input) fn transcode(
    log: &[u8],
    warnings: &mut Vec<Warning>,
) -> Result<(Header, Transcoded), InputError> {
    let mut spool = Spool::new();
    io::copy(&mut decode_text(log), &mut spool)?;
    let decoded = spool.finish()?;
    let text = str::from_utf8(&decoded).map_err(io::Error::other)?;
    // A crash leaves zeros in place of what was not written, and the parser would take them for the end.
    let zeros = memchr::memchr(0, text.as_bytes());
    let text = &text[..zeros.unwrap_or(text.len())];

    let mut log = Log {
        header: Header::basic(1, 0),
        blocks: Transcoder::new()?,
        symbols: Symbols::default(),
        lines: Lines::new(text),
    };
    let mut reader = YamlReader::new(text);
    let cut = match log.read(&mut reader) {
        Err(InputError::Yaml { line, cause })
            if !reader.met_limit() && is_cut(text, reader.line(), line) =>
        {
            Some(format!(
                "the log seems to be cut short; reading the records before line {line} ({cause})"
            ))
        }
        Err(error) => return Err(error),
        Ok(()) if text.starts_with(WRITTEN_BY_A_TOOL) && !has_end_marker(text) => {
            Some("the log lacks its last line, `...`, so it may be cut short".into())
        }
        Ok(()) => None,
    };
    let zeros = zeros.map(|_| "zeros stand in place of text; reading the log up to here".into());
    if let Some(message) = zeros.or(cut) {
        warn(warnings, WarningKind::Truncated, text.len() as u64, || {
            message
        });
    }
    Ok((log.header, log.blocks.finish(&log.header, log.symbols)?))
}

fn has_end_marker(text: &str) -> bool {
    text.lines().rev().any(|line| line.starts_with("..."))
}

/// Whether an error about `faulty_line`, found when the reader had come to `reached_line`, is due to the
/// text ending too early.
fn is_cut(text: &str, reached_line: u64, faulty_line: u64) -> bool {
    let content = text.trim_end();
    let mut lines = Lines::new(content);
    lines.start_of(u64::MAX);
    let last_line = lines.line;
    let ends_inside_line = !text[content.len()..].contains(['\n', '\r']);
    if content.ends_with("\n...") || (content.ends_with('}') && faulty_line <= last_line) {
        return false;
    }
    reached_line > last_line || (reached_line == last_line && ends_inside_line)
}

impl From<YamlError> for InputError {
    fn from(YamlError { line, cause }: YamlError) -> Self {
        Self::Yaml { line, cause }
    }
}

struct Log<'a> {
    header: Header,
    blocks: Transcoder,
    symbols: Symbols,
    lines: Lines<'a>,
}

impl Log<'_> {
    fn read(&mut self, reader: &mut YamlReader<'_>) -> Result<(), InputError> {
        reader.next_document()?;
        reader.mapping()?;
        let mut keys = Keys::new(&["header", "records"]);
        while let Some(key) = keys.next(reader)? {
            if key == "header" {
                read_header(reader, &mut self.header)?;
            } else if reader.list()? {
                while reader.next_mapping()? {
                    let line = reader.line();
                    self.add(&read_record(reader)?, line)?;
                }
            }
        }
        keys.require("records", reader.line())?;
        while reader.next_document()? {
            let second = reader.error("a second document starts here; give each log its own file");
            if !reader.scalar().is_ok_and(|value| value.text.is_empty()) {
                return Err(second.into());
            }
        }
        Ok(())
    }

    fn add(&mut self, record: &Record<'_>, line: u64) -> Result<(), InputError> {
        let offset = self.lines.start_of(line);
        let end = self.lines.start_of(record.last_line + 1);
        let info = RecordInfo {
            thread: self.blocks.thread(record.pid, record.tid, offset)?,
            cpu: record.cpu,
            tick: record.tick,
            after_gap: false,
            origin: BlockOrigin {
                offset,
                records: 1,
                bytes: end - offset,
            },
        };
        if matches!(record.kind, Kind::Function(_))
            && is_name(&record.function, record.id)
            && self.symbols.get(record.id).is_none()
        {
            self.symbols
                .insert(record.id, Symbol::new(&*record.function));
        }
        let Record { tick, id, .. } = *record;
        self.blocks.append(&info, |block| match record.kind {
            Kind::Function(kind) if kind.is_entry() && !record.arguments.is_empty() => {
                let arguments = Arguments::packed(&record.arguments);
                block.function(tick, FunctionKind::EnterWithArguments, id, arguments);
            }
            Kind::Function(kind) => block.function(tick, kind, id, Arguments::default()),
            Kind::CustomEvent => block.user_event(tick, None, &record.data),
            Kind::TypedEvent => block.user_event(tick, Some(record.event_type), &record.data),
        })?;
        Ok(())
    }
}

/// Where it knows no name, a tool writes the id, signed or not, and perhaps after a `#`.
fn is_name(function: &str, id: u32) -> bool {
    let number = function
        .strip_prefix('#')
        .unwrap_or(function)
        .parse::<i64>();
    !function.is_empty() && number != Ok(id.into()) && number != Ok(id.cast_signed().into())
}

/// Walks forward through a text, to turn the parser's line numbers into byte offsets.
struct Lines<'a> {
    text: &'a [u8],
    line: u64,
    offset: usize,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text: text.as_bytes(),
            line: 1,
            offset: 0,
        }
    }

    /// Where `line` starts, but no earlier than the last answer and no later than the end.
    fn start_of(&mut self, line: u64) -> u64 {
        while self.line < line {
            let rest = &self.text[self.offset..];
            let Some(end) = memchr::memchr2(b'\n', b'\r', rest) else {
                self.offset = self.text.len();
                break;
            };
            self.offset += end + 1 + usize::from(rest[end..].starts_with(b"\r\n"));
            self.line += 1;
        }
        self.offset as u64
    }
}
