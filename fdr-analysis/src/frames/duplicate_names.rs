//! Tells apart functions that have the same name, such as static functions in different files.

use std::sync::Arc;

use fdr_symbols::Line;
use rustc_hash::FxHashMap;

/// What is known of where a function at an address comes from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub definition: Option<Line>,
    /// Counts the distinct modules of all logs.
    pub module: usize,
    /// Where its symbol begins, unless it is inlined or a clone.
    pub start: Option<u64>,
}

/// What tells a function from the others of its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// The name is enough.
    Anywhere,
    File(Arc<str>),
    /// A module, and an address if that has several symbols of the name.
    Code(usize, Option<u64>),
}

/// The logs and origins in which one name occurs.
#[derive(Default)]
pub(super) struct DuplicateName(FxHashMap<Origin, Vec<usize>>);

impl DuplicateName {
    pub(super) fn add(&mut self, origin: Origin, log: usize) {
        let logs = self.0.entry(origin).or_default();
        if !logs.contains(&log) {
            logs.push(log);
        }
    }

    /// The place of each origin. Functions count as different only if one log has both: between logs, the
    /// same function may have moved to another folder, module or address.
    pub(super) fn places(self) -> FxHashMap<Origin, Place> {
        let has_sources = self.0.keys().all(|it| it.definition.is_some());
        let mut starts = FxHashMap::<usize, Vec<u64>>::default();
        for origin in self.0.keys() {
            let known = starts.entry(origin.module).or_default();
            known.extend(origin.start.filter(|start| !known.contains(start)));
        }
        let place = |origin: &Origin| match &origin.definition {
            Some(line) if has_sources => Place::File(Arc::clone(&line.file)),
            _ => {
                let has_several = starts[&origin.module].len() > 1;
                Place::Code(origin.module, origin.start.filter(|_| has_several))
            }
        };
        let mut first_in_log = FxHashMap::default();
        let differ = self.0.iter().any(|(origin, logs)| {
            let place = place(origin);
            (logs.iter()).any(|&log| *first_in_log.entry(log).or_insert(place.clone()) != place)
        });
        let places = self.0.keys().map(|origin| match differ {
            true => (origin.clone(), place(origin)),
            false => (origin.clone(), Place::Anywhere),
        });
        places.collect()
    }
}
