//! Measures in one pass, by keeping every value.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fdr_indexer::CallSource;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::probe::{Probe, Sample, Sink, pass};
use super::summary::Summaries;
use super::values::Values;
use crate::Error;

/// What a key costs besides its values: its place in a table that is growing, and its result.
const KEY_BYTES: usize = 320;

/// A direct-mapped cache has 2 to this power of slots.
pub(crate) const SLOT_BITS: u32 = 11;
/// A table gets slots only after so many values, since many small logs may each have tables.
const VALUES_BEFORE_SLOTS: usize = 1 << 14;

/// `None` if the values do not fit in `budget` bytes.
pub(super) fn summarize<P: Probe>(
    logs: &impl CallSource,
    new_probe: &(impl Fn(usize) -> P + Sync),
    fractions: &[f64],
    budget: usize,
) -> Result<Option<Summaries<P::Key>>, Error> {
    let spent = AtomicUsize::new(0);
    let tables = pass(logs, new_probe, || Table {
        slots: Box::default(),
        others: FxHashMap::default(),
        searches: 0,
        spent: &spent,
        budget,
    })?;
    if spent.load(Relaxed) > budget {
        return Ok(None);
    }
    let entries = |table: Table<'_, _>| table.slots.into_iter().flatten().chain(table.others);
    let mut parts: Vec<_> = tables.into_iter().flat_map(entries).collect();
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
    /// A direct-mapped cache in front of `others`. Each slot belongs to the first key that hashes to it.
    slots: Box<[Option<(K, Values)>]>,
    others: FxHashMap<K, Values>,
    searches: usize,
    spent: &'a AtomicUsize,
    budget: usize,
}

#[inline(always)]
pub(crate) fn slot_of(key: &impl Hash) -> usize {
    // The hash is a product turned left by 26 bits. The product's top bits give neighbouring ids different slots.
    (FxBuildHasher.hash_one(key) as usize >> (26 - SLOT_BITS)) % (1 << SLOT_BITS)
}

impl<K: Copy + Hash + Eq + Send> Sink<K> for Table<'_, K> {
    #[inline(always)]
    fn add(&mut self, Sample { key, value, addend }: Sample<K>) {
        if let Some(Some((owner, values))) = self.slots.get_mut(slot_of(&key))
            && *owner == key
            && values.try_add(value)
        {
            values.addends += u128::from(addend);
        } else {
            self.add_to_others(key, value, addend);
        }
    }
}

impl<K: Copy + Hash + Eq> Table<'_, K> {
    #[inline(never)]
    fn add_to_others(&mut self, key: K, value: u64, addend: u64) {
        if let Some(values) = self.others.get_mut(&key)
            && values.try_add(value)
        {
            values.addends += u128::from(addend);
        } else {
            self.grow(key, value, addend);
        }
        self.searches = self.searches.wrapping_add(1);
        if self.searches == VALUES_BEFORE_SLOTS {
            self.make_slots();
        }
    }

    /// Slots only save time, so they are made only while most of the budget is free.
    #[cold]
    fn make_slots(&mut self) {
        let bytes = size_of::<Option<(K, Values)>>() << SLOT_BITS;
        if !self.slots.is_empty() || self.spent.load(Relaxed) + bytes > self.budget / 8 {
            return;
        }
        self.slots = (0..1 << SLOT_BITS).map(|_| None).collect();
        self.spent.fetch_add(bytes, Relaxed);
        for (key, values) in std::mem::take(&mut self.others) {
            match &mut self.slots[slot_of(&key)] {
                Some(_) => _ = self.others.insert(key, values),
                free => *free = Some((key, values)),
            }
        }
    }

    #[cold]
    fn grow(&mut self, key: K, value: u64, addend: u64) {
        if self.spent.load(Relaxed) > self.budget {
            (self.slots, self.others) = Default::default();
            return;
        }
        let mut bytes = 0;
        let mut new = || {
            bytes = KEY_BYTES;
            Values::default()
        };
        let slot = self.slots.get_mut(slot_of(&key));
        let values = match slot.map(|slot| slot.get_or_insert_with(|| (key, new()))) {
            Some((owner, values)) if *owner == key => values,
            _ => self.others.entry(key).or_insert_with(new),
        };
        values.addends += u128::from(addend);
        self.spent.fetch_add(bytes + values.add(value), Relaxed);
    }
}
