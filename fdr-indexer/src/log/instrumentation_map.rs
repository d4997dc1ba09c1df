//! Takes names from an instrumentation map, and checks that the map fits the log.

use std::collections::BTreeSet;

use fdr_format::FunctionKind;
use fdr_symbols::{InstrumentationMap, SledKind, StrippedNames, Symbols};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Log;
use crate::diagnostics::{Warning, WarningKind};
use crate::steps::{Action, Steps};

/// The check reads about this much, spread over the log, so that it costs little beside the real work.
const SAMPLE_BYTES: usize = 2 << 20;
/// Larger ids belong to shared objects, which the executable's map does not cover.
const MAX_EXECUTABLE_ID: u32 = (1 << 24) - 1;

impl Log {
    /// Names functions by `symbols`, which come from `map`. Names in the log itself take precedence.
    ///
    /// Warns if the map does not fit: if the log names a function differently, or has a function or
    /// a kind of sled that the map lacks. A large log is only sampled for that.
    pub fn use_map(&mut self, map: &InstrumentationMap, mut symbols: Symbols) {
        let mut mismatches = BTreeSet::new();
        for (id, own) in self.symbols().iter() {
            match symbols.get(id) {
                Some(mapped)
                    if mapped.name() == own.name() || mapped.raw_name() == own.raw_name() =>
                {
                    continue;
                }
                Some(mapped) => {
                    mismatches.insert((
                        id,
                        format!(
                            "is {} in the log and {} in the map",
                            own.name(),
                            mapped.name()
                        ),
                    ));
                }
                None => {}
            }
            symbols.insert(id, own.clone());
        }

        let mut sleds = FxHashMap::<u32, Vec<SledKind>>::default();
        for sled in map.sleds() {
            sleds.entry(sled.id).or_default().push(sled.kind);
        }
        for (id, kind) in self.sample_functions() {
            if self.symbols().get(id).is_none() && id <= MAX_EXECUTABLE_ID {
                mismatches
                    .extend(mismatch(kind, sleds.get(&id)).map(|reason| (id, reason.to_owned())));
            }
        }

        *self.symbols_mut() = symbols;
        if let Some((id, reason)) = mismatches.first() {
            let message = format!(
                "the map does not fit this log, so its names may be wrong: function {id} {reason}; \
                 use the binary that wrote the log"
            );
            let count = mismatches.len() as u64;
            self.store.warnings.add(Warning {
                count,
                ..Warning::new(WarningKind::MapMismatch, None, message)
            });
        }
    }

    /// Names the functions that were stripped when they were recorded, and returns whether the binary in `names` is
    /// one of this log's modules. Call [`StrippedNames::check`] after the last log.
    pub fn name_stripped(&mut self, names: &StrippedNames) -> bool {
        let sampled = Vec::from_iter(self.modules().map(|module| module.build_id.clone()));
        names.apply(self.symbols_mut(), &sampled)
    }

    fn sample_functions(&self) -> FxHashSet<(u32, FunctionKind)> {
        let size: usize = self.threads.iter().map(|thread| thread.size()).sum();
        let blocks = self.threads.iter().flat_map(|thread| &thread.blocks);
        let mut seen = FxHashSet::default();
        for step in blocks.step_by(size / SAMPLE_BYTES + 1).flat_map(Steps::new) {
            match step.action {
                Action::Run { run, .. } => run
                    .iter()
                    .for_each(|word| _ = seen.insert((word.id(), word.kind()))),
                Action::Function { kind, id, .. } => _ = seen.insert((id, kind)),
                _ => {}
            }
        }
        seen
    }
}

/// Why a function with these sleds cannot have written a record of this kind.
fn mismatch(kind: FunctionKind, sleds: Option<&Vec<SledKind>>) -> Option<&'static str> {
    let Some(sleds) = sleds else {
        return Some("is not in the map");
    };
    // A map without exits was written by hand, only to give names.
    let lacks = |needed| sleds.contains(&SledKind::Exit) && !sleds.contains(&needed);
    match kind {
        FunctionKind::EnterWithArguments if lacks(SledKind::EnterWithArgument) => {
            Some("logs an argument, but not in the map")
        }
        FunctionKind::TailExit if lacks(SledKind::TailExit) => {
            Some("makes a tail call, but not in the map")
        }
        _ => None,
    }
}
