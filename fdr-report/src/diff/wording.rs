//! A change in words.

use fdr_analysis::diff::{Change, Kind};
use fdr_indexer::LogSet;

/// `parse`, or `… > serve > request > parse`.
pub fn subject(logs: &LogSet, change: &Change) -> String {
    const CALLERS: usize = 3;
    let hidden = change.callers.len().saturating_sub(CALLERS);
    let shown = change.callers[hidden..].iter().chain([&change.function]);
    let names = shown.map(|&function| logs.symbols().name(function));
    (hidden > 0)
        .then(|| "…".into())
        .into_iter()
        .chain(names)
        .collect::<Vec<_>>()
        .join(" > ")
}

/// A ratio as a change: `+52%`, `-3%`, or `x12`.
pub fn percent(ratio: f64) -> String {
    match ratio {
        f64::INFINITY => "x∞".to_owned(),
        10.0.. => format!("x{ratio:.0}"),
        _ => format!("{:+}%", ((ratio - 1.0) * 100.0).round() as i64),
    }
}

/// `slower`, `more calls` and so on.
pub fn kind_in_words(kind: Kind) -> &'static str {
    match kind {
        Kind::Slower => "slower",
        Kind::Faster => "faster",
        Kind::MoreCalls => "more calls",
        Kind::FewerCalls => "fewer calls",
        Kind::New => "new",
        Kind::Gone => "gone",
        _ => "changed",
    }
}

/// Keeps the fraction, which a mean has even in ticks.
pub fn nanoseconds(logs: &LogSet, ticks: f64) -> f64 {
    ticks * 1e9 / logs.clock().ticks_per_second().max(1) as f64
}
