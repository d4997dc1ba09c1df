//! Warnings and notes, as data.

use fdr_indexer::{Log, LogSet, Warning, WarningKind};
use serde::{Serialize, Serializer};
use serde_json::json;

const MAX_LISTS_OF_FUNCTIONS: usize = 3;

/// What a query has to say besides its result. Serializes as JSON's `warnings`.
#[derive(Default)]
pub struct Diagnostics {
    /// One of each kind, with the file in which the first was found.
    warnings: Vec<(String, Warning)>,
    notes: Vec<String>,
}

impl Diagnostics {
    /// Adds warnings about `file`. One of a kind that is already known only adds to its count.
    pub fn warn(&mut self, file: &str, warnings: impl IntoIterator<Item = Warning>) {
        for warning in warnings {
            // Every bad file is named.
            let is_per_file = matches!(
                warning.kind,
                WarningKind::Unreadable
                    | WarningKind::Truncated
                    | WarningKind::SkippedBytes
                    | WarningKind::DamagedBlock
            );
            // Each log may name other functions, but a folder of snapshots must not fill the screen.
            let kinds = self
                .warnings()
                .filter(|(_, known)| known.kind == WarningKind::FunctionsOff);
            let has_room = kinds.count() < MAX_LISTS_OF_FUNCTIONS;
            match self.warnings.iter_mut().find(|(known_file, known)| {
                let names_others = has_room
                    && warning.kind == WarningKind::FunctionsOff
                    && known.message != warning.message;
                known.kind == warning.kind && (!is_per_file || known_file == file) && !names_others
            }) {
                Some((_, known)) => known.count += warning.count,
                None => self.warnings.push((file.to_owned(), warning)),
            }
        }
    }

    /// Adds what has been found in `logs` so far.
    pub fn warn_of(&mut self, logs: &LogSet) {
        for log in logs.logs() {
            self.warn(log.name(), log.warnings());
        }
        if let Some(log) = (logs.logs().iter()).find(|log| !log.record_filter().is_empty()) {
            self.note_filter(log);
        }
    }

    /// Says once which calls the recorder or a copy left out of `log`, if any.
    pub fn note_filter(&mut self, log: &Log) {
        let (name, filter) = (log.name(), log.record_filter());
        let note = format!(
            "{name}: calls were left out by {filter}; they are not counted, and their time, with any cost of recording them, is in their callers' self time"
        );
        if !filter.is_empty() && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Adds a note that is no fault, not even under `--strict`.
    pub fn note(&mut self, file: &str, message: &str) {
        self.notes.push(format!("{file}: {message}"));
    }

    /// Tells how a comparison treats the functions that were switched off, if there are any but its `subject`.
    pub fn note_hidden_functions(&mut self, logs: &LogSet, subject: Option<u32>) {
        let functions = logs.switched_off().functions;
        if functions.into_iter().any(|id| Some(id) != subject) {
            let message = "a function that was switched off counts as part of its callers throughout, with \
                           the cost of tracing it; --from and --to can choose a time when it was on";
            self.notes.push(message.to_owned());
        }
    }

    /// Whether `--strict` has anything to object to.
    pub fn has_warnings(&self) -> bool {
        !self.warnings.is_empty()
    }

    /// The warnings so far, each with the file in which it was first found.
    pub fn warnings(&self) -> impl Iterator<Item = (&str, &Warning)> {
        self.warnings
            .iter()
            .map(|(file, warning)| (&**file, warning))
    }

    /// The notes so far.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A whole JSON document: the fields of `result`, and then `warnings`.
    pub fn appended_to<'a, T: Serialize>(&'a self, result: &'a T) -> impl Serialize {
        #[derive(Serialize)]
        struct Document<'a, T> {
            #[serde(flatten)]
            result: &'a T,
            warnings: &'a Diagnostics,
        }
        Document {
            result,
            warnings: self,
        }
    }
}

impl Serialize for Diagnostics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.warnings.iter().map(|(file, warning)| {
            json!({
                "kind": snake_case(warning.kind),
                "file": file,
                "offset": warning.offset,
                "message": warning.message,
                "count": warning.count,
            })
        }))
    }
}

/// A kind's name in JSON follows its name in the library.
fn snake_case(kind: WarningKind) -> String {
    let mut name = String::new();
    for letter in format!("{kind:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
