//! Sorts the rows and keeps the first of them.

use std::cmp::Reverse;

use fdr_analysis::Stat;
use fdr_analysis::account::Row;
use fdr_symbols::{Symbol, Symbols};

/// The order of the rows. Rows that tie keep their order, whatever the direction.
#[derive(Default)]
pub struct Order {
    /// What the rows are sorted by.
    pub key: SortKey,
    /// Puts the largest first.
    pub descending: bool,
    /// How many rows to keep; all by default.
    pub top: Option<usize>,
}

/// What rows can be sorted by.
#[derive(Clone, Copy, Default)]
pub enum SortKey {
    /// The function's id.
    #[default]
    Id,
    /// The function's name.
    Name,
    /// A statistic, which counts as 0 in a row that has none.
    Stat(Stat),
    /// The sum of self time.
    SelfTime,
}

impl Order {
    pub(super) fn apply(&self, rows: &mut Vec<Row<'_>>, symbols: &Symbols) {
        match self.key {
            SortKey::Id => self.sort_by(rows, |row| row.function),
            SortKey::Name => self.sort_by(rows, |row| symbols.get(row.function).map(Symbol::name)),
            SortKey::Stat(stat) => {
                self.sort_by(rows, |row| row.statistics.map_or(0, |all| all.get(stat)))
            }
            SortKey::SelfTime => self.sort_by(rows, |row| row.self_ticks),
        }
        rows.truncate(self.top.unwrap_or(usize::MAX));
    }

    fn sort_by<K: Ord>(&self, rows: &mut [Row<'_>], key: impl Fn(&Row<'_>) -> K) {
        if self.descending {
            rows.sort_by_cached_key(|row| Reverse(key(row)));
        } else {
            rows.sort_by_cached_key(key);
        }
    }
}
