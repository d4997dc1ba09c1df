//! Checks the header's tick rate against the blocks' wallclock records.

use std::ops::RangeInclusive;

use fdr_format::{Header, Preamble};

use crate::blocks::BlockRef;
use crate::clock::Clock;
use crate::diagnostics::{Warning, WarningKind, WarningSet};
use crate::threads::SideRecords;

pub(super) fn read_clock(
    header: &Header,
    file_blocks: &[BlockRef],
    warnings: &WarningSet,
) -> Clock {
    let timed = file_blocks
        .iter()
        .map(|block| &block.info)
        .filter(|info| info.first_tick.is_some());
    let of_calls = timed.clone().filter(|info| !info.is_tables);
    let first_call_tick = of_calls.filter_map(|info| info.first_tick).min();
    let start_tick = SideRecords::new(file_blocks).start_tick(first_call_tick);
    let claimed = header.ticks_per_second;
    // Our recorder has measured the rate itself; its wallclocks matter only if the header is lost.
    let with_wallclocks =
        timed.filter(|info| info.block_start.is_none() || claimed == 0 && !info.is_tables);
    let measured = corrected_rate(claimed, with_wallclocks.map(|info| info.preamble()));
    let message = match measured {
        Some(measured) => Some(format!(
            "the header claims {claimed} ticks per second, but the log's wallclock records show {measured}; \
             using that (--tick-rate overrides it)"
        )),
        None if claimed == 0 => Some(
            "the log has no tick rate, so a tick counts as a second; give one with --tick-rate"
                .to_owned(),
        ),
        None => None,
    };
    if let Some(message) = message {
        warnings.add(Warning::new(WarningKind::TickRate, None, message));
    }
    Clock::new(measured.unwrap_or(claimed), start_tick.unwrap_or(0))
}

/// The tick rate that the blocks' wallclock records show, if they prove `claimed` wrong by more than 1%.
///
/// A thread can be preempted between reading the two clocks, and the time of day can be set. So a
/// proof needs readings well apart, and three in four of them in agreement. Where all rests on one
/// reading, the difference must also be more than a preemption explains.
fn corrected_rate(claimed: u64, preambles: impl Iterator<Item = Preamble>) -> Option<u64> {
    const MIN_SPAN_MICROSECONDS: i128 = 10_000;
    /// One tick of a 250 Hz scheduler.
    const PREEMPTION_MICROSECONDS: f64 = 4_000.0;
    /// Anything else means that the wallclock records were made up.
    const REAL_RATES: RangeInclusive<f64> = 1e6..=2e10;

    let mut readings: Vec<(i128, i128)> = preambles
        .map(|preamble| {
            let time = i128::from(preamble.wallclock.seconds) * 1_000_000
                + i128::from(preamble.wallclock.microseconds);
            (time, i128::from(preamble.tick))
        })
        .collect();
    readings.sort_unstable();
    let (earlier, later) = readings.split_at(readings.len() / 2);
    let (first, last) = (earlier.first()?, later.last()?);
    // Each reading meets the far end of the log, so that a lone late block still gives long spans.
    let spans = earlier
        .iter()
        .map(|reading| (reading, last))
        .chain(later.iter().map(|reading| (first, reading)));
    let apart = |(a, b): &(&(i128, i128), &(i128, i128))| b.0 - a.0 >= MIN_SPAN_MICROSECONDS;
    let halves: Vec<_> = earlier.iter().zip(later).filter(apart).collect();
    let is_corroborated = halves.len() > 1;
    let pairs = if halves.is_empty() {
        spans.filter(apart).collect()
    } else {
        halves
    };
    let mut rates: Vec<f64> = pairs
        .iter()
        .map(|(a, b)| (b.1 - a.1) as f64 * 1e6 / (b.0 - a.0) as f64)
        .collect();
    rates.sort_unstable_by(f64::total_cmp);

    let median = *rates.get(rates.len() / 2)?;
    let agreeing = rates
        .iter()
        .filter(|&&rate| (rate - median).abs() <= median * 0.005)
        .count();
    let is_proof = REAL_RATES.contains(&median) && agreeing * 4 >= rates.len() * 3;
    let tolerance = if is_corroborated {
        0.01
    } else {
        let span = pairs.iter().map(|(a, b)| b.0 - a.0).min()?;
        (PREEMPTION_MICROSECONDS / span as f64).max(0.01)
    };
    // The fraction of the time that the claimed rate leaves unexplained; infinite if there is no claim.
    let error = (median / claimed as f64 - 1.0).abs();
    (is_proof && error > tolerance).then(|| median.round() as u64)
}

#[cfg(test)]
mod tests {
    use fdr_format::Wallclock;

    use super::*;

    fn measured(claimed: u64, readings: &[(u64, u64)]) -> Option<u64> {
        let preamble = |&(milliseconds, tick): &(u64, u64)| Preamble {
            tick,
            wallclock: Wallclock::from_nanoseconds(milliseconds * 1_000_000),
            ..Preamble::default()
        };
        corrected_rate(claimed, readings.iter().map(preamble))
    }

    #[test]
    fn only_a_proof_overrules_the_header() {
        let steady: Vec<_> = (0..20).map(|i| (i * 10, i * 20_000_000)).collect();
        assert_eq!(measured(3_000_000_000, &steady), Some(2_000_000_000));
        assert_eq!(measured(0, &steady), Some(2_000_000_000));
        assert_eq!(measured(2_015_000_000, &steady), None);

        let mut preempted = steady.clone();
        preempted[19].0 += 30;
        assert_eq!(measured(2_000_000_000, &preempted), None);
        assert_eq!(measured(3_000_000_000, &preempted), Some(2_000_000_000));

        assert_eq!(
            measured(1_000_000_000, &[(0, 0), (2, 4_000_000)]),
            None,
            "too short a span"
        );
        assert_eq!(
            measured(1_000_000_000, &[(1000, 10), (2000, 20)]),
            None,
            "no real clock"
        );
    }

    #[test]
    fn one_late_reading_is_no_proof() {
        let preempted = [(0, 0), (13, 11_000_000)];
        assert_eq!(measured(1_000_000_000, &preempted), None);
        let after_a_burst = [(0, 0), (0, 1000), (0, 2000), (13, 11_000_000)];
        assert_eq!(measured(1_000_000_000, &after_a_burst), None);

        let wrong_header = [(0, 0), (20, 40_000_000)];
        assert_eq!(measured(3_000_000_000, &wrong_header), Some(2_000_000_000));
        assert_eq!(measured(0, &wrong_header), Some(2_000_000_000));
    }
}
