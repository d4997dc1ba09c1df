//! Gives the functions of many logs common ids. Logs of one build share the work and the result.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use fdr_symbols::Symbols;
use rustc_hash::FxHashMap;

use crate::log::Log;
use crate::log_set::{NewIds, merge_symbols};

/// No record has an id with this bit.
const NAMED: u32 = 1 << 28;

/// Equal for logs that give the same names to the same ids.
pub(super) fn fingerprint(symbols: &Symbols) -> u64 {
    let mut hasher = DefaultHasher::new();
    symbols
        .iter()
        .for_each(|(id, symbol)| (id, symbol.raw_name()).hash(&mut hasher));
    hasher.finish()
}

#[derive(Default)]
pub(super) struct CommonIds {
    /// `None` before the first log.
    common: Option<Symbols>,
    by_fingerprint: FxHashMap<u64, Build>,
    of_logs: Vec<u64>,
    has_nameless_calls: bool,
}

struct Build {
    named: Vec<u32>,
    new_ids: NewIds,
}

impl CommonIds {
    pub(super) fn add(&mut self, fingerprint: u64, log: &Log) {
        let symbols = log.symbols();
        self.of_logs.push(fingerprint);
        self.has_nameless_calls |= symbols.is_empty() && !log.threads().is_empty();
        self.by_fingerprint.entry(fingerprint).or_insert_with(|| {
            let new_ids = self
                .common
                .as_mut()
                .map(|common| merge_symbols(common, symbols));
            self.common.get_or_insert_with(|| symbols.clone());
            Build {
                named: symbols.iter().map(|(id, _)| id).collect(),
                new_ids: Arc::new(new_ids.unwrap_or_default()),
            }
        });
    }

    /// The common names, and for each log the ids that change.
    pub(super) fn finish(mut self) -> (Symbols, Vec<NewIds>) {
        let mut common = self.common.take().unwrap_or_default();
        // A log without names may use any id, so the named functions move to ids that no record can have.
        if self.has_nameless_calls {
            let mut moved = Symbols::default();
            common
                .iter()
                .for_each(|(id, symbol)| moved.insert(id | NAMED, symbol.clone()));
            common = moved;
            for Build { named, new_ids } in self.by_fingerprint.values_mut() {
                let moved = named
                    .iter()
                    .map(|id| (*id, new_ids.get(id).unwrap_or(id) | NAMED));
                *new_ids = Arc::new(moved.collect());
            }
        }
        let new_ids = self
            .of_logs
            .iter()
            .map(|log| Arc::clone(&self.by_fingerprint[log].new_ids));
        (common, new_ids.collect())
    }
}
