//! Matches the functions of several logs by name.

use std::borrow::Cow;
use std::sync::Arc;

use fdr_symbols::Symbols;
use rustc_hash::FxHashMap;

/// The ids of one log that change.
pub(crate) type NewIds = Arc<FxHashMap<u32, u32>>;

/// Adds `other` to `common`, and returns those of its ids that change.
pub(crate) fn merge_symbols(common: &mut Symbols, other: &Symbols) -> FxHashMap<u32, u32> {
    // Static functions may share a name. The first of them is matched with the first, and so on.
    let mut by_name = FxHashMap::<Cow<'_, str>, Vec<u32>>::default();
    for (id, symbol) in common.iter().collect::<Vec<_>>().into_iter().rev() {
        by_name.entry(symbol.name().into()).or_default().push(id);
    }
    let matches: Vec<_> = other
        .iter()
        .map(|(id, symbol)| {
            (
                id,
                symbol,
                by_name.get_mut(symbol.name()).and_then(Vec::pop),
            )
        })
        .collect();

    // Counts down, far from the ids of functions without names.
    let mut spare_ids = (1..u32::MAX >> 1).rev();
    let mut new_ids = FxHashMap::default();
    for (id, symbol, known) in matches {
        let new_id = known.unwrap_or_else(|| {
            let is_free = |id: &u32| common.get(*id).is_none();
            let spare = Some(id)
                .filter(is_free)
                .or_else(|| spare_ids.find(is_free))
                .unwrap_or(id);
            common.insert(spare, symbol.clone());
            spare
        });
        if new_id != id {
            new_ids.insert(id, new_id);
        }
    }
    new_ids
}
