//! Measures in several passes, when the values are too many to keep.
//!
//! The first pass takes each key's totals. Every further one runs as many searches as fit the
//! budget. A search looks at a range of one key's values that holds wanted ranks. If there are few,
//! it collects them; otherwise it counts them in buckets, which become the next searches. All cores
//! share the tables, so that the memory does not grow with their number.

use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use fdr_indexer::CallSource;
use rustc_hash::FxHashMap;

use super::Limits;
use super::probe::{Probe, Sample, Sink, pass};
use super::summary::{Summaries, Totals};
use crate::Error;

/// Eight rounds with this many buckets find any value. With few searches, each gets more.
const MIN_BUCKETS: usize = 1 << 8;
const MAX_BUCKETS: usize = 1 << 18;

pub(super) fn summarize<P: Probe>(
    logs: &impl CallSource,
    new_probe: &(impl Fn(usize) -> P + Sync),
    fractions: &[f64],
    limits: Limits,
) -> Result<Summaries<P::Key>, Error> {
    let KeyTotals { rows, totals } = total_by_key(logs, new_probe, limits.keys)?;
    let mut percentiles = vec![0; totals.len() * fractions.len()];
    let mut unsearched = (0..totals.len()).map(|row| Search::of_all(row as u32, &totals[row].1));
    let mut waiting = Vec::new();
    let cell_budget = limits.budget / size_of::<u64>();
    loop {
        let searches_left = waiting.len() + unsearched.len();
        let buckets = (cell_budget / searches_left.max(1)).clamp(MIN_BUCKETS, MAX_BUCKETS);
        let (mut searches, mut cells) = (Vec::new(), 0);
        while cells + searches.len() * Search::COST_IN_CELLS < cell_budget.max(1) {
            let Some(mut search) = waiting.pop().or_else(|| unsearched.next()) else {
                break;
            };
            if search.low == search.high {
                let wanted = search.wanted(&totals, fractions);
                wanted.for_each(|(index, _)| percentiles[index] = search.low);
            } else {
                search.lay_out(cells, buckets);
                cells = search.cells.end;
                searches.push(search);
            }
        }
        if searches.is_empty() {
            return Ok(Summaries {
                totals,
                percentiles,
            });
        }

        let round = Round::new(&rows, searches, cells);
        pass(logs, new_probe, || &round)?;
        let mut cells: Vec<u64> = round.cells.into_iter().map(AtomicU64::into_inner).collect();
        for search in &round.searches {
            let cells = &mut cells[search.cells.clone()];
            let siblings = waiting.len();
            for (index, rank) in search.wanted(&totals, fractions) {
                match search.shift {
                    None => percentiles[index] = *cells[1..].select_nth_unstable(rank as usize).1,
                    Some(shift) => {
                        let is_new = |next: &Search| {
                            waiting[siblings..]
                                .iter()
                                .all(|other| other.low != next.low)
                        };
                        let next = search.bucket_of(rank, cells, shift).filter(is_new);
                        waiting.extend(next);
                    }
                }
            }
        }
    }
}

/// Every key's totals, and its row among them.
struct KeyTotals<K> {
    rows: FxHashMap<K, u32>,
    totals: Vec<(K, Totals)>,
}

fn total_by_key<P: Probe>(
    logs: &impl CallSource,
    new_probe: &(impl Fn(usize) -> P + Sync),
    limit: usize,
) -> Result<KeyTotals<P::Key>, Error> {
    let shared = Mutex::new(KeyTotals {
        rows: FxHashMap::default(),
        totals: Vec::new(),
    });
    let batches = pass(logs, new_probe, || Batch {
        samples: Vec::new(),
        by_key: &shared,
        limit,
    })?;
    batches.into_iter().for_each(|mut batch| batch.flush());
    let mut by_key = shared.into_inner().unwrap_or_else(PoisonError::into_inner);
    if by_key.totals.len() > limit {
        return Err(Error::TooMany {
            what: "different functions, threads or calling paths to measure",
            limit,
        });
    }
    by_key.totals.sort_unstable_by_key(|&(key, _)| Reverse(key));
    for (row, (key, _)) in (0..).zip(&by_key.totals) {
        by_key.rows.entry(*key).and_modify(|old| *old = row);
    }
    Ok(by_key)
}

/// One core's samples on their way into the by_key.
struct Batch<'a, K> {
    samples: Vec<Sample<K>>,
    by_key: &'a Mutex<KeyTotals<K>>,
    limit: usize,
}

