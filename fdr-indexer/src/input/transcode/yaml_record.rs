//! Reads the header, or one record, of a YAML log.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fdr_format::{FunctionKind, Header, Mode};
use fdr_input::{Scalar, YamlError, YamlReader};

const HEADER_KEYS: [&str; 5] = [
    "version",
    "type",
    "constant-tsc",
    "nonstop-tsc",
    "cycle-frequency",
];
const RECORD_KEYS: [&str; 10] = [
    "type", "func-id", "function", "args", "cpu", "thread", "process", "kind", "tsc", "data",
];

#[derive(Clone, Copy, Default)]
pub(super) enum Kind {
    Function(FunctionKind),
    #[default]
    CustomEvent,
    TypedEvent,
}

#[derive(Default)]
pub(super) struct Record<'a> {
    pub kind: Kind,
    /// Means something in a typed event only: LLVM repeats it in all later records.
    pub event_type: u16,
    pub id: u32,
    pub function: Cow<'a, str>,
    pub arguments: Vec<[u8; 8]>,
    pub cpu: u16,
    pub tid: u32,
    pub pid: u32,
    pub tick: u64,
    pub data: Vec<u8>,
    /// The line on which its last value starts.
    pub last_line: u64,
}

/// The keys that a mapping may have, and which of them it has had.
pub(super) struct Keys {
    known: &'static [&'static str],
    seen: u32,
}

impl Keys {
    pub(super) fn new(known: &'static [&'static str]) -> Self {
        Self { known, seen: 0 }
    }

    /// The mapping's next key. A misspelt or repeated one would silently change results, so it is an error.
    pub(super) fn next(
        &mut self,
        reader: &mut YamlReader<'_>,
    ) -> Result<Option<&'static str>, YamlError> {
        let Some(key) = reader.key()? else {
            return Ok(None);
        };
        let index = self.known.iter().position(|&known| known == key.text);
        let index = index.ok_or_else(|| YamlError::unknown_key(&key, self.known))?;
        if self.seen & 1 << index != 0 {
            return Err(reader.error(format!("the key `{}` is given twice", key.text)));
        }
        self.seen |= 1 << index;
        Ok(Some(self.known[index]))
    }

    /// Checks that the mapping, which starts at `line`, has had `key`.
    pub(super) fn require(&self, key: &str, line: u64) -> Result<(), YamlError> {
        match self.known.iter().position(|&known| known == key) {
            Some(index) if self.seen & 1 << index != 0 => Ok(()),
            _ => Err(YamlError::missing_key(line, key)),
        }
    }
}

/// Changes in `header` what the file gives.
pub(super) fn read_header(
    reader: &mut YamlReader<'_>,
    header: &mut Header,
) -> Result<(), YamlError> {
    reader.mapping()?;
    let mut keys = Keys::new(&HEADER_KEYS);
    while let Some(key) = keys.next(reader)? {
        let value = reader.scalar()?;
        match key {
            "version" => header.version = value.number()?,
            "type" if value.number::<u16>()? == 0 => header.mode = Mode::Basic,
            "type" => header.mode = Mode::Fdr,
            "constant-tsc" => header.constant_tsc = value.boolean()?,
            "nonstop-tsc" => header.nonstop_tsc = value.boolean()?,
            _ => header.ticks_per_second = value.number()?,
        }
    }
    Ok(())
}

/// Reads the record whose mapping `reader` has just entered.
pub(super) fn read_record<'a>(reader: &mut YamlReader<'a>) -> Result<Record<'a>, YamlError> {
    let line = reader.line();
    let mut record = Record::default();
    let mut keys = Keys::new(&RECORD_KEYS);
    while let Some(key) = keys.next(reader)? {
        match key {
            "type" => record.event_type = reader.scalar()?.number()?,
            "func-id" => record.id = reader.scalar()?.id()?,
            "function" => record.function = reader.scalar()?.text,
            "args" => record.arguments = read_arguments(reader)?,
            "cpu" => record.cpu = reader.scalar()?.number()?,
            "thread" => record.tid = reader.scalar()?.id()?,
            "process" => record.pid = reader.scalar()?.id()?,
            "kind" => record.kind = kind(&reader.scalar()?)?,
            "tsc" => record.tick = reader.scalar()?.number()?,
            _ => record.data = data(reader.scalar()?)?,
        }
        record.last_line = reader.line();
    }
    keys.require("kind", line)?;
    keys.require("tsc", line)?;
    if matches!(record.kind, Kind::Function(_)) {
        keys.require("func-id", line)?;
    }
    Ok(record)
}

/// LLVM logs one argument.
const MAX_ARGUMENTS: usize = 1 << 16;

fn read_arguments(reader: &mut YamlReader<'_>) -> Result<Vec<[u8; 8]>, YamlError> {
    let mut arguments = Vec::new();
    if reader.list()? {
        while let Some(value) = reader.next_scalar()? {
            if arguments.len() == MAX_ARGUMENTS {
                let cause = format!("the record passes the limit of {MAX_ARGUMENTS} arguments");
                return Err(reader.error(cause));
            }
            arguments.push(value.number::<u64>()?.to_le_bytes());
        }
    }
    Ok(arguments)
}

fn kind(value: &Scalar<'_>) -> Result<Kind, YamlError> {
    Ok(match &*value.text {
        "function-enter" => Kind::Function(FunctionKind::Enter),
        "function-exit" => Kind::Function(FunctionKind::Exit),
        "function-tail-exit" => Kind::Function(FunctionKind::TailExit),
        "function-enter-arg" => Kind::Function(FunctionKind::EnterWithArguments),
        "custom-event" => Kind::CustomEvent,
        "typed-event" => Kind::TypedEvent,
        _ => {
            return Err(value.expected(
                "one of function-enter, function-exit, function-tail-exit, function-enter-arg, \
                 custom-event, typed-event",
            ));
        }
    })
}

fn data(value: Scalar<'_>) -> Result<Vec<u8>, YamlError> {
    if !value.is_binary {
        return Ok(value.text.into_owned().into_bytes());
    }
    let digits: String = value.text.split_ascii_whitespace().collect();
    BASE64_STANDARD
        .decode(digits)
        .map_err(|_| value.expected("base64"))
}
