//! A median and its confidence interval, from order statistics.

use super::MIN_CALLS;

/// The median of some slices, with its confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Estimate {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Estimate {
    /// `None` from too few values.
    ///
    /// Whatever their distribution, 16 independent values have their true median between the third
    /// lowest and the third highest with a chance of 99.6%. So do 12 between the second ones (99.4%),
    /// and 8 between the extremes (99.2%). Two such intervals of the same thing miss each other by
    /// chance at most once in 6,000 times.
    pub(super) fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let outside = values.len().checked_sub(MIN_CALLS as usize)? / 4;
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last - last / 2]);
        Some(Self {
            low: values[outside],
            median,
            high: values[last - outside],
        })
    }
}

/// `after / before`, except that 0 / 0 is 1.
pub(super) fn ratio(before: f64, after: f64) -> f64 {
    if before == after { 1.0 } else { after / before }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_values_leave_more_outside_the_interval() {
        let of = |count: u32| {
            Estimate::of((1..=count).rev().map(f64::from)).map(|e| [e.low, e.median, e.high])
        };
        assert_eq!(of(7), None);
        assert_eq!(of(8), Some([1.0, 4.5, 8.0]));
        assert_eq!(of(13), Some([2.0, 7.0, 12.0]));
        assert_eq!(of(16), Some([3.0, 8.5, 14.0]));
    }
}
