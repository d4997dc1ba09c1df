//! Counts durations in buckets that begin at 1, 2 and 5 times each power of ten nanoseconds.

use fdr_indexer::Clock;

/// The calls whose durations lie in one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bucket {
    /// The shortest duration in the range: 0, or 1, 2 or 5 times a power of ten.
    pub from_ns: u64,
    /// Where the next range begins.
    pub to_ns: u64,
    /// How many calls.
    pub count: u64,
}

pub(crate) struct Histogram {
    counts: [u64; BUCKETS],
}

impl Histogram {
    pub(crate) const EMPTY: Self = Self {
        counts: [0; BUCKETS],
    };

    #[inline]
    pub(crate) fn add(&mut self, scale: &Scale, ticks: u64) {
        self.counts[scale.bucket(ticks)] += 1;
    }

    /// The sum of `parts`, from the first bucket that has calls to the last.
    pub(crate) fn buckets<'h>(parts: impl Iterator<Item = &'h Self> + Clone) -> Vec<Bucket> {
        let bucket = |index: usize| Bucket {
            from_ns: bound_ns(index),
            to_ns: bound_ns(index + 1),
            count: parts.clone().map(|part| part.counts[index]).sum(),
        };
        let mut buckets: Vec<_> = (0..BUCKETS)
            .map(bucket)
            .skip_while(|bucket| bucket.count == 0)
            .collect();
        while buckets.pop_if(|bucket| bucket.count == 0).is_some() {}
        buckets
    }
}

/// One for 0, and one for each bound that fits 64 bits.
const BUCKETS: usize = 59;

fn bound_ns(index: usize) -> u64 {
    index.checked_sub(1).map_or(0, |step| {
        10u64
            .saturating_pow(step as u32 / 3)
            .saturating_mul([1, 2, 5][step % 3])
    })
}

/// Finds a duration's bucket without turning it into nanoseconds.
pub(crate) struct Scale {
    /// The fewest ticks of each bucket.
    bounds: [u64; BUCKETS],
    /// Durations with the same number of significant bits fall in at most two buckets, since bounds are
    /// at least twice apart. For each such number: the lower bucket, the upper one, and the upper one's bound.
    by_bits: [(u8, u8, u64); 65],
}

impl Scale {
    pub(crate) fn new(clock: &Clock) -> Self {
        let fewest_ticks = |nanoseconds: u64| {
            let (mut low, mut high) = (0, u64::MAX);
            while low < high {
                let middle = low + (high - low) / 2;
                (low, high) = if clock.nanoseconds(middle) < nanoseconds {
                    (middle + 1, high)
                } else {
                    (low, middle)
                };
            }
            low
        };
        let mut scale = Self {
            bounds: std::array::from_fn(|index| fewest_ticks(bound_ns(index))),
            by_bits: [(0, 0, 0); 65],
        };
        scale.by_bits = std::array::from_fn(|bits| {
            let (least, most) = ((1u128 << bits >> 1) as u64, ((1u128 << bits) - 1) as u64);
            let upper = scale.search(most);
            (scale.search(least) as u8, upper as u8, scale.bounds[upper])
        });
        scale
    }

    fn search(&self, ticks: u64) -> usize {
        self.bounds.partition_point(|&bound| bound <= ticks) - 1
    }

    #[inline]
    fn bucket(&self, ticks: u64) -> usize {
        let (lower, upper, bound) = self.by_bits[(u64::BITS - ticks.leading_zeros()) as usize];
        // Rounding can bring two bounds a little closer than twice.
        if upper > lower + 1 {
            self.search(ticks)
        } else {
            usize::from(if ticks < bound { lower } else { upper })
        }
    }
}
