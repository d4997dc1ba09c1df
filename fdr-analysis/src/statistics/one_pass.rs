//! Measures in one pass, by keeping every value.

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fdr_indexer::CallSource;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::probe::{Probe, Sample, Sink, pass};
use super::summary::Summaries;
use super::values::Values;
use crate::Error;

/// What a key costs besides its values: its place in a table that is growing, and its result.
const KEY_BYTES: usize = 320;

/// `None` if the values do not fit in `budget` bytes.
pub(super) fn summarize<P: Probe>(
    logs: &impl CallSource,
    new_probe: &(impl Fn(usize) -> P + Sync),
    fractions: &[f64],
    budget: usize,
) -> Result<Option<Summaries<P::Key>>, Error> {
    let spent = AtomicUsize::new(0);
    let tables = pass(logs, new_probe, || Table {
        values: FxHashMap::default(),
        spent: &spent,
        budget,
    })?;
    if spent.load(Relaxed) > budget {
        return Ok(None);
    }
    let mut parts: Vec<_> = tables.into_iter().flat_map(|table| table.values).collect();
    parts.sort_unstable_by_key(|&(key, _)| Reverse(key));
    let (totals, percentiles): (Vec<_>, Vec<_>) = parts
        .par_chunk_by_mut(|left, right| left.0 == right.0)
        .map(|parts| {
            let values = parts.iter_mut().map(|(_, values)| std::mem::take(values));
            let (totals, percentiles) = Values::summarize(values, fractions);
            ((parts[0].0, totals), percentiles)
        })
        .unzip();
    Ok(Some(Summaries {
        totals,
        percentiles: percentiles.concat(),
    }))
}

/// One core's values. Once all cores together have spent the budget, it is emptied and stays so.
struct Table<'a, K> {
    values: FxHashMap<K, Values>,
    spent: &'a AtomicUsize,
    budget: usize,
}

impl<K: Copy + Hash + Eq + Send> Sink<K> for Table<'_, K> {
    #[inline(always)]
    fn add(&mut self, Sample { key, value, addend }: Sample<K>) {
        if let Some(values) = self.values.get_mut(&key)
            && values.try_add(value)
        {
            values.addends += u128::from(addend);
        } else {
            self.grow(key, value, addend);
        }
    }
}

impl<K: Hash + Eq> Table<'_, K> {
    #[cold]
    fn grow(&mut self, key: K, value: u64, addend: u64) {
        if self.spent.load(Relaxed) > self.budget {
            self.values = FxHashMap::default();
            return;
        }
        let mut bytes = 0;
        let values = self.values.entry(key).or_insert_with(|| {
            bytes = KEY_BYTES;
            Values::default()
        });
        values.addends += u128::from(addend);
        self.spent.fetch_add(bytes + values.add(value), Relaxed);
    }
}
