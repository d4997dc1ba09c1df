//! Collects warnings from readers that run in parallel, and more than once.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashSet;

use super::warning::{Warning, WarningKind};

/// One warning of each kind. A problem counts once, however often its offset is read.
#[derive(Debug, Default)]
pub(crate) struct WarningSet(Mutex<Kinds>);

type Kinds = BTreeMap<WarningKind, (Warning, FxHashSet<u64>)>;

impl WarningSet {
    pub(crate) fn add(&self, mut warning: Warning) {
        let mut kinds = self.lock();
        let Some((first, places)) = kinds.get_mut(&warning.kind) else {
            let places = warning.offset.into_iter().collect();
            kinds.insert(warning.kind, (warning, places));
            return;
        };
        if warning.offset.is_none_or(|offset| places.insert(offset)) {
            // The message is that of the lowest offset, so that the text does not depend on timing.
            if warning.offset < first.offset {
                std::mem::swap(first, &mut warning);
            }
            first.count = first.count.saturating_add(warning.count);
        }
    }

    pub(crate) fn at(&self, kind: WarningKind, offset: u64, message: impl Into<String>) {
        self.add(Warning::new(kind, Some(offset), message));
    }

    pub(crate) fn remove(&self, kind: WarningKind) {
        self.lock().remove(&kind);
    }

    pub(crate) fn to_vec(&self) -> Vec<Warning> {
        self.lock()
            .values()
            .map(|(warning, _)| warning.clone())
            .collect()
    }

    fn lock(&self) -> MutexGuard<'_, Kinds> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
