//! The flags that sort the rows and keep the first of them.

use std::cmp::Reverse;

use clap::{Args, ValueEnum};
use fdr_analysis::Stat;
use fdr_analysis::account::Row;
use fdr_symbols::{Symbol, Symbols};

#[derive(Args)]
pub struct OrderFlags {
    /// Sort the rows by this; func is the name, and self the self time
    #[arg(short, long, value_name = "FIELD", value_enum, default_value_t = Field::Funcid)]
    sort: Field,

    /// Ascending or descending
    #[arg(short = 'r', long, value_name = "ORDER", value_enum, default_value_t = Direction::Asc)]
    sortorder: Direction,

    /// Show only the first N rows; 0 or less shows all
    #[arg(short = 'p', long, value_name = "N", allow_negative_numbers = true)]
    top: Option<i64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Field {
    Funcid,
    Count,
    Min,
    Med,
    #[value(name = "90p")]
    P90,
    #[value(name = "99p")]
    P99,
    Max,
    Sum,
    Func,
    #[value(name = "self")]
    SelfTime,
}

#[derive(Clone, Copy, ValueEnum)]
enum Direction {
    Asc,
    #[value(alias = "desc")]
    Dsc,
}

impl OrderFlags {
    /// Rows that tie keep their order, whatever the direction.
    pub fn apply(&self, rows: &mut Vec<Row<'_>>, symbols: &Symbols) {
        let by = |stat| {
            move |row: &Row<'_>| {
                row.statistics
                    .map(|statistics| statistics.get(stat))
                    .unwrap_or(0)
            }
        };
        match self.sort {
            Field::Funcid => self.sort_by(rows, |row| row.function),
            Field::Count => self.sort_by(rows, by(Stat::Count)),
            Field::Min => self.sort_by(rows, by(Stat::Min)),
            Field::Med => self.sort_by(rows, by(Stat::Median)),
            Field::P90 => self.sort_by(rows, by(Stat::P90)),
            Field::P99 => self.sort_by(rows, by(Stat::P99)),
            Field::Max => self.sort_by(rows, by(Stat::Max)),
            Field::Sum => self.sort_by(rows, by(Stat::Sum)),
            Field::Func => self.sort_by(rows, |row| symbols.get(row.function).map(Symbol::name)),
            Field::SelfTime => self.sort_by(rows, |row| row.self_ticks),
        }
        if let Some(top @ 1..) = self.top.and_then(|top| usize::try_from(top).ok()) {
            rows.truncate(top);
        }
    }

    fn sort_by<K: Ord>(&self, rows: &mut [Row<'_>], key: impl Fn(&Row<'_>) -> K) {
        match self.sortorder {
            Direction::Asc => rows.sort_by_cached_key(key),
            Direction::Dsc => rows.sort_by_cached_key(|row| Reverse(key(row))),
        }
    }
}