impl<K: Copy + Hash + Eq> Batch<'_, K> {
    const SIZE: usize = 1 << 13;

    fn flush(&mut self) {
        let KeyTotals { rows, totals } =
            &mut *self.by_key.lock().unwrap_or_else(PoisonError::into_inner);
        for Sample { key, value, addend } in self.samples.drain(..) {
            if totals.len() > self.limit {
                return;
            }
            let row = *rows.entry(key).or_insert_with(|| {
                totals.push((key, Totals::EMPTY));
                totals.len() as u32 - 1
            });
            let (_, totals) = &mut totals[row as usize];
            totals.add(value, 1);
            totals.addends += u128::from(addend);
        }
    }
}

impl<K: Copy + Hash + Eq + Send> Sink<K> for Batch<'_, K> {
    #[inline]
    fn add(&mut self, sample: Sample<K>) {
        self.samples.push(sample);
        if self.samples.len() == Self::SIZE {
            self.flush();
        }
    }
}

/// A key's `count` values from `low` to `high`. The searches of one key never overlap.
struct Search {
    row: u32,
    low: u64,
    high: u64,
    /// How many of the key's values are less than `low`.
    below: u64,
    count: u64,
    /// A bucket holds `1 << shift` values. With `None`, the first cell counts the values that follow it.
    shift: Option<u32>,
    cells: Range<usize>,
}

impl Search {
    const COST_IN_CELLS: usize = size_of::<Self>() / size_of::<u64>();

    fn of_all(row: u32, totals: &Totals) -> Self {
        Self {
            row,
            low: totals.min,
            high: totals.max,
            below: 0,
            count: totals.count,
            shift: None,
            cells: 0..0,
        }
    }

    /// Takes cells from `start` on, for the values or for at most `buckets` counts.
    fn lay_out(&mut self, start: usize, buckets: usize) {
        let span = self.high - self.low;
        let shift = (span.ilog2() + 1).saturating_sub(buckets.ilog2());
        let buckets = (span >> shift) + 1;
        self.shift = (self.count > buckets).then_some(shift);
        self.cells =
            start..start + buckets.min(self.count) as usize + usize::from(self.shift.is_none());
    }

    /// The percentiles in this range: the index of each in the result, and its rank in the range.
    fn wanted<K>(
        &self,
        totals: &[(K, Totals)],
        fractions: &[f64],
    ) -> impl Iterator<Item = (usize, u64)> {
        let (_, totals) = &totals[self.row as usize];
        (self.row as usize * fractions.len()..)
            .zip(fractions)
            .filter_map(|(index, &fraction)| {
                let rank = totals.rank(fraction).checked_sub(self.below)?;
                (rank < self.count).then_some((index, rank))
            })
    }

    /// The search of the bucket that holds `rank`.
    fn bucket_of(&self, rank: u64, counts: &[u64], shift: u32) -> Option<Self> {
        let mut before = 0;
        for (bucket, &count) in (0u64..).zip(counts) {
            if rank < before + count {
                let low = self.low + (bucket << shift);
                let high = self.high.min(low.saturating_add((1 << shift) - 1));
                return Some(Self {
                    low,
                    high,
                    below: self.below + before,
                    count,
                    cells: 0..0,
                    ..*self
                });
            }
            before += count;
        }
        None
    }
}

/// The searches of one pass.
struct Round<'a, K> {
    rows: &'a FxHashMap<K, u32>,
    /// Sorted by row.
    searches: Vec<Search>,
    /// For each row, the index of its first search, or one past the end.
    first: Vec<u32>,
    cells: Vec<AtomicU64>,
}

impl<'a, K> Round<'a, K> {
    fn new(rows: &'a FxHashMap<K, u32>, mut searches: Vec<Search>, cells: usize) -> Self {
        searches.sort_unstable_by_key(|search| search.row);
        let mut first = vec![searches.len() as u32; rows.len()];
        for (index, search) in searches.iter().enumerate().rev() {
            first[search.row as usize] = index as u32;
        }
        Self {
            rows,
            searches,
            first,
            cells: (0..cells).map(|_| AtomicU64::new(0)).collect(),
        }
    }
}

impl<K: Hash + Eq + Sync> Sink<K> for &Round<'_, K> {
    #[inline]
    fn add(&mut self, Sample { key, value, .. }: Sample<K>) {
        let Some(&row) = self.rows.get(&key) else {
            return;
        };
        let searches = &self.searches[self.first[row as usize] as usize..];
        let mut own = searches.iter().take_while(|search| search.row == row);
        let Some(search) = own.find(|search| (search.low..=search.high).contains(&value)) else {
            return;
        };
        let cells = &self.cells[search.cells.clone()];
        if let Some(shift) = search.shift {
            cells[((value - search.low) >> shift) as usize].fetch_add(1, Relaxed);
        } else if let Some(cell) = cells.get(1 + cells[0].fetch_add(1, Relaxed) as usize) {
            cell.store(value, Relaxed);
        }
    }
}
