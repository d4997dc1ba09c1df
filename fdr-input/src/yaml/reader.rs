//! A pull reader for the small part of YAML that XRay's files use: mappings, lists and scalars.

use std::borrow::Cow;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Span, StrInput};

use super::limit::{Budget, LimitedInput, MAX_CHARS};
use super::scalar::{Scalar, YamlError};

type Events<'a> = Box<dyn Iterator<Item = Result<(Event<'a>, Span), ScanError>> + 'a>;

/// A bracket that opens a line might start a key, so the parser would hold every token up to its end: for a
/// document in one pair of brackets, all of them. After `--- ` on the same line there can be no key.
fn events(text: &str, budget: Budget) -> Events<'_> {
    let is_prologue = |line: &&str| {
        let line = line.strip_prefix("---").unwrap_or(line).trim_start();
        line.is_empty() || line.starts_with(['#', '%'])
    };
    let prologue = text.split_inclusive('\n').take_while(is_prologue);
    let (lines, len) = prologue.fold((0, 0), |(lines, len), line| (lines + 1, len + line.len()));
    let body = text[len..].trim_start();
    if !body.starts_with(['{', '[']) {
        return Box::new(Parser::new(LimitedInput(StrInput::new(text), budget)));
    }
    let marker = std::iter::repeat_n('\n', lines).chain("--- ".chars());
    let body = body.chars().take_while(move |_| budget.take(1));
    Box::new(Parser::new_from_iter(marker.chain(body)))
}

/// Reads YAML as it goes; the caller says what it expects next.
pub struct YamlReader<'a> {
    events: Events<'a>,
    budget: Budget,
    /// Where the last event, or syntax error, starts.
    at: Marker,
}

impl<'a> YamlReader<'a> {
    /// Starts before the first document of `text`.
    pub fn new(text: &'a str) -> Self {
        let budget = Budget::default();
        Self {
            events: events(text, budget.clone()),
            budget,
            at: Marker::new(0, 1, 0),
        }
    }

    /// The line that the reader has come to, counted from 1.
    pub fn line(&self) -> u64 {
        self.at.line() as u64
    }

    /// Whether the last error was about the limit on length, and not about the text's form.
    pub fn met_limit(&self) -> bool {
        self.budget.is_spent()
    }

    /// Moves into the next document; false at the end of the text.
    pub fn next_document(&mut self) -> Result<bool, YamlError> {
        loop {
            match self.next()? {
                Event::DocumentStart(_) => return Ok(true),
                Event::StreamEnd => return Ok(false),
                _ => {}
            }
        }
    }

    /// Moves into a mapping.
    pub fn mapping(&mut self) -> Result<(), YamlError> {
        match self.next()? {
            Event::MappingStart(..) => Ok(()),
            _ => Err(self.error("expected `key: value` pairs")),
        }
    }

    /// The mapping's next key, or `None` at its end.
    pub fn key(&mut self) -> Result<Option<Scalar<'a>>, YamlError> {
        match self.next()? {
            Event::MappingEnd => Ok(None),
            event => self.as_scalar(event).map(Some),
        }
    }

    /// Moves into a list; false if the value was left out, which counts as an empty list.
    pub fn list(&mut self) -> Result<bool, YamlError> {
        let event = self.next()?;
        if matches!(event, Event::SequenceStart(..)) {
            return Ok(true);
        }
        match self.as_scalar(event) {
            Ok(scalar) if scalar.text.is_empty() => Ok(false),
            _ => Err(self.error("expected a list")),
        }
    }

    /// Moves into the list's next item, a mapping; false at the list's end.
    pub fn next_mapping(&mut self) -> Result<bool, YamlError> {
        match self.next()? {
            Event::MappingStart(..) => Ok(true),
            Event::SequenceEnd => Ok(false),
            _ => Err(self.error("expected an item with `key: value` pairs")),
        }
    }

    /// The list's next item, a scalar, or `None` at the list's end.
    pub fn next_scalar(&mut self) -> Result<Option<Scalar<'a>>, YamlError> {
        match self.next()? {
            Event::SequenceEnd => Ok(None),
            event => self.as_scalar(event).map(Some),
        }
    }

    /// A single value.
    pub fn scalar(&mut self) -> Result<Scalar<'a>, YamlError> {
        let event = self.next()?;
        self.as_scalar(event)
    }

    /// An error at the current line.
    pub fn error(&self, cause: impl Into<String>) -> YamlError {
        YamlError {
            line: self.line(),
            cause: cause.into(),
        }
    }

    fn as_scalar(&self, event: Event<'a>) -> Result<Scalar<'a>, YamlError> {
        let Event::Scalar(text, style, _, tag) = event else {
            return Err(self.error("expected a single value"));
        };
        // The word `null` is left alone: LLVM reads it as text, and a function may be called so.
        let is_null = style == ScalarStyle::Plain && text == "~";
        Ok(Scalar {
            text: if is_null { Cow::Borrowed("") } else { text },
            is_binary: tag.is_some_and(|tag| tag.is_yaml_core_schema() && tag.suffix == "binary"),
            line: self.line(),
        })
    }

    fn next(&mut self) -> Result<Event<'a>, YamlError> {
        self.budget.renew();
        let next = self.events.next();
        if self.budget.is_spent() {
            return Err(self.error(format!(
                "what follows is a value, or a record in brackets, beyond the limit of {MAX_CHARS} characters"
            )));
        }
        match next {
            Some(Ok((event, span))) => {
                self.at = span.start;
                if matches!(event, Event::Alias(_)) {
                    return Err(self.error("aliases are not supported; write the value out"));
                }
                Ok(event)
            }
            Some(Err(error)) => {
                self.at = *error.marker();
                Err(self.error(format!("invalid YAML: {}", error.info())))
            }
            None => Ok(Event::StreamEnd),
        }
    }
}
