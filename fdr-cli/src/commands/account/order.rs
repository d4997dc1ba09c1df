//! The flags that sort the rows and keep the first of them.

use clap::{Args, ValueEnum};
use fdr_analysis::Stat;
use fdr_report::account::{Order, SortKey};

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
    pub fn order(&self) -> Order {
        let top = self.top.and_then(|top| usize::try_from(top).ok());
        Order {
            key: match self.sort {
                Field::Funcid => SortKey::Id,
                Field::Count => SortKey::Stat(Stat::Count),
                Field::Min => SortKey::Stat(Stat::Min),
                Field::Med => SortKey::Stat(Stat::Median),
                Field::P90 => SortKey::Stat(Stat::P90),
                Field::P99 => SortKey::Stat(Stat::P99),
                Field::Max => SortKey::Stat(Stat::Max),
                Field::Sum => SortKey::Stat(Stat::Sum),
                Field::Func => SortKey::Name,
                Field::SelfTime => SortKey::SelfTime,
            },
            descending: matches!(self.sortorder, Direction::Dsc),
            top: top.filter(|&top| top > 0),
        }
    }
}
